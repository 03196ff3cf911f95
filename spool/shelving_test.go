package spool

import (
	"context"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/spool/bucket/membucket"
	"spillway/spool/disk/memdisk"
)

const (
	manyKeys = frontSize + 6*shelfSize + 50
	// mostAtHand is the front, a shelf that is filling, and what comes between two rounds.
	mostAtHand = frontSize + shelfSize + 20
)

// longOutage is a node with one key for each event, as it is when its power is cut.
var longOutage struct {
	once   sync.Once
	disk   *memdisk.Disk
	bucket *membucket.Bucket
}

func afterLongOutage(t *testing.T, test func(t *testing.T, b *membucket.Bucket, disk *memdisk.Disk)) {
	longOutage.once.Do(func() {
		simulate(t, func(t *testing.T, b *membucket.Bucket) {
			m := join(t, b, memdisk.New(), bucketMode)
			var atFirstRemoval atomic.Pointer[memdisk.Disk]
			m.disk.Intercept(func(c memdisk.Call) error {
				if c.Op == memdisk.Remove && atFirstRemoval.Load() == nil && len(files(t, m.disk, queueDir, "*.shelf")) > 0 {
					atFirstRemoval.Store(m.disk.PowerCut(nil))
				}
				return nil
			})
			for n := range manyKeys {
				require.NoError(t, m.writeSafely(n))
				require.LessOrEqual(t, m.atHand(), mostAtHand)
			}
			require.NotEmpty(t, files(t, atFirstRemoval.Load(), queueDir, "*.shelf"), "a shelf is durable before what it stands for is removed")
			require.Len(t, b.Keys(".seg"), manyKeys)
			require.EqualValues(t, manyKeys, m.stats().Queued)
			require.Less(t, len(files(t, m.disk, queueDir, "*")), mostAtHand)
			time.Sleep(5 * time.Second)
			longOutage.disk, longOutage.bucket = m.kill(), b
		})
	})
	simulate(t, func(t *testing.T, _ *membucket.Bucket) {
		test(t, longOutage.bucket.Clone(), longOutage.disk.PowerCut(nil))
	})
}

func (m *member) atHand() int {
	m.lane.mu.Lock()
	defer m.lane.mu.Unlock()
	return len(m.lane.segments)
}

// deliverWatching is deliverFor, and checks how many segments are in memory.
func (m *member) deliverWatching(d time.Duration, most int) []int {
	var watching sync.WaitGroup
	var peak int
	watching.Go(func() {
		for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
			peak = max(peak, m.atHand())
		}
	})
	numbers := m.deliverFor(d, time.Millisecond)
	watching.Wait()
	require.LessOrEqual(m.t, peak, most)
	return numbers
}

func TestALongBacklogComesBackInOrderWithFewKeysInMemory(t *testing.T) {
	afterLongOutage(t, func(t *testing.T, b *membucket.Bucket, disk *memdisk.Disk) {
		m := join(t, b, disk)
		require.EqualValues(t, manyKeys, m.stats().TakenOver)
		m.write(manyKeys, 1, 10)
		require.Equal(t, sequence(0, manyKeys+1), m.deliverWatching(time.Minute, mostAtHand))
		require.Empty(t, b.Keys(""))
		require.Equal(t, []string{queueDir + "/" + checkpointName}, files(t, disk, queueDir, "*"))
	})
}

func TestAHandOverOfALongBacklogListsOnlyItsEnds(t *testing.T) {
	afterLongOutage(t, func(t *testing.T, b *membucket.Bucket, disk *memdisk.Disk) {
		m := join(t, b, disk)
		time.Sleep(time.Second)
		var lists atomic.Int64
		m.intercept(func(_ context.Context, call membucket.Call, do func() error) error {
			if call.Op == "list" && len(call.Key) > len("nodes/") {
				lists.Add(1)
			}
			return do()
		})
		require.NoError(t, m.handOver())
		require.EqualValues(t, 2, lists.Load(), "one up to the shelves, and one after them")
		require.EqualValues(t, manyKeys, m.stats().HandedOver)
		require.Empty(t, files(t, disk, queueDir, "*.shelf"))

		heir := join(t, b, memdisk.New())
		time.Sleep(time.Second)
		require.EqualValues(t, manyKeys, heir.stats().Queued+heir.Bucket().Waiting["out"].Events)
		require.Equal(t, sequence(0, manyKeys), heir.deliverFor(time.Minute, 0))
		require.Empty(t, b.Keys(""))
	})
}

