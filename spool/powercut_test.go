package spool

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/spool/bucket/membucket"
	"spillway/spool/disk/memdisk"
)

var (
	sweepSeeds  = flag.Int("sweep-seeds", 1, "how many workloads to cut the power of")
	sweepStride = flag.Int("sweep-stride", 13, "with a bucket, cut the power or fail at every this many operations")
)

// A setup is a way to run a node.
type setup struct {
	name      string
	hasBucket bool
	mode      Mode
}

var setups = []setup{{"disk", false, AlwaysOn}, {"bucket", true, AlwaysOn}, {"bucket mode", true, Bucket}}

func (s setup) stride() int {
	if s.hasBucket {
		return *sweepStride
	}
	return 1
}

func forEachWorkload(t *testing.T, test func(t *testing.T, s setup, seed uint64)) {
	for _, s := range setups {
		for seed := range uint64(*sweepSeeds) {
			t.Run(fmt.Sprint(s.name, " seed ", seed), func(t *testing.T) {
				t.Parallel()
				test(t, s, seed)
			})
		}
	}
}

func (s setup) actor(b *membucket.Bucket, disk *memdisk.Disk, o *oracle, seed uint64) *actor {
	a := &actor{oracle: o, random: rand.New(rand.NewPCG(seed, 2)), disk: disk}
	if s.hasBucket {
		a.client = b.Client()
	}
	return a
}

// work appends, rolls segments, finishes events out of order and in part, checkpoints, frees,
// dead-letters, replays, uploads, hands over, restarts and adopts.
func (s setup) work(t *testing.T, a *actor) {
	for range 2 {
		if !a.boot(t, settingsIn(s.mode), 0) {
			continue
		}
		for turn := range 16 {
			if a.send(15_000); a.random.IntN(4) > 0 {
				a.forward()
			}
			if turn%8 == 5 {
				time.Sleep(uploadAfter + time.Second)
				a.replay()
			}
		}
		if s.hasBucket {
			a.handOver()
		} else {
			a.shutDown()
		}
	}
}

// crash is what a power cut has left.
type crash struct {
	disk   *memdisk.Disk
	bucket *membucket.Bucket
	owed   []int
}

// cut looks in the order in which events travel, so that one on its way is not missed.
func (a *actor) cut(b *membucket.Bucket, luck *rand.Rand) crash {
	c := crash{owed: a.owed()}
	c.disk, c.bucket = a.disk.PowerCut(luck), b.Clone()
	a.mu.Lock()
	defer a.mu.Unlock()
	c.owed = a.less(c.owed)
	return c
}

// beforeEachChange calls f before whatever changes the disk or the bucket, one call at a time.
func (a *actor) beforeEachChange(f func()) {
	var mu sync.Mutex
	before := func(changes bool) {
		if mu.Lock(); changes {
			f()
		}
		mu.Unlock()
	}
	a.disk.Intercept(func(c memdisk.Call) error { before(isWrite(c)); return nil })
	if a.client != nil {
		a.client.Intercept(func(_ context.Context, c membucket.Call, do func() error) error {
			before(c.Op == "put" || c.Op == "delete")
			return do()
		})
	}
}

func isWrite(c memdisk.Call) bool { return c.Op != memdisk.Read && c.Op != memdisk.Open }

// survive starts a node on what is left, and checks that it has all that is owed and nothing
// that was never sent. With luck, it returns a second crash, from the first steps of that start.
func (s setup) survive(t *testing.T, c crash, sent int, luck *rand.Rand) (second *crash) {
	o := newOracle()
	o.note(o.acknowledged, c.owed)
	a := s.actor(c.bucket, c.disk, o, 0)
	if luck != nil {
		step := luck.IntN(40)
		a.beforeEachChange(func() {
			if step--; step == 0 {
				second = new(a.cut(c.bucket, luck))
			}
		})
	}
	require.True(t, a.boot(t, settingsIn(s.mode), 0))
	defer a.shutDown()
	time.Sleep(time.Second)
	a.beforeEachChange(func() {})
	patience := time.Second
	if s.hasBucket {
		patience = adoptAfter + 10*time.Second
	}
	found := a.findAll(patience)
	require.Subset(t, found, c.owed)
	require.Less(t, slices.Max(append(found, -1)), sent)
	return second
}

func TestAPowerCutAtAnyStepLosesNothingAcknowledged(t *testing.T) {
	forEachWorkload(t, func(t *testing.T, s setup, seed uint64) {
		simulate(t, func(t *testing.T, b *membucket.Bucket) {
			a, luck := s.actor(b, memdisk.New(), newOracle(), seed), rand.New(rand.NewPCG(seed, 1))
			var crashes []crash
			steps := int(seed)
			a.beforeEachChange(func() {
				if steps++; steps%s.stride() == 0 {
					crashes = append(crashes, a.cut(b, nil), a.cut(b, luck))
				}
			})
			s.work(t, a)
			require.Greater(t, steps, 200)
			for _, c := range append(crashes, a.cut(b, nil)) {
				if s.mode == Bucket {
					s.survive(t, crash{memdisk.New(), c.bucket.Clone(), c.owed}, a.sent, nil)
				}
				if second := s.survive(t, c, a.sent, luck); second != nil {
					s.survive(t, *second, a.sent, nil)
				}
			}
			t.Log(len(crashes), "power cuts in", steps, "steps")
		})
	})
}

// A failed write keeps half of its bytes, and a failed sync loses what it was to keep, whatever later ones say.
func TestAFailureAtAnyStepIsNeverAcknowledged(t *testing.T) {
	forEachWorkload(t, func(t *testing.T, s setup, seed uint64) {
		for failing, reached := 1+int(seed)%s.stride(), true; reached; failing += s.stride() {
			for _, lasts := range []int{1, 25} {
				simulate(t, func(t *testing.T, b *membucket.Bucket) {
					a := s.actor(b, memdisk.New(), newOracle(), seed)
					var steps atomic.Int64
					a.disk.Intercept(func(c memdisk.Call) error {
						if !isWrite(c) {
							return nil
						}
						if step := int(steps.Add(1)); step >= failing && step < failing+lasts {
							return []error{syscall.EIO, syscall.ENOSPC}[failing%2]
						}
						return nil
					})
					s.work(t, a)
					reached = int(steps.Load()) >= failing
					defer func() {
						if t.Failed() {
							t.Log(lasts, "failed from step", failing)
						}
					}()
					s.survive(t, a.cut(b, nil), a.sent, nil)
				})
			}
		}
	})
}
