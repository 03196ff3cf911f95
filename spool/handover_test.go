package spool

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/config"
	"spillway/spool/bucket"
	"spillway/spool/bucket/membucket"
	"spillway/spool/disk/memdisk"
)

func TestAStoppedNodesBacklogIsAdoptedAtOnceAndRepeatsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		heir := join(t, b, memdisk.New())
		m := join(t, b, memdisk.New())
		m.write(0, 4, 10)
		m.fillTo(4, 300)
		require.NoError(t, write(m.Lanes("out").Dead, batch(0, 3, 10)))
		e, _ := m.next()
		m.lane.Finish(e.Ref, 1, 3, Delivered)
		require.NoError(t, m.handOver())
		require.EqualValues(t, 298, m.stats().HandedOver)
		require.Less(t, m.disk.Used(), int64(100))
		require.Zero(t, join(t, membucket.New(), m.disk.PowerCut(nil)).stats().TakenOver)

		require.Equal(t, append([]int{0}, sequence(3, 300)...), heir.deliverFor(3*time.Second, 0))
		time.Sleep(time.Minute)
		require.Equal(t, int64(3), heir.Bucket().Waiting["out"].DeadLetters)
		require.Len(t, b.Keys(""), 3, "the dead letters, and their owner's two records")
	})
}

func TestAnAdopterThatStopsPassesOnItsClaimsAndItsProgress(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		m := join(t, b, memdisk.New())
		m.fillTo(0, 100)
		require.NoError(t, m.handOver())
		var got []int
		for range 3 {
			heir := join(t, b, memdisk.New())
			got = append(got, heir.deliverFor(10*time.Second, time.Second)...)
			require.NoError(t, heir.handOver())
		}
		require.InDelta(t, 30, len(got), 3)
		require.Equal(t, sequence(0, 100), append(got, join(t, b, memdisk.New()).deliver()...))
		require.Empty(t, b.Keys(""))
	})
}

func TestOnlyASilentNodeIsAdoptedFrom(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		m, heir := join(t, b, memdisk.New()), join(t, b, memdisk.New())
		m.fillTo(0, 200)
		require.Empty(t, heir.deliverFor(10*adoptAfter, 0))

		// An outage of the bucket silences everyone, and means nothing.
		m.cutOff()
		heir.cutOff()
		time.Sleep(10 * adoptAfter)
		heir.intercept(nil)
		require.Empty(t, heir.deliverFor(adoptAfter/2, 0))
		m.intercept(nil)
		require.Empty(t, heir.deliverFor(10*adoptAfter, 0))

		m.kill()
		require.Empty(t, heir.deliverFor(adoptAfter*3/4, 0))
		heir.SetAdopting(false)
		require.Empty(t, heir.deliverFor(adoptAfter, 0))
		heir.SetAdopting(true)
		require.Equal(t, sequence(0, 200), heir.deliver())
		require.Equal(t, b.Keys(".adopted"), b.Keys(""))

		time.Sleep(time.Hour)
		heir.kill()
	})
}

func TestANodeThatDiedLongAgoIsAdoptedWithoutAWait(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		m := join(t, b, memdisk.New())
		m.fillTo(0, 10)
		time.Sleep(2 * uploadAfter)
		m.kill()
		time.Sleep(time.Hour)
		require.Equal(t, sequence(0, 10), join(t, b, memdisk.New()).deliverFor(time.Second, 0))
	})
}

func TestANodeThatReturnsAfterAnAdoptionLosesNothingAndRaisesNoAlarm(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		simulate(t, func(t *testing.T, b *membucket.Bucket) {
			m, heir := join(t, b, memdisk.New()), join(t, b, memdisk.New())
			m.fillTo(0, 300)
			m.cutOff()
			m.write(300, 1, 10)
			got := heir.deliverFor(adoptAfter+30*time.Second, time.Second/4)
			require.Greater(t, len(got), 50)
			require.Less(t, len(got), 200)

			if m.intercept(nil); restarts {
				m = join(t, b, m.kill())
			}
			got = slices.Concat(got, m.deliverFor(5*time.Minute, 0), heir.deliverFor(5*time.Minute, 0))
			require.Subset(t, got, sequence(0, 301))
			require.Zero(t, m.stats().Queued+heir.stats().Queued)
			require.Empty(t, b.Keys(""))
		})
	}
}