func TestLostOrDamagedShelvesLoseNoEvent(t *testing.T) {
	for name, injure := range map[string]func(disk *memdisk.Disk, shelves []string){
		"one damaged": func(disk *memdisk.Disk, shelves []string) {
			disk.Edit(shelves[1], func(content []byte) []byte { content[100]++; return content })
		},
		"one cut": func(disk *memdisk.Disk, shelves []string) {
			disk.Edit(shelves[0], func(content []byte) []byte { return content[:len(content)/2] })
		},
		"one deleted": func(disk *memdisk.Disk, shelves []string) { _ = disk.Remove(shelves[2]) },
		"all deleted": func(disk *memdisk.Disk, shelves []string) {
			for _, shelf := range shelves {
				_ = disk.Remove(shelf)
			}
		},
	} {
		afterLongOutage(t, func(t *testing.T, b *membucket.Bucket, disk *memdisk.Disk) {
			injure(disk, files(t, disk, queueDir, "*.shelf"))
			got := join(t, b, disk).deliverWatching(2*time.Minute, mostAtHand+shelfSize)
			require.Equal(t, sequence(0, manyKeys), slices.Sorted(slices.Values(got)), name)
			require.Empty(t, b.Keys(""), name)
		})
	}
}

func TestMissingKeysOfALongBacklogRaiseTheAlarmAndHoldUpNothing(t *testing.T) {
	afterLongOutage(t, func(t *testing.T, b *membucket.Bucket, disk *memdisk.Disk) {
		const expired = manyKeys - 2*shelfSize
		whole := b.Clone()
		deleteKeys(t, b, b.Keys(".seg")[:expired]...)
		m := join(t, b, disk)
		got := m.deliverWatching(3*time.Minute, 2*mostAtHand)
		require.Subset(t, got, sequence(expired, manyKeys))
		require.EqualValues(t, manyKeys-len(got), m.stats().Queued)
		require.Greater(t, m.stats().Missing, int64(frontSize))
		require.ErrorContains(t, m.handOver(), "missing from the bucket")

		got = append(got, join(t, whole, disk).deliverFor(3*time.Minute, 0)...)
		require.Subset(t, got, sequence(0, manyKeys))
	})
}

func TestAPowerCutWhileShelvesOpenLosesNothingAndCountsNothingTwice(t *testing.T) {
	afterLongOutage(t, func(t *testing.T, b *membucket.Bucket, disk *memdisk.Disk) {
		type cut struct {
			disk      *memdisk.Disk
			bucket    *membucket.Bucket
			delivered int
		}
		var cuts []cut
		var mu sync.Mutex
		var delivered atomic.Int64
		random, afterShelf := rand.New(rand.NewPCG(1, 2)), 0
		m := join(t, b, disk)
		disk.Intercept(func(call memdisk.Call) error {
			mu.Lock()
			defer mu.Unlock()
			touches := strings.HasSuffix(call.Path, ".shelf")
			if afterShelf--; len(cuts) < 4 && (touches && call.Op == memdisk.Remove || afterShelf == 0) {
				bucket := b.Clone()
				cuts = append(cuts, cut{disk.PowerCut(random), bucket, int(delivered.Load())})
			}
			if touches {
				afterShelf = 100
			}
			return nil
		})
		for range frontSize + shelfSize {
			e, _ := m.next()
			delivered.Add(1)
			m.lane.Finish(e.Ref, 0, e.Events, Delivered)
			time.Sleep(5 * time.Millisecond)
		}
		m.kill()
		require.Len(t, cuts, 4)
		for _, c := range cuts {
			again := join(t, c.bucket, c.disk)
			require.LessOrEqual(t, again.stats().Queued, int64(manyKeys))
			undelivered := slices.DeleteFunc(again.deliver(), func(n int) bool { return n < c.delivered })
			require.Equal(t, sequence(c.delivered, manyKeys), undelivered)
			require.Zero(t, again.stats().Queued)
		}
	})
}

