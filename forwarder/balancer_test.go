package forwarder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var errRefused = errors.New("connection refused")

type closeCounter struct {
	Sender
	closed atomic.Int32
}

func (c *closeCounter) Close(context.Context) { c.closed.Add(1) }

// pool is a balancer on a fake clock.
type pool struct {
	*balancer
	t      testing.TB
	random *rand.Rand
	down   map[string]bool
}

func newPool(t testing.TB, targets ...Target) *pool {
	output := Output{Workers: 8, Connect: func(Target) Sender { return new(closeCounter) }}
	p := &pool{newBalancer(t.Context(), output, slog.New(slog.DiscardHandler)), t, rand.New(rand.NewPCG(1, 2)), map[string]bool{}}
	p.update(targets)
	return p
}

func weighted(weights ...int) (targets []Target) {
	for i, weight := range weights {
		targets = append(targets, Target{Name: fmt.Sprint(i), Weight: weight})
	}
	return targets
}

func equal(n int) []Target {
	targets := weighted(make([]int, n)...)
	for i := range targets {
		targets[i].Weight = 1
	}
	return targets
}

func (p *pool) try() (*attempt, time.Duration) {
	start := time.Now()
	try, ok := p.pick(p.t.Context(), 1, false)
	require.True(p.t, ok)
	return try, time.Since(start)
}

// load sends fifty batches of any size a second, and returns each endpoint's share of the bytes.
func (p *pool) load(span time.Duration) map[string]float64 {
	shares, total := map[string]float64{}, 0.0
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		size := 1 << p.random.IntN(20)
		try, _ := p.pick(p.t.Context(), size, false)
		if size = min(size, try.maxSize); p.down[try.endpoint.Name] {
			p.failed(try, errRefused)
			continue
		}
		p.accepted(try, size, false)
		shares[try.endpoint.Name] += float64(size)
		total += float64(size)
	}
	for name := range shares {
		shares[name] /= total
	}
	return shares
}

func (p *pool) states() (states []State) {
	for _, e := range p.status() {
		states = append(states, e.State)
	}
	return states
}

func onFakeClock(t *testing.T, targets []Target, test func(t *testing.T, p *pool)) {
	synctest.Test(t, func(t *testing.T) { test(t, newPool(t, targets...)) })
}

func TestAFailingEndpointIsTriedLessOftenButAtLeastEveryFiveSeconds(t *testing.T) {
	onFakeClock(t, equal(1), func(t *testing.T, p *pool) {
		try, _ := p.try()
		waits := map[time.Duration]bool{}
		for n := range 100 {
			p.failed(try, errRefused)
			var wait time.Duration
			try, wait = p.try()
			require.LessOrEqual(t, wait, 5*time.Second)
			require.True(t, n < 10 || wait > time.Second)
			waits[wait] = true
		}
		require.Greater(t, len(waits), 90, "the delays have jitter")

		try, wait := p.try()
		require.Equal(t, 5*time.Second, wait, "a probe that hangs does not stop the next")

		p.failed(try, &Throttled{Cause: errors.New("busy"), Wait: time.Minute})
		try, wait = p.try()
		require.Equal(t, time.Minute, wait)

		p.accepted(try, 1, false)
		try, wait = p.try()
		require.Zero(t, wait)
		p.failed(try, errRefused)
		_, wait = p.try()
		require.Less(t, wait, 200*time.Millisecond, "a success starts the delays over")
	})
}

func TestSharesOfBytesFollowTheWeightsAsTheyChange(t *testing.T) {
	onFakeClock(t, weighted(1, 2, 7, 0), func(t *testing.T, p *pool) {
		require.InDeltaMapValues(t, map[string]float64{"0": 0.1, "1": 0.2, "2": 0.7}, p.load(10*time.Second), 0.02)
		require.Equal(t, []State{Active, Active, Active, Drained}, p.states())
		p.update(weighted(3000, 1000, 0, 0))
		require.InDeltaMapValues(t, map[string]float64{"0": 0.75, "1": 0.25}, p.load(10*time.Second), 0.02)
		p.load(defaultHistory)
		for i, want := range []float64{0.75, 0.25, 0, 0} {
			require.InDelta(t, want, p.status()[i].Share, 0.002)
			require.InDelta(t, want, p.status()[i].DueShare, 1e-9)
		}
	})
}

func TestANewOrReturningEndpointCatchesUpAtUnderTwiceItsShare(t *testing.T) {
	for _, isNew := range []bool{true, false} {
		onFakeClock(t, equal(4), func(t *testing.T, p *pool) {
			if p.down["3"] = true; isNew {
				p.update(equal(3))
			}
			p.load(time.Minute)
			p.down["3"] = false
			p.update(equal(4))
			p.load(maxRetryDelay)
			require.InDelta(t, 0.4, p.load(10 * time.Second)["3"], 0.03)
			p.load(100 * time.Second)
			require.InDelta(t, 0.25, p.status()[3].Share, 0.005, "it has caught up")
			for range 30 {
				require.InDelta(t, 0.25, p.load(20 * time.Second)["3"], 0.02, "and nothing swings afterwards")
			}
		})
	}
}

