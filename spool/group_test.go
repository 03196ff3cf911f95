package spool

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/spool/bucket/membucket"
	"spillway/spool/disk/memdisk"
)

var (
	groupSeeds     = flag.Int("group-seeds", 10, "how many histories of a group to play")
	firstGroupSeed = flag.Int("first-group-seed", 0, "the seed of the first of them")
)

// group is nodes that share a bucket, and the mishaps that befall them.
type group struct {
	t       *testing.T
	random  *rand.Rand
	bucket  *membucket.Bucket
	oracle  *oracle
	mode    Mode
	nodes   [3]*actor // with no rig while it is down
	late    sync.WaitGroup
	history []string
}

func (g *group) settings() Settings {
	s := settingsIn(g.mode)
	s.Queue.Order, s.Queue.MaxSize = []Order{FIFO, Strict, LiveFirst}[g.random.IntN(3)], s.Queue.MaxSize<<g.random.IntN(3)
	return s
}

func (g *group) boot(a *actor) {
	a.client = g.bucket.Client()
	// An hour is far beyond what S3 allows, and makes live nodes look long dead.
	skew := []time.Duration{0, 0, 10 * time.Minute, -10 * time.Minute, time.Hour, -time.Hour}[g.random.IntN(6)]
	require.True(g.t, a.boot(g.t, g.settings(), skew))
}

// kill leaves a node no further effect, but for its requests that are on their way.
func (g *group) kill(a *actor) {
	a.client.Intercept(func(context.Context, membucket.Call, func() error) error { return errS3 })
	left := a.disk.PowerCut(g.random)
	a.shutDown()
	a.rig, a.disk = nil, left
}

// disturb has a part of a node's requests fail before their effect, after it, or long before it.
func (g *group) disturb(a *actor, oneIn int) {
	var mu sync.Mutex
	luck := rand.New(rand.NewPCG(g.random.Uint64(), 0))
	a.client.Intercept(func(_ context.Context, call membucket.Call, do func() error) error {
		mu.Lock()
		spared, fate, delay := luck.IntN(oneIn) > 0, luck.IntN(3), time.Duration(luck.Int64N(int64(2*adoptAfter)))
		mu.Unlock()
		switch {
		case spared:
			return do()
		case fate == 0:
			_ = do()
		case fate == 1 && (call.Op == "put" || call.Op == "delete"):
			g.late.Go(func() { time.Sleep(delay); _ = do() })
		}
		return errS3
	})
}

func repeat(random *rand.Rand, most int, do func()) {
	for range 1 + random.IntN(most) {
		do()
	}
}

func (g *group) step() {
	i := g.random.IntN(len(g.nodes))
	a := g.nodes[i]
	if a.rig == nil {
		g.history = append(g.history, fmt.Sprint(i, ":boot"))
		g.boot(a)
		return
	}
	steps := []struct {
		name   string
		weight int
		do     func()
	}{
		{"send", 8, func() { repeat(g.random, 8, func() { a.send(9000) }) }},
		{"forward", 6, func() { repeat(g.random, 10, a.forward) }},
		{"wait", 4, func() { time.Sleep(time.Duration(g.random.Int64N(int64(2 * uploadAfter)))) }},
		{"long wait", 1, func() { time.Sleep(adoptAfter + 5*time.Second) }},
		{"replay", 2, a.replay},
		{"lost replies", 2, func() { g.disturb(a, 3) }},
		// To the others, a paused node is silent, and then its last requests arrive.
		{"pause", 2, func() { g.disturb(a, 1) }},
		{"heal", 4, func() { a.client.Intercept(nil) }},
		{"power cut", 2, func() { g.kill(a) }},
		{"vanish", 1, func() {
			if g.kill(a); g.mode == Bucket {
				a.disk = memdisk.New()
			}
		}},
		{"scale in", 2, func() {
			if a.handOver() {
				a.disk = memdisk.New()
			}
			a.rig = nil
		}},
		{"reload", 2, func() {
			a.reader.Close()
			a.lane.Rewind()
			if g.random.IntN(2) == 0 {
				require.NoError(g.t, a.Configure(map[string]Settings{"other": g.settings()}))
				time.Sleep(time.Duration(g.random.Int64N(int64(adoptAfter))))
			}
			require.NoError(g.t, a.Configure(map[string]Settings{"out": g.settings()}))
			a.reader = a.lane.NewReader()
		}},
	}
	pick := g.random.IntN(36)
	for _, s := range steps {
		if pick -= s.weight; pick < 0 {
			g.history = append(g.history, fmt.Sprint(i, ":", s.name))
			if s.do(); a.rig != nil {
				a.stats()
			}
			return
		}
	}
}

// end has every disk that is left hand over, and one new node find all.
func (g *group) end() {
	for _, a := range g.nodes {
		if a.rig != nil {
			a.client.Intercept(nil)
		}
	}
	g.late.Wait()
	for _, a := range g.nodes {
		if a.rig == nil {
			g.boot(a)
		}
		spool := a.Spool
		a.handOver()
		require.Zero(g.t, spool.OnlyLocal(), g.history)
	}
	heir := &actor{oracle: g.oracle, disk: memdisk.New(), client: g.bucket.Client()}
	require.True(g.t, heir.boot(g.t, settingsIn(AlwaysOn), 0))
	defer heir.shutDown()
	require.Subset(g.t, heir.findAll(3*adoptAfter), g.oracle.owed(), g.history)
	require.Zero(g.t, heir.stats().Queued, g.history)
}

func TestAGroupLosesNothingWhateverBefallsItsNodes(t *testing.T) {
	for seed := *firstGroupSeed; seed < *firstGroupSeed+*groupSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, func(t *testing.T, b *membucket.Bucket) {
				g := &group{t: t, random: rand.New(rand.NewPCG(uint64(seed), 3)), bucket: b, oracle: newOracle(), mode: []Mode{AlwaysOn, Bucket}[seed%2]}
				b.IgnoresConditions = seed%5 == 0 // leases only limit duplicates
				for i := range g.nodes {
					g.nodes[i] = &actor{oracle: g.oracle, random: g.random, disk: memdisk.New()}
				}
				for range 50 {
					g.step()
				}
				g.end()
			})
		})
	}
}
