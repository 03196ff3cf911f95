package spool

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/frame"
	"spillway/spool/bucket"
	"spillway/spool/bucket/membucket"
	"spillway/spool/disk/memdisk"
)

// oracle knows what senders and the destination have been told.
type oracle struct {
	mu                      sync.Mutex
	sent                    int
	acknowledged, delivered map[int]bool
}

func newOracle() *oracle { return &oracle{acknowledged: map[int]bool{}, delivered: map[int]bool{}} }

func (o *oracle) issue(count int) (first int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sent += count
	return o.sent - count
}

func (o *oracle) note(set map[int]bool, numbers []int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, n := range numbers {
		set[n] = true
	}
}

// owed returns the events that must be somewhere at this instant.
func (o *oracle) owed() []int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.less(slices.Collect(maps.Keys(o.acknowledged)))
}

// less leaves out the delivered. It needs the mutex.
func (o *oracle) less(numbers []int) []int {
	return slices.DeleteFunc(numbers, func(n int) bool { return o.delivered[n] })
}

// actor does to a spool, on simulated time, what the rest of a node would: the gateway,
// the forwarder and an operator. It carries on through every error, as they do.
type actor struct {
	*rig
	*oracle
	random *rand.Rand
	disk   *memdisk.Disk
	client *membucket.Client // nil with no bucket
}

// skewedStore shows a node the times of a store whose clock differs from its own.
type skewedStore struct {
	bucket.Store
	skew time.Duration
}

func (s skewedStore) List(ctx context.Context, prefix, after string, visit func(bucket.Object) bool) error {
	return s.Store.List(ctx, prefix, after, func(o bucket.Object) bool {
		o.Modified = o.Modified.Add(s.skew)
		return visit(o)
	})
}

func settingsIn(mode Mode) Settings {
	settings := options(nil, smallLane, Block).Destinations["out"]
	settings.Queue.Mode = mode
	return settings
}

// boot reports whether the spool has opened.
func (a *actor) boot(t *testing.T, settings Settings, skew time.Duration) bool {
	o := options(a.disk, smallLane, Block)
	if o.Destinations["out"] = settings; a.client != nil {
		o.Bucket = &BucketOptions{Store: skewedStore{a.client, skew}, UploadAfter: uploadAfter, AdoptAfter: adoptAfter}
	}
	s, err := Open(o)
	if err != nil {
		return false
	}
	s.SetAdopting(true)
	a.rig = &rig{Spool: s, t: t, lane: s.Lanes("out").Queue}
	a.reader = a.lane.NewReader()
	return true
}

func (a *actor) shutDown() {
	a.stats()
	a.reader.Close()
	_ = a.Close()
}

func commitSafely(l *Lane, bodies []frame.Body) error {
	room, err := l.Reserve(bodies)
	if err != nil {
		return err
	}
	return room.Commit().WaitSafe(context.Background(), 10*time.Second)
}

func (a *actor) send(maxSize int) {
	count := 1 + a.random.IntN(4)
	first := a.issue(count)
	if commitSafely(a.lane, batch(first, count, 1+a.random.IntN(maxSize))) == nil {
		a.note(a.acknowledged, sequence(first, first+count))
	}
}

// forward takes a frame if one comes soon. It delivers it, or a part, or makes dead letters of it.
func (a *actor) forward() {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	e, err := a.reader.Next(ctx)
	if err != nil {
		return
	}
	done := 0
	switch fate := a.random.IntN(6); {
	case fate > 0:
		done = min(a.random.IntN(4*e.Events), e.Events)
		a.note(a.delivered, a.numbers(e)[:done])
		a.lane.Finish(e.Ref, 0, done, Delivered)
	case commitSafely(a.Lanes("out").Dead, []frame.Body{bodyOf(e.Frame)}) == nil:
		done = e.Events
		a.lane.Finish(e.Ref, 0, done, DeadLettered)
	}
	a.lane.Return(e.Ref, done, e.Events)
}

func bodyOf(f frame.Frame) frame.Body {
	return frame.Body{Summary: f.Summary, Data: f.Bytes[frame.HeaderSize:]}
}

// replay moves the dead letters back, its own and those of nodes that are gone.
func (a *actor) replay() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	w := a.DeadLetters("out").Sweep(ctx, SweepOptions{Takes: true, Found: func(Finding) {}})
	_ = w.Frames(func(f Stored) error {
		room, err := a.lane.ReserveMoved(ctx, []frame.Body{bodyOf(f.Frame)}, PastMaxSize, func() {})
		if err == nil {
			err = room.Commit().WaitSafe(ctx, 10*time.Second)
		}
		if err != nil {
			return err
		}
		if w.Choose(f.AppendRun(nil, 0, f.Left)); w.InBucket() && !w.Secure("out") {
			return errors.New("the copy is not in the bucket yet")
		}
		_, err = w.Remove(Moved)
		return err
	})
	_ = w.Close()
}

// handOver reports whether the node may lose its disk.
func (a *actor) handOver() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	defer a.shutDown()
	return a.HandOver(ctx) == nil
}

// findAll returns every event that the node can deliver in that time, and every dead letter
// that it can then see. Each has been checked against what was sent.
func (a *actor) findAll(within time.Duration) []int {
	found := (&member{rig: a.rig}).deliverFor(within, 0)
	w := a.DeadLetters("out").Sweep(context.Background(), SweepOptions{Found: func(Finding) {}})
	require.NoError(a.t, w.Frames(func(f Stored) error {
		found = append(found, a.numbers(Entry{Frame: f.Frame})...)
		return nil
	}))
	require.NoError(a.t, w.Close())
	return found
}
