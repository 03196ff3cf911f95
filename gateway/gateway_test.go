package gateway_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/internal/event"
	"spillway/internal/testkit"
	"spillway/spool"
	"spillway/spool/disk/memdisk"
)

const budget = 24 << 20

type rig struct {
	*gateway.Intake
	gateway *gateway.Gateway
	disk    *memdisk.Disk
	lanes   []*spool.Lane // the queues
	all     []spool.Lanes
}

// start makes a lane for each of the given queue settings.
func start(t testing.TB, queues ...string) *rig {
	destinations := map[string]spool.Settings{}
	for i, queue := range queues {
		destinations[fmt.Sprint(i)] = *testkit.Settings[spool.Settings](t, "queue: {"+queue+"}")
	}
	r := &rig{disk: memdisk.New()}
	s := testkit.Spool(t, r.disk, destinations)
	var layout gateway.Layout
	for i := range queues {
		r.all = append(r.all, s.Lanes(fmt.Sprint(i)))
		layout.Destinations = append(layout.Destinations, gateway.Destination{Lanes: s.Lanes(fmt.Sprint(i))})
		r.lanes = append(r.lanes, s.Lanes(fmt.Sprint(i)).Queue)
	}
	r.gateway = gateway.New(gateway.Options{Layout: layout, MaxInFlight: budget, Log: testkit.Log})
	r.Intake = r.gateway.NewIntake("in")
	t.Cleanup(func() { require.Zero(t, r.gateway.InFlight()) })
	return r
}

// with hands commit a batch of the events, and releases it afterwards.
func (r *rig) with(t *testing.T, events [][]byte, commit func(*gateway.Batch)) {
	batch := r.NewBatch(r.NewPatientHold())
	defer batch.Release()
	batch.From(netip.MustParseAddr("::ffff:192.0.2.1"), "")
	for _, data := range events {
		require.NoError(t, batch.Add(event.Text, 0, data))
	}
	commit(batch)
}

func (r *rig) commit(t *testing.T, events ...[]byte) (err error) {
	r.with(t, events, func(b *gateway.Batch) { err = b.Commit() })
	return err
}