func TestAnOldAdoptionExplainsNoLaterKeyAndNoKeyIsDeletedOnItsWord(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		m, heir := join(t, b, memdisk.New()), join(t, b, memdisk.New())
		m.fillTo(0, 200)
		m.cutOff()
		require.Len(t, heir.deliverFor(adoptAfter+5*time.Second, time.Hour), 1)
		heir.kill()

		// The store now denies keys that it has.
		m.intercept(func(_ context.Context, call membucket.Call, do func() error) error {
			if call.Op == "get" && strings.HasSuffix(call.Key, ".seg") {
				return bucket.ErrNotFound
			}
			return do()
		})
		time.Sleep(uploadAfter)
		m.fillTo(200, 400)
		got := m.deliver()
		require.Positive(t, m.stats().HandedOver)
		require.Positive(t, m.stats().Missing)
		m.intercept(nil)
		require.Subset(t, append(got, m.deliverFor(5*time.Minute, 0)...), sequence(0, 400))
	})
}

func TestASilentNodeIsAdoptedThoughLooksOftenFail(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		m := join(t, b, memdisk.New())
		m.fillTo(0, 10)
		time.Sleep(2 * uploadAfter)
		m.kill()
		heir := join(t, b, memdisk.New())
		heir.intercept(flaky(2))
		require.Subset(t, heir.deliverFor(3*adoptAfter, 0), sequence(0, 10))
	})
}

func TestAFileThatCannotBeReadFailsAHandOverAndIsTriedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		m := join(t, b, memdisk.New(), roomy)
		m.fillTo(0, 20)
		disk := m.kill()
		disk.Intercept(func(c memdisk.Call) error {
			if c.Op == memdisk.Read && strings.HasSuffix(c.Path, ".open") {
				return syscall.EIO
			}
			return nil
		})
		require.EqualError(t, join(t, b, disk).handOver(), "1 files in "+queueDir+" cannot be read")
		m = join(t, b, disk)
		disk.Intercept(nil)
		require.Equal(t, sequence(0, 20), m.deliver())
	})
}

func TestAdoptersShareABacklogOfManyKeys(t *testing.T) {
	for _, ignoresConditions := range []bool{false, true} {
		simulate(t, func(t *testing.T, b *membucket.Bucket) {
			b.IgnoresConditions = ignoresConditions
			m := join(t, b, memdisk.New(), bucketMode)
			for n := range 1200 {
				require.NoError(t, m.writeSafely(n))
			}
			require.NoError(t, m.handOver())
			require.Len(t, b.Keys(".seg"), 1200)

			var shares [3][]int
			var adopters sync.WaitGroup
			for i := range shares {
				heir := join(t, b, memdisk.New())
				adopters.Go(func() { shares[i] = heir.deliverFor(3*time.Minute, 50*time.Millisecond) })
			}
			adopters.Wait()
			got := slices.Sorted(slices.Values(slices.Concat(shares[:]...)))
			if ignoresConditions {
				got = slices.Compact(got)
			} else {
				require.InDelta(t, 400, len(shares[0]), 150)
			}
			require.Equal(t, sequence(0, 1200), got)
			require.Empty(t, b.Keys(""))
		})
	}
}

func TestABacklogThatNoNodeDeliversIsHandedOverKeptAndReported(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		disk := memdisk.New()
		r := openRoomy(t, disk)
		r.write(0, 7, 10)
		require.NoError(t, r.Close())

		o := Options{FS: disk, Dir: dataDir, Log: r.Log, Destinations: map[string]Settings{"other": config.Defaults[Settings]()}}
		o.Bucket = &BucketOptions{Store: b.Client(), UploadAfter: uploadAfter, AdoptAfter: adoptAfter}
		s, err := Open(o)
		require.NoError(t, err)
		require.NoError(t, s.HandOver(t.Context()))
		require.NoError(t, s.Close())

		o.FS = memdisk.New()
		s, err = Open(o)
		require.NoError(t, err)
		s.SetAdopting(true)
		time.Sleep(10 * adoptAfter)
		require.EqualValues(t, 7, s.Bucket().Waiting["out"].Events)
		require.NoError(t, s.Close())
		require.Equal(t, sequence(0, 7), join(t, b, memdisk.New()).deliver())
	})
}

