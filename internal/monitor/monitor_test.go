package monitor

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/forwarder"
	"spillway/internal/admin"
	"spillway/spool"
)

const eventBytes = 100

// model is a node with one destination, which a test drives a second at a time.
type model struct {
	*Monitor
	t      *testing.T
	out    admin.Destination
	source admin.Source
	node   admin.Status
}

func simulate(t *testing.T, test func(*model)) {
	synctest.Test(t, func(t *testing.T) {
		m := &model{t: t, out: admin.Destination{MaxBytes: 100_000_000, WhenFull: spool.Block}}
		m.node = admin.Status{FreeDiskBytes: 1e12, MinFreeDiskBytes: 5e8, Orphans: map[string]spool.Backlog{}}
		m.Monitor = New(func() admin.Status {
			status := m.node
			status.Sources, status.Destinations = map[string]admin.Source{"in": m.source}, map[string]admin.Destination{"out": m.out}
			return status
		}, 80)
		m.assess(true)
		test(m)
	})
}

// run has that many events come and go in each second.
func (m *model) run(seconds int, in, out int64) admin.Destination {
	for range seconds {
		time.Sleep(time.Second)
		d := &m.out
		sent := min(out, d.Queued+in)
		d.Accepted, d.Delivered, d.Queued = d.Accepted+in, d.Delivered+sent, d.Queued+in-sent
		d.WrittenBytes, d.DiskBytes = d.WrittenBytes+in*eventBytes, d.Queued*eventBytes
		d.OldestSeconds = min(d.OldestSeconds+1, float64(d.Queued)/float64(max(in, 1)))
		m.source.Events += in
		m.assess(true)
	}
	return m.Status().Destinations["out"]
}

func (m *model) hasProblems(want ...admin.ProblemKind) {
	m.t.Helper()
	var got []admin.ProblemKind
	for _, p := range m.Status().Problems {
		got = append(got, p.Kind)
	}
	require.Equal(m.t, want, got)
}

func TestAnOutageAndItsRecovery(t *testing.T) {
	simulate(t, func(m *model) {
		t := m.t
		d := m.run(100, 1000, 1000)
		require.Equal(t, admin.Flowing, d.State)
		require.InDelta(t, 1000, d.InPerSecond, 1)
		require.InDelta(t, 1000, d.OutPerSecond, 1)
		require.InDelta(t, 1000, m.Status().Sources["in"].EventsPerSecond, 1)
		require.Empty(t, d.Forecast())
		m.hasProblems()

		m.out.Down, m.out.LastError = true, "nothing listens"
		d = m.run(10, 1000, 0)
		require.Equal(t, admin.Queueing, d.State)
		require.InDelta(t, 990, *d.SecondsUntilFull, 1, "the time before the outage has no part in its forecast")
		m.hasProblems(admin.DestinationDown, admin.QueueEngaged)

		d = m.run(800, 1000, 0)
		require.InDelta(t, 0.81, d.Fill, 0.001)
		m.hasProblems(admin.DestinationDown, admin.QueueFilling, admin.QueueEngaged)
		require.Equal(t, "the queue of out is 81% full; full in 3 min", m.Status().Problems[1].Summary)
		require.Equal(t, 808*time.Second, time.Since(m.Status().Problems[0].Since), "it is down from its second sample with no delivery")

		m.out.Full = true
		require.Equal(t, admin.Blocked, m.run(5, 0, 0).State)
		m.hasProblems(admin.QueueFull, admin.DestinationDown, admin.QueueFilling, admin.QueueEngaged)

		m.out.Down, m.out.Full = false, false
		d = m.run(10, 1000, 11_000)
		require.Equal(t, admin.Draining, d.State)
		require.InDelta(t, 71, *d.SecondsUntilDrained, 1)
		require.Nil(t, d.SecondsUntilFull)

		require.Equal(t, admin.Flowing, m.run(75, 1000, 11_000).State)
		m.hasProblems()
	})
}

func TestADestinationThatIsOnlyTooSlowIsQueueing(t *testing.T) {
	simulate(t, func(m *model) {
		d := m.run(60, 1000, 500)
		require.Equal(m.t, admin.Queueing, d.State)
		require.InDelta(m.t, 1940, *d.SecondsUntilFull, 1)
	})
}

func TestEventsThatOnlyAwaitAConfirmationAreNoBacklog(t *testing.T) {
	simulate(t, func(m *model) {
		for range 120 {
			m.out.Unconfirmed += 1000 // as in an archive's open object
			require.Equal(m.t, admin.Flowing, m.run(1, 1000, 0).State)
		}
	})
}

func TestTheRoomIsThatOfTheDiskAndTheBucket(t *testing.T) {
	simulate(t, func(m *model) {
		t := m.t
		m.out.Down, m.node.FreeDiskBytes = true, m.node.MinFreeDiskBytes+2_000_000
		require.InDelta(t, 20, *m.run(10, 1000, 0).SecondsUntilFull, 0.1)
		m.hasProblems(admin.DestinationDown, admin.LowDisk, admin.QueueEngaged)

		m.node.Bucket = &spool.BucketStatus{MaxBytes: 3_000_000}
		require.InDelta(t, 50, *m.run(1, 1000, 0).SecondsUntilFull, 0.1)
		m.node.Bucket = &spool.BucketStatus{}
		d := m.run(1, 1000, 0)
		require.Nil(t, d.SecondsUntilFull, "a bucket with no limit is endless room")
		require.Zero(t, d.Fill)
		m.node.Bucket.Error = "it is away"
		require.InDelta(t, 20, *m.run(1, 1000, 0).SecondsUntilFull, 0.1)
	})
}