func (r *rig) queued() (counts []int64) {
	for _, lane := range r.lanes {
		counts = append(counts, lane.Stats().Queued)
	}
	return counts
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestEveryLaneGetsTheSameEventsWhateverItsCodec(t *testing.T) {
	r := start(t, "compression: s2", "compression: zstd", "compression: none")
	events := [][]byte{noise(700_000)}
	for n := range 20_000 {
		events = append(events, fmt.Appendf(nil, "event %d %s", n, bytes.Repeat([]byte{'x'}, n%90)))
	}
	require.NoError(t, r.commit(t, events...))
	require.Less(t, r.lanes[1].Stats().DiskBytes, r.lanes[0].Stats().DiskBytes)
	require.Less(t, r.lanes[0].Stats().DiskBytes, r.lanes[2].Stats().DiskBytes)

	first := testkit.NewTap(t, r.lanes[0]).TakeAll()
	require.Len(t, first, len(events))
	for i, e := range first {
		require.Equal(t, events[i], e.Data)
		require.Equal(t, first[0].ID.Add(i), e.ID)
		require.Equal(t, "in 192.0.2.1", e.Source+" "+e.Peer.String())
	}
	for _, lane := range r.lanes[1:] {
		require.Equal(t, first, testkit.NewTap(t, lane).TakeAll())
	}
}

func TestOneFullLaneKeepsARequestOutOfAll(t *testing.T) {
	r := start(t, "", "max_size: 1MB", "max_size: 1MB, when_full: drop_oldest")
	require.NoError(t, r.commit(t, noise(600_000)))
	require.ErrorIs(t, r.commit(t, noise(600_000)), spool.ErrFull)
	require.Equal(t, []int64{1, 1, 1}, r.queued())
	require.NoError(t, r.commit(t, noise(300_000)), "the other lanes gave their room back")
}

func TestTooLargeOutranksFull(t *testing.T) {
	r := start(t, "max_size: 2MB", "max_size: 1MB, when_full: drop_oldest")
	for range 2 {
		require.NoError(t, r.commit(t, noise(900_000)))
	}
	require.ErrorIs(t, r.commit(t, noise(1_100_000)), spool.ErrTooLarge)
}

func TestASenderThatCannotWaitGoesToTheLanesWithRoom(t *testing.T) {
	r := start(t, "", "max_size: 1MB")
	for range 3 {
		r.with(t, [][]byte{noise(400_000)}, (*gateway.Batch).CommitOrDrop)
	}
	require.Equal(t, []int64{3, 2}, r.queued())
	full := r.lanes[1].Stats()
	require.Equal(t, []int64{3, 1}, []int64{full.Accepted, full.Dropped})
}

func TestAPatientCommitOutlastsAFullLaneAndABrokenDiskWithoutRepeats(t *testing.T) {
	r := start(t, "", "max_size: 1MB", "")
	require.NoError(t, r.commit(t, noise(600_000)))
	var failures atomic.Int32
	r.disk.Intercept(func(c memdisk.Call) error {
		if c.Op == memdisk.Sync && filepath.Dir(c.Path) == "/data/lanes/2/queue" && failures.Add(1) <= 3 {
			return syscall.EIO
		}
		return nil
	})
	var committing sync.WaitGroup
	committing.Go(func() {
		r.with(t, [][]byte{noise(600_000)}, func(b *gateway.Batch) { require.False(t, b.CommitPatiently(t.Context())) })
	})
	testkit.Eventually(t, "the lanes with room have it", func() bool { return fmt.Sprint(r.queued()) == "[2 1 2]" })
	testkit.NewTap(t, r.lanes[1]).Take(1)
	committing.Wait()
	require.Equal(t, []int64{2, 1, 2}, r.queued())
}

func TestAStoppingNodeOverfillsALaneRatherThanLoseWhatItHasRead(t *testing.T) {
	r := start(t, "max_size: 1MB")
	require.NoError(t, r.commit(t, noise(600_000)))
	stopping, stop := context.WithCancel(t.Context())
	stop()
	r.with(t, [][]byte{noise(600_000)}, func(b *gateway.Batch) { require.True(t, b.CommitPatiently(stopping)) })
	require.Equal(t, []int64{2}, r.queued())
}

func TestLargeHoldsLeaveRoomForSmallOnes(t *testing.T) {
	r := start(t, "")
	large, other := r.NewHold(), r.NewHold()
	defer large.Release()
	defer other.Release()
	require.ErrorIs(t, large.Take(budget), gateway.ErrOverBudget)
	require.NoError(t, large.Take(22<<20))
	require.NoError(t, other.Take(1<<20))
	require.EqualError(t, other.Take(1), "too many bytes are in flight (max_in_flight is 24 MiB)")
}

func TestManyConnectionsTakeTheirMemoryFromTheBudget(t *testing.T) {
	r := start(t, "")
	hold, connected := r.NewHold(), r.ConnectionCounter(1<<20, false)
	defer hold.Release()
	connected(1000)
	require.NoError(t, hold.Take(6<<20))
	require.ErrorIs(t, hold.Take(1), gateway.ErrBusy)
	connected(-1000)
	require.NoError(t, hold.Take(16<<20))
}

func TestPatientHoldsCannotDeadlockAndOverdrawOneAtATime(t *testing.T) {
	r := start(t, "")
	const holders, each = 11, 2 << 20
	var holding, done sync.WaitGroup
	holding.Add(holders)
	for range holders {
		done.Go(func() {
			hold := r.NewPatientHold()
			defer hold.Release()
			require.NoError(t, hold.Take(each))
			holding.Done()
			holding.Wait() // now the budget is spent, and everyone wants more
			require.NoError(t, hold.Take(each))
			require.LessOrEqual(t, r.gateway.InFlight(), int64((holders+1)*each))
		})
	}
	done.Wait()
}