func TestAHandOverThatFailsKeepsWhatIsLeftAndSaysSo(t *testing.T) {
	for name, fails := range map[string]func(membucket.Call) bool{
		"no bucket":  func(membucket.Call) bool { return true },
		"no uploads": func(call membucket.Call) bool { return call.Op == "put" && strings.HasSuffix(call.Key, ".seg") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, b *membucket.Bucket) {
				m := join(t, b, memdisk.New())
				m.fillTo(0, 200)
				time.Sleep(2 * uploadAfter)
				m.intercept(func(_ context.Context, call membucket.Call, do func() error) error {
					if fails(call) {
						return errS3
					}
					return do()
				})
				m.write(200, 2, 10)
				require.EqualError(t, m.handOver(), "2 events and 0 dead letters (124 B) exist only on this disk, in /var/data/lanes; the bucket: 503 SlowDown")
				require.ElementsMatch(t, sequence(0, 202), join(t, b, m.disk.PowerCut(nil)).deliver())
				require.Empty(t, b.Keys(""))
			})
		})
	}
}

// A node overflows, delivers some, and hands over; another adopts, delivers some,
// and hands over. Before each change to the bucket or a disk, all is cut off.
func TestAKillAtAnyStepOfUploadHandOverOrAdoptionLosesNothing(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, func(t *testing.T, b *membucket.Bucket) {
				type kill struct {
					bucket *membucket.Bucket
					disk   *memdisk.Disk // nil if the test expects nothing of it
					owed   []int
				}
				var kills []kill
				var changing sync.Mutex // keeps the bucket and the disk in step
				h, luck := newOracle(), rand.New(rand.NewPCG(seed, 3))
				watch := func(m *member, needsDisk bool) {
					cut := func() {
						h.mu.Lock()
						defer h.mu.Unlock()
						k := kill{owed: h.less(slices.Collect(maps.Keys(h.acknowledged)))}
						if needsDisk {
							k.disk = m.disk.PowerCut(luck)
						}
						k.bucket = b.Clone()
						kills = append(kills, k)
					}
					faults := flaky(seed)
					m.intercept(func(ctx context.Context, call membucket.Call, do func() error) error {
						changing.Lock()
						defer changing.Unlock()
						if call.Op == "put" || call.Op == "delete" {
							cut()
						}
						if seed == 0 {
							return do()
						}
						return faults(ctx, call, do)
					})
					m.disk.Intercept(func(c memdisk.Call) error {
						if changing.Lock(); c.Op == memdisk.Remove {
							cut()
						}
						changing.Unlock()
						return nil
					})
				}
				deliverSome := func(m *member) {
					for range 3 {
						e, numbers := m.next()
						h.note(h.delivered, numbers[:1+len(numbers)/2])
						m.lane.Finish(e.Ref, 0, 1+len(numbers)/2, Delivered)
						time.Sleep(time.Second)
					}
				}
				first := join(t, b, memdisk.New())
				watch(first, true)
				for n := 0; n < 30; n += 2 {
					first.write(n, 2, 40_000)
					h.note(h.acknowledged, []int{n, n + 1})
				}
				deliverSome(first)
				require.NoError(t, first.handOver())
				second := join(t, b, memdisk.New())
				watch(second, false)
				deliverSome(second)
				require.NoError(t, second.handOver())
				require.Greater(t, len(kills), 60)

				for step, k := range kills {
					heir := join(t, k.bucket, cmp.Or(k.disk, memdisk.New()))
					require.Subset(t, heir.deliverFor(4*adoptAfter, 0), k.owed, "step %d", step)
					require.Zero(t, heir.stats().Queued, "step %d", step)
					require.Empty(t, k.bucket.Keys(".seg"), "step %d", step)
					heir.kill()
				}
			})
		})
	}
}

func TestASweepMeetsEachKeyOnceThoughItsNodeWouldAdoptIt(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		heir := join(t, b, memdisk.New())
		sweep := heir.Queue("out").Sweep(t.Context(), SweepOptions{Found: func(f Finding) { t.Error(f) }})
		m := join(t, b, memdisk.New())
		m.fillTo(0, 10)
		require.NoError(t, m.handOver())
		time.Sleep(10 * time.Second)
		require.Zero(t, heir.stats().TakenOver)
		events, err := sweep.Count()
		require.NoError(t, err)
		require.EqualValues(t, 10, events)
		sweep.Close()
		require.Equal(t, sequence(0, 10), heir.deliver())
	})
}