func TestALossStaysInSightAndAnOperatorsClearIsNone(t *testing.T) {
	simulate(t, func(m *model) {
		m.out.Dropped, m.out.Cleared = 50, 50
		m.hasProblems()
		m.out.Dropped, m.source.KernelDrops = 57, 1
		m.run(299, 0, 0)
		m.hasProblems(admin.EventsLost, admin.DatagramsLost)
		require.Equal(m.t, "out dropped 7 events for lack of room", m.Status().Problems[0].Summary)
		m.run(2, 0, 0)
		m.hasProblems()
		m.out.Dropped, m.out.Damaged = 59, 2
		require.Equal(m.t, "out lost 2 events to damage on disk", m.Status().Problems[0].Summary)
	})
}

func TestALossIsPutDownToItsOwnCause(t *testing.T) {
	simulate(t, func(m *model) {
		m.out.Dropped, m.out.Damaged, m.out.Cluster = 100, 100, &admin.Cluster{StreamsLost: 1}
		m.run(302, 0, 0)
		m.hasProblems()
		m.out.Dropped += 3
		require.Equal(m.t, "out dropped 3 events for lack of room", m.Status().Problems[0].Summary)
		m.out.DeadLetters.Dropped, m.out.DeadLetters.Damaged = 2, 2
		require.Equal(m.t, "out lost 2 events to damage on disk; out dropped 3 events for lack of room", m.Status().Problems[0].Summary)
	})
}

func TestADestinationIsNotDownWhileItTakesEvents(t *testing.T) {
	simulate(t, func(m *model) {
		m.out.Down, m.out.Queued = true, 1 // as just after a refusal
		for range 10 {
			require.Equal(m.t, admin.Flowing, m.run(1, 1000, 1000).State)
			m.hasProblems()
		}
		m.out.SentBatches++ // a trial that is never confirmed
		m.run(1, 1000, 0)
		m.hasProblems(admin.DestinationDown, admin.QueueEngaged)
	})
}

func TestWhatAwaitsAConfirmationInAClusterIsNoBacklog(t *testing.T) {
	simulate(t, func(m *model) {
		m.out.Cluster = &admin.Cluster{}
		for range 120 {
			m.out.Unconfirmed += 1000
			m.out.Cluster.Bytes += 1 << 20
			require.Equal(m.t, admin.Flowing, m.run(1, 1000, 0).State)
		}
		require.Equal(m.t, admin.Queueing, m.run(10, 1000, 0).State)
	})
}

func TestTheOtherProblems(t *testing.T) {
	simulate(t, func(m *model) {
		m.node.DiskFailing, m.node.Broker.Error, m.node.AWS = true, "away", &admin.AWS{Error: "denied"}
		m.node.Bucket = &spool.BucketStatus{Error: "away", Others: spool.Others{Waiting: map[string]spool.Backlog{"old": {Events: 2}, "out": {Events: 9}}}}
		m.node.Orphans["old"] = spool.Backlog{Events: 3}
		m.out.DeadLetters = admin.DeadLetters{Events: 3, ByReason: map[string]int64{"rare": 1, "usual": 2}}
		m.out.Endpoints = []forwarder.EndpointStatus{{Name: "a", Healthy: true}, {Name: "b", LastError: "it hung up"}}
		m.hasProblems(admin.DiskFailing, admin.ClusterFailing, admin.BucketFailing, admin.EndpointFailing, admin.DeadLettersHeld, admin.OrphanedBacklog, admin.LifecycleFailing)
		problems := m.Status().Problems
		require.Equal(m.t, "out has trouble with 1 of 2 endpoints: b: it hung up", problems[3].Summary)
		require.Equal(m.t, "out has 3 dead letters; the usual reason is: usual", problems[4].Summary)
		require.Equal(m.t, "nothing delivers 5 events of old, which is not in the config", problems[5].Summary)
	})
}

func TestTheHistoryIsTheLastHourWithNoGapInAnOutage(t *testing.T) {
	simulate(t, func(m *model) {
		t := m.t
		m.run(3000, 10, 10)
		m.out.Down = true
		m.run(1000, 10, 0)
		history := m.History(0)
		require.Len(t, history.Times, 720)
		require.Equal(t, int64(3595), history.Times[719]-history.Times[0])
		out := history.Destinations["out"]
		require.Equal(t, []float32{10, 10, 10, 0}, []float32{out.InPerSecond[0], out.OutPerSecond[0], out.InPerSecond[719], out.OutPerSecond[719]})
		require.Equal(t, []int64{9950, 10000}, m.History(history.Times[717]).Destinations["out"].Queued)
	})
}

func TestItSamplesEverySecond(t *testing.T) {
	simulate(t, func(m *model) {
		ctx, cancel := context.WithTimeout(context.Background(), 9500*time.Millisecond)
		defer cancel()
		samples := 0
		m.Run(ctx, func(admin.Status) { samples++ })
		require.Equal(m.t, 10, samples)
	})
}
