package tap

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/event"
	"spillway/internal/frame"
)

type viewer struct {
	seen     []string
	bytes    int
	sampling int
	hangs    bool
	err      error
}

func (v *viewer) watch(ctx context.Context, p *Point) {
	go func() {
		v.err = p.Watch(ctx, Watcher{Open: func() {}, Sampling: func() { v.sampling++ }, Event: func(e *event.Event) error {
			if v.hangs {
				<-ctx.Done()
			}
			v.seen, v.bytes = append(v.seen, e.Source+":"+string(e.Data[:1])), v.bytes+len(e.Data)
			return nil
		}})
	}()
	synctest.Wait()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAQuietPointShowsEveryEventToEachTap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hub Hub
		ctx, cancel := context.WithCancel(t.Context())
		point, envelope := hub.Source("x"), &event.Envelope{Source: "in"}
		var viewers [maxTaps + 1]viewer
		viewers[0].watch(ctx, hub.Destination("x"))
		for i := 1; i < len(viewers); i++ {
			viewers[i].watch(ctx, point)
		}
		require.ErrorContains(t, viewers[maxTaps].err, "4 taps are open")

		var b frame.Builder
		b.Begin(event.NewID(), envelope)
		b.Add(event.Text, 0, []byte(strings.Repeat("a", 1000)))
		point.Bodies(b.Body().Compress(frame.S2, nil))
		point.Event(event.Text, 0, []byte("b"), nil, envelope)
		pass(turn)
		require.Empty(t, viewers[0].seen)
		require.Equal(t, []string{"in:a", "in:b"}, viewers[1].seen)
		require.Equal(t, viewers[1], viewers[2])
		require.Zero(t, viewers[1].sampling)

		cancel()
		synctest.Wait()
		require.False(t, point.IsTapped())
		require.Zero(t, hub.taps)
	})
}

func TestABusyPointCostsATapOnlyItsShareAndAStuckOneNothingMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hub Hub
		ctx, cancel := context.WithCancel(t.Context())
		point, reading, stuck := hub.Source("x"), &viewer{}, &viewer{hangs: true}
		reading.watch(ctx, point)
		stuck.watch(ctx, point)
		const seconds = 10
		data := make([]byte, 100_000)
		for range 1000 * seconds {
			point.Event(event.Text, 0, data, nil, &event.Envelope{})
			pass(time.Millisecond)
		}
		require.InEpsilon(t, maxRoom+seconds*BytesPerSecond, reading.bytes, 0.05)
		require.Equal(t, 1, reading.sampling)
		held := 0
		for _, copied := range (*point.taps.Load())[0].take() {
			held += len(copied)
		}
		require.LessOrEqual(t, held, maxRoom+len(data))
		cancel()
		synctest.Wait()
	})
}
