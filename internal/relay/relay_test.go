package relay

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/broker"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/testkit"
	"spillway/spool"
	"spillway/spool/disk/memdisk"
)

// rig is a relay whose forwarder is the test.
type rig struct {
	*Relay
	t     *testing.T
	queue spool.Stock
	inbox *broker.Inbox
}

// startWithBacklog begins with one frame of that many numbered events.
func startWithBacklog(t *testing.T, order spool.Order, drainRate, events int) *rig {
	t.Parallel()
	settings := config.Defaults[spool.Settings]()
	settings.Queue.Order, settings.Queue.DrainRate = order, drainRate
	s := testkit.Spool(t, memdisk.New(), map[string]spool.Settings{"out": settings})
	lanes := s.Lanes("out")
	write(t, lanes.Queue, 0, events)
	lanes.Queue.Stale()
	b, err := broker.StartEmbedded(t.TempDir(), testkit.Log)
	require.NoError(t, err)
	stream, err := b.OpenStream(t.Context(), "out", order)
	require.NoError(t, err)
	r := &rig{Relay: Start(lanes, stream, testkit.Log), t: t, queue: s.Queue("out")}
	r.inbox, err = stream.Consume(t.Context(), r.Relay)
	require.NoError(t, err)
	t.Cleanup(func() {
		r.Stop(t.Context())
		r.inbox.Close()
		stream.Close(t.Context())
		b.Close()
	})
	return r
}

func write(t *testing.T, queue *spool.Lane, first, end int) {
	var b frame.Builder
	b.Begin(event.NewID(), &event.Envelope{Received: time.Now()})
	for n := first; n < end; n++ {
		b.Add(event.Text, 0, []byte(strconv.Itoa(n)))
	}
	room, err := queue.Reserve([]frame.Body{b.Body()})
	require.NoError(t, err)
	require.NoError(t, room.Commit().Wait())
}

// next gives back what is withdrawn, as a forwarder does, and returns a frame to send and its first event.
func (r *rig) next() (*broker.Delivery, string) {
	for timeout := time.After(testkit.Patience); ; {
		select {
		case d := <-r.inbox.Deliveries:
			if d.Withdrawn() {
				d.Defer(0, d.Events)(false)
				continue
			}
			var events frame.Reader
			require.NoError(r.t, events.Open(d.Frame))
			e, err := events.Next()
			require.NoError(r.t, err)
			return d, string(e.Data)
		case <-timeout:
			r.t.Fatal("no frame has come")
		}
	}
}

func TestClearedEventsTakeUpNoneOfTheDrainRate(t *testing.T) {
	r := startWithBacklog(t, spool.FIFO, 10, 5000)
	d, _ := r.next()
	d.Finish(0, d.Events, spool.Delivered)
	sweep := r.queue.Sweep(t.Context(), spool.SweepOptions{Takes: true})
	_, err := sweep.Clear(func() {})
	require.NoError(t, err)
	require.NoError(t, sweep.Close())
	write(t, r.lanes.Queue, 5000, 5001)
	_, first := r.next()
	require.Equal(t, "5000", first)
}

func TestStrictOrderHoldsThroughARecall(t *testing.T) {
	r := startWithBacklog(t, spool.Strict, 1000, 5000)
	for range 2 {
		d, first := r.next()
		require.Equal(t, "0", first)
		r.Recall()
		require.True(t, d.Withdrawn())
		d.Defer(0, d.Events)(false)
	}
	for n := 0; n < 200; {
		d, first := r.next()
		require.Equal(t, strconv.Itoa(n), first)
		d.Finish(0, d.Events, spool.Delivered)
		n += d.Events
	}
}

func TestAFrameThatAClusterHasNotConfirmedStaysInItsLane(t *testing.T) {
	t.Parallel()
	lanes := testkit.Spool(t, memdisk.New(), map[string]spool.Settings{"out": config.Defaults[spool.Settings]()}).Lanes("out")
	write(t, lanes.Queue, 0, 3)
	away, err := broker.Open(testkit.Settings[broker.Settings](t, "urls: ['nats://127.0.0.1:1']"), "", testkit.Log)
	require.NoError(t, err)
	stream, err := away.OpenStream(t.Context(), "out", spool.FIFO)
	require.NoError(t, err)
	defer stream.Close(t.Context())
	r := Start(lanes, stream, testkit.Log)
	testkit.Eventually(t, "the publish has ended", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.fault != nil || lanes.Queue.Stats().Queued == 0
	})
	r.Stop(t.Context())
	require.EqualValues(t, 3, lanes.Queue.Stats().Queued)
}