func TestBackupsServeOnlyWhileAllOthersAreOut(t *testing.T) {
	onFakeClock(t, append(equal(2), Target{Name: "spare", Weight: 1, Backup: true}), func(t *testing.T, p *pool) {
		p.down["0"] = true
		require.Equal(t, map[string]float64{"1": 1}, p.load(10*time.Second))
		require.Equal(t, []State{Failing, Active, Standby}, p.states())
		p.down["1"] = true
		require.Equal(t, map[string]float64{"spare": 1}, p.load(time.Minute))
		require.False(t, p.failing())
		p.down["0"] = false
		p.load(maxRetryDelay)
		require.Equal(t, map[string]float64{"0": 1}, p.load(10*time.Second))
	})
}

func TestABackupRelievesAPrimaryThatHangsButNotOneThatIsSlow(t *testing.T) {
	onFakeClock(t, append(equal(1), Target{Name: "spare", Weight: 1, Backup: true}), func(t *testing.T, p *pool) {
		try, _ := p.try()
		time.Sleep(3 * time.Second)
		require.False(t, p.isOverdue(try))
		time.Sleep(3 * time.Second)
		require.True(t, p.isOverdue(try))
		require.Equal(t, []State{Slow, Active}, p.states())
		p.accepted(try, 1, false)
		require.Equal(t, []State{Active, Standby}, p.states())
	})
}

func TestSlowIsJudgedAgainstThePeers(t *testing.T) {
	onFakeClock(t, equal(3), func(t *testing.T, p *pool) {
		answerAfter := func(try *attempt, latency time.Duration) bool {
			time.Sleep(latency)
			defer p.accepted(try, 1, false)
			return p.isOverdue(try)
		}
		for range 6 {
			try, _ := p.try()
			answerAfter(try, 2*time.Second)
		}
		require.Equal(t, []State{Active, Active, Active}, p.states(), "all are alike")

		slow, _ := p.try()
		require.True(t, answerAfter(slow, 9*time.Second))
		require.Contains(t, p.states(), Slow)
		time.Sleep(maxRetryDelay)
		trial, _ := p.try()
		require.True(t, trial.trial && trial.endpoint == slow.endpoint)
		require.Equal(t, probeSize, trial.maxSize)
		answerAfter(trial, 2*time.Second)
		require.Equal(t, []State{Active, Active, Active}, p.states())
	})
}

func TestTheAddressesOfANameShareItsWeightAndAnUnreachableFamilyIsNoAlarm(t *testing.T) {
	targets := []Target{
		{Name: "a1", Group: "a", Address: "127.0.0.1:1", Weight: 1}, {Name: "a2", Group: "a", Address: "127.0.0.2:1", Weight: 1},
		{Name: "a6", Group: "a", Address: "[::1]:1", Weight: 1}, {Name: "b", Weight: 1},
	}
	onFakeClock(t, targets, func(t *testing.T, p *pool) {
		p.down["a6"] = true
		require.InDeltaMapValues(t, map[string]float64{"a1": 0.25, "a2": 0.25, "b": 0.5}, p.load(time.Minute), 0.02)
		require.Equal(t, []State{Active, Active, Active}, p.states())
		p.down["a1"], p.down["a2"] = true, true
		p.load(time.Minute)
		require.Equal(t, []State{Failing, Failing, Failing, Active}, p.states())
	})
}

func TestAnEndpointThatNeverConfirmsIsBenchedUntilItDoes(t *testing.T) {
	onFakeClock(t, equal(2), func(t *testing.T, p *pool) {
		var owed []*attempt
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			try, _ := p.try()
			if p.accepted(try, 1, true); try.endpoint.Name == "0" {
				p.settled(try, nil)
			} else {
				owed = append(owed, try)
			}
		}
		require.Equal(t, []State{Active, Failing}, p.states())
		require.Contains(t, p.status()[1].LastError, "has confirmed none")
		require.InDelta(t, 75, len(owed), 15, "ten seconds' worth, and then trials")

		p.settled(owed[len(owed)-1], nil)
		for _, lost := range owed[:len(owed)-1] {
			p.settled(lost, errors.New("timed out"))
			require.Equal(t, []State{Active, Active}, p.states(), "old losses are no news")
		}
	})
}

func TestConfirmationsThatAlwaysFailBackOff(t *testing.T) {
	onFakeClock(t, equal(1), func(t *testing.T, p *pool) {
		sends := 0
		for end := time.Now().Add(time.Minute); time.Now().Before(end); sends++ {
			try, _ := p.try()
			p.accepted(try, 1, true)
			p.settled(try, errors.New("lost"))
		}
		require.InDelta(t, 25, sends, 10)
	})
}

func TestAnEndpointThatLeavesIsClosedAfterItsLastSend(t *testing.T) {
	onFakeClock(t, equal(2), func(t *testing.T, p *pool) {
		try, _ := p.try()
		leaver, stayer := try.endpoint.sender.(*closeCounter), p.endpoints[1].sender.(*closeCounter)
		p.update(equal(2)[1:])
		synctest.Wait()
		require.Zero(t, leaver.closed.Load())
		p.accepted(try, 1, false)
		synctest.Wait()
		require.EqualValues(t, 1, leaver.closed.Load())
		require.Zero(t, stayer.closed.Load())
		require.EqualValues(t, 1, p.report.Batches)

		p.update([]Target{{Name: "1", Weight: 1, Address: "127.0.0.2:1"}})
		synctest.Wait()
		require.EqualValues(t, 1, stayer.closed.Load(), "its name has moved")
	})
}

func BenchmarkPickAmong120(b *testing.B) {
	p := newPool(b, equal(120)...)
	for b.Loop() {
		try, _ := p.pick(b.Context(), 1000, false)
		p.accepted(try, 1000, false)
	}
}
