package operate

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/control"
	"spillway/internal/testkit"
	"spillway/spool"
	"spillway/spool/bucket/membucket"
	"spillway/spool/disk/memdisk"
)

func union(lists ...[]int) []int {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func TestAPowerCutAtAnyStepOfAMoveOrReplayLosesNothing(t *testing.T) {
	for name, from := range map[string]Selection{"move": queueOfA, "replay": deadOfA} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, _ *membucket.Bucket) {
				n := start(t, memdisk.New(), nil)
				n.fill(from, 40)
				var mu sync.Mutex
				var cuts []*memdisk.Disk
				random := rand.New(rand.NewPCG(1, 2))
				n.disk.Intercept(func(memdisk.Call) error {
					mu.Lock()
					defer mu.Unlock()
					cuts = append(cuts, n.disk.PowerCut(random))
					return nil
				})
				require.EqualValues(t, 40, n.move(from, "b"))
				n.disk.Intercept(nil)
				after := start(t, n.disk.PowerCut(nil), nil)
				require.Empty(t, after.numbers(from))
				require.Equal(t, sequence(0, 40, 1), after.numbers(queueOfB))
				require.Equal(t, []int64{40, 40, 0}, []int64{n.stats(from).HandedOver, n.stats(queueOfB).TakenOver, n.stats(queueOfB).Accepted})
				n.stop()
				require.Greater(t, len(cuts), 15)
				for _, disk := range cuts {
					after := start(t, disk, nil)
					var found heard
					for _, s := range []Selection{from, queueOfB} { // a write that was cut short is damage
						_, err := after.Print(t.Context(), PrintRequest{Selection: s}, &found)
						require.NoError(t, err)
					}
					require.Len(t, slices.Compact(slices.Sorted(slices.Values(found.items))), 40)
					after.stop()
				}
			})
		})
	}
}

func TestAMoveTakesWhatTheReaderHasAndSkipsWhatIsDelivered(t *testing.T) {
	simulate(t, func(t *testing.T, _ *membucket.Bucket) {
		n := start(t, memdisk.New(), nil)
		n.fill(queueOfA, 20)
		reader := n.lane(queueOfA).NewReader()
		defer reader.Close()
		lent, err := reader.Next(t.Context())
		require.NoError(t, err)
		n.lane(queueOfA).Finish(lent.Ref, 1, 3, spool.Delivered)

		require.EqualValues(t, 18, n.move(queueOfA, "b"))
		require.Equal(t, append([]int{0}, sequence(3, 20, 1)...), n.numbers(queueOfB))
		require.True(t, n.lane(queueOfA).Withdrawn(lent.Ref))
		require.Zero(t, n.stats(queueOfA).DiskBytes)
	})
}

func TestAMoveWaitsForRoomAndAnInterruptedOneLeavesEachEventInOnePlace(t *testing.T) {
	simulate(t, func(t *testing.T, _ *membucket.Bucket) {
		n := start(t, memdisk.New(), nil, roomy("a"))
		n.fill(queueOfA, 100)
		notes, err := n.moveFor(10*time.Second, queueOfA, "b")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "the rest are where they were")
		require.Equal(t, "waiting for room in the queue of b\n", notes)
		require.Equal(t, sequence(0, 100, 1), append(n.numbers(queueOfB), n.numbers(queueOfA)...))
		require.Positive(t, n.stats(queueOfB).Queued)
		n.write(queueOfB, 100, 105, 10_000) // senders still have room

		testkit.NewTap(t, n.lane(queueOfA)).TakeAll() // and the reader gets all that was not moved
	})
}

func TestAReplayGoesPastMaxSizeButNotPastTheDiskAndEvictsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, _ *membucket.Bucket) {
		n := start(t, memdisk.New(), nil, func(o *spool.Options) { o.MinFreeDisk = 1e6 },
			queueOf("b", func(q *spool.QueueSettings) { q.WhenFull = spool.DropOldest }))
		n.fill(deadOfA, 400)
		_, err := n.moveFor(10*time.Second, because(deadOfA, "odd"), "b")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Zero(t, n.stats(queueOfB).Dropped)

		n.disk.SetCapacity(n.disk.Used() + 1_500_000)
		time.Sleep(2 * time.Second)
		_, err = n.moveFor(10*time.Second, deadOfA, "a")
		require.ErrorIs(t, err, spool.ErrLowDisk)

		n.disk.SetCapacity(1e9)
		n.move(deadOfA, "a")
		require.Greater(t, n.stats(queueOfA).DiskBytes, int64(2e6))
		require.ElementsMatch(t, sequence(0, 400, 1), append(n.numbers(queueOfA), n.numbers(queueOfB)...))
	})
}

func TestAnOrphanIsMovedByNameAndAMistypedNameIsExplained(t *testing.T) {
	simulate(t, func(t *testing.T, _ *membucket.Bucket) {
		n := start(t, memdisk.New(), nil)
		n.fill(queueOfA, 10)
		n.write(deadOfA, 10, 20, 10)
		n.stop()
		n = start(t, n.disk, nil, without("a"))
		for request, complaint := range map[MoveRequest]string{
			{Selection: deadOfA}:                              `config has no destination "a"; it has b; --to`,
			{Selection: Selection{Destination: "A"}, To: "b"}: `no destination "A"; there is a, b`,
			{Selection: queueOfB, To: "b"}:                    "another destination",
			{Selection: because(queueOfA, "odd"), To: "b"}:    "only dead letters",
		} {
			_, err := n.Move(t.Context(), request, control.Unwatched{})
			require.ErrorContains(t, err, complaint)
		}
		require.EqualValues(t, 20, n.move(queueOfA, "b")+n.move(deadOfA, "b"))
		require.Equal(t, sequence(0, 20, 1), n.numbers(queueOfB))
		require.Empty(t, n.spool.Orphans())
	})
}

func TestDeadLettersExpireByTheTimeOfTheirRefusal(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		const maxAge = 100 * time.Second
		gone := start(t, memdisk.New(), b)
		gone.write(deadOfA, 0, 4, 10)
		gone.handOver()
		n := start(t, memdisk.New(), b, func(o *spool.Options) { o.Bucket.UploadAfter = time.Hour })
		n.all()["a"].MaxAge = maxAge
		n.Start(control.NewServer())
		n.write(deadOfA, 4, 6, 10)
		time.Sleep(maxAge / 2)
		n.write(deadOfA, 6, 9, 10) // to the same segment
		time.Sleep(maxAge/2 - time.Second)
		require.Equal(t, sequence(0, 9, 1), n.numbers(deadOfA))
		time.Sleep(maxAge / 5)
		require.Equal(t, sequence(6, 9, 1), n.numbers(deadOfA))
		time.Sleep(maxAge / 2)
		s := n.stats(deadOfA)
		require.Equal(t, []int64{9, 9, 0, 0}, []int64{s.Expired, s.Dropped, s.Queued, s.DiskBytes})
		require.Empty(t, b.Keys(""))
	})
}