func TestAShelfOfFormat1StillOpens(t *testing.T) {
	const content = "01000000" + "0700000000000000" + "0102030405060708090a0b0c0d0e0f10" + "0500000000000000" + "0001000000000000" + "b9cee7f6" +
		"0102030405060708090a0b0c0d0e0f10" + "0000000000000000" + "0200000000000000" + "d010e7a0"
	sh := parseShelfName("v1-0000000007-0000000007-3-256.shelf")
	require.Equal(t, shelf{first: 7, last: 7, events: 3, bytes: 256}, *sh)
	stored, err := hex.DecodeString(content)
	require.NoError(t, err)
	run, err := sh.parse(stored)
	require.NoError(t, err)
	require.Equal(t, "v1-0000000007-0102030405060708090a0b0c0d0e0f10-5-256.stub", run[0].stubName())
	require.Equal(t, []span{{0, 2}}, run[0].finished.list)
}

func TestStrictOrderGoesOnOnceAShelfCanBeReadAgain(t *testing.T) {
	afterLongOutage(t, func(t *testing.T, b *membucket.Bucket, disk *memdisk.Disk) {
		m := join(t, b, disk, func(_ *Options, queue *QueueSettings) { queue.Order = Strict })
		first := slices.Min(files(t, disk, queueDir, "*.shelf"))
		disk.Intercept(func(call memdisk.Call) error {
			if call.Path == first {
				return syscall.EIO
			}
			return nil
		})
		got := m.deliver()
		require.Less(t, len(got), manyKeys/2)
		disk.Intercept(nil)
		require.Equal(t, sequence(0, manyKeys), append(got, m.deliver()...))
	})
}

func TestALongBacklogThatWasAdoptedRaisesNoAlarmWhenItsOwnerReturns(t *testing.T) {
	afterLongOutage(t, func(t *testing.T, b *membucket.Bucket, disk *memdisk.Disk) {
		heir := join(t, b, memdisk.New())
		time.Sleep(adoptAfter + 5*time.Second)
		sweep := heir.Queue("out").Sweep(t.Context(), SweepOptions{Takes: true})
		_, err := sweep.Clear(func() {})
		require.NoError(t, errors.Join(err, sweep.Close(), heir.handOver()))

		m := join(t, b, disk)
		m.deliverFor(5*time.Second, 0)
		require.Zero(t, m.stats().Queued)
		require.NoError(t, m.handOver())
	})
}

func TestASweepThatTheReaderOvertakesRaisesNoAlarm(t *testing.T) {
	afterLongOutage(t, func(t *testing.T, b *membucket.Bucket, disk *memdisk.Disk) {
		m := join(t, b, disk)
		sweep := m.Queue("out").Sweep(t.Context(), SweepOptions{Found: func(f Finding) { t.Errorf("found %+v", f) }})
		require.NoError(t, sweep.Frames(func(Stored) error {
			if sweep.Passed == frontSize+shelfSize/2 {
				require.Len(t, m.deliverFor(5*time.Second, 0), manyKeys)
			}
			return nil
		}))
		require.Zero(t, m.stats().Queued)
	})
}

func TestDropOldestTakesShelvedEventsBeforeNewerOnes(t *testing.T) {
	afterLongOutage(t, func(t *testing.T, b *membucket.Bucket, disk *memdisk.Disk) {
		m := join(t, b, disk, func(o *Options, queue *QueueSettings) { o.Bucket.MaxSize, queue.WhenFull = 150_000, DropOldest })
		end := manyKeys
		for ; m.stats().Dropped <= frontSize+shelfSize; end++ {
			m.fillTo(end, end+1)
		}
		time.Sleep(time.Second)
		dropped := int(m.stats().Dropped)
		require.Equal(t, sequence(dropped, end), m.deliverFor(5*time.Second, 0))
	})
}
