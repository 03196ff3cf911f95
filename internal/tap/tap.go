// Package tap shows an operator events as they pass, without slowing them.
//
// Whoever passes a point copies events to its taps only while they have room, and
// never waits for one. Room comes back at a fixed pace, so however busy the point
// and however slow the filter, a tap costs about the same little.
package tap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/wait"
)

const (
	// BytesPerSecond is how much of a point's events a tap looks at.
	BytesPerSecond = 500_000
	maxRoom        = 2 * BytesPerSecond
	// maxCopy lets an event of the default limit overdraw the room, and no larger one.
	maxCopy = 5 << 20
	maxTaps = 4
	turn    = 100 * time.Millisecond
)

// Hub knows a node's points. The zero value is ready, and a nil one has none.
type Hub struct {
	mu     sync.Mutex
	points map[string]*Point
	taps   int
}

// Source returns the point at which a source's events are as they were sent.
func (h *Hub) Source(name string) *Point { return h.point("source " + name) }

// Destination returns the point at which events have been through all their steps.
func (h *Hub) Destination(name string) *Point { return h.point("destination " + name) }

func (h *Hub) point(key string) *Point {
	if h == nil {
		return new(Point)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.points == nil {
		h.points = map[string]*Point{}
	}
	if h.points[key] == nil {
		h.points[key] = &Point{hub: h}
	}
	return h.points[key]
}

// Point is a place where events pass.
type Point struct {
	hub  *Hub
	taps atomic.Pointer[[]*tap] // nil if there are none
}

// IsTapped is cheap enough to ask for each event.
func (p *Point) IsTapped() bool { return p.taps.Load() != nil }

// Event offers one event, which has no id yet.
func (p *Point) Event(kind event.Kind, flags event.Flags, data, fields []byte, envelope *event.Envelope) {
	p.offer(len(data)+len(fields)+frame.EnvelopeSize(envelope), func(t *tap) {
		t.loose.Begin(event.ID{}, envelope)
		t.loose.AddWith(kind, flags, data, fields)
		if t.loose.Events() == frame.MaxEvents || len(t.loose.Data) >= frame.TargetSize {
			t.closeLoose()
		}
	})
}

// Bodies offers events that are in frames already.
func (p *Point) Bodies(bodies ...frame.Body) {
	for _, body := range bodies {
		p.offer(body.RawSize, func(t *tap) { t.frames = append(t.frames, body.AppendFrame(nil)) })
	}
}

func (p *Point) offer(size int, copyTo func(*tap)) {
	taps := p.taps.Load()
	if taps == nil {
		return
	}
	for _, t := range *taps {
		if t.room.Load() > 0 && size <= maxCopy && t.room.Add(-int64(size)) > -int64(size) {
			t.mu.Lock()
			copyTo(t)
			t.mu.Unlock()
		} else if !t.skipped.Load() {
			t.skipped.Store(true)
		}
	}
}

type tap struct {
	room    atomic.Int64
	skipped atomic.Bool

	mu     sync.Mutex
	loose  frame.Builder
	frames [][]byte
}

func (t *tap) closeLoose() {
	if t.loose.Events() > 0 {
		t.frames = append(t.frames, t.loose.Body().AppendFrame(nil))
		t.loose.Reset(nil)
	}
}

func (t *tap) take() (frames [][]byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closeLoose()
	frames, t.frames = t.frames, nil
	return frames
}

// Watcher hears of what passes a point.
type Watcher struct {
	// Open is called once nothing can pass unseen.
	Open func()
	// Event may take its time. An error ends the tap.
	Event func(*event.Event) error
	// Sampling is called once, if events come faster than a tap looks.
	Sampling func()
}

// Watch returns when ctx ends, or with the watcher's error.
func (p *Point) Watch(ctx context.Context, w Watcher) error {
	t := new(tap)
	t.room.Store(maxRoom)
	if err := p.attach(t); err != nil {
		return err
	}
	defer p.detach(t)
	w.Open()
	sampling := sync.OnceFunc(w.Sampling)
	var reader frame.Reader
	for wait.For(ctx, turn) {
		for _, copied := range t.take() {
			if err := each(&reader, copied, w.Event); err != nil {
				return err
			}
		}
		if t.skipped.Load() {
			sampling()
		}
		t.room.Add(min(int64(BytesPerSecond*turn.Seconds()), maxRoom-t.room.Load()))
	}
	return ctx.Err()
}

func each(reader *frame.Reader, copied []byte, see func(*event.Event) error) error {
	f, err := frame.Parse(copied)
	if err == nil {
		err = reader.Open(f)
	}
	for err == nil {
		var e *event.Event
		if e, err = reader.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = see(e)
		}
	}
	return err
}

func (p *Point) attach(t *tap) error {
	p.hub.mu.Lock()
	defer p.hub.mu.Unlock()
	if p.hub.taps >= maxTaps {
		return fmt.Errorf("%d taps are open on this node; try again when one has ended", maxTaps)
	}
	p.hub.taps++
	taps := []*tap{t}
	if others := p.taps.Load(); others != nil {
		taps = append(taps, *others...)
	}
	p.taps.Store(&taps)
	return nil
}

func (p *Point) detach(t *tap) {
	p.hub.mu.Lock()
	defer p.hub.mu.Unlock()
	p.hub.taps--
	if taps := slices.DeleteFunc(slices.Clone(*p.taps.Load()), func(other *tap) bool { return other == t }); len(taps) > 0 {
		p.taps.Store(&taps)
	} else {
		p.taps.Store(nil)
	}
}
