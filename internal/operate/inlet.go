package operate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"spillway/internal/control"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/routing"
	"spillway/internal/wait"
	"spillway/spool"
)

// maxInletSize is what one sync carries, unless the queue is small.
const maxInletSize = 4 << 20

// Inlet gathers events from elsewhere for a destination. They go through its steps,
// get new frames, keep their ids and count as taken over. It serves one goroutine.
type Inlet struct {
	destination string
	fill        spool.Fill

	// The steps are looked up again after each Flush, so that a long move follows a reload.
	table    func() *routing.Table
	options  routing.EntranceOptions
	current  *routing.Table
	entrance *routing.Entrance // nil without steps
	reader   frame.Reader

	queue, letters gathering
	filtered       int64 // since the last Flush
	outcome        Outcome
	entered        int64
}

// Outcome is what steps have done with events, other than to queue them.
type Outcome struct {
	Filtered     int64 `json:"filtered,omitempty"`
	DeadLettered int64 `json:"dead_lettered,omitempty"`
}

// Inlet opens a destination of the config.
func (o *Operator) Inlet(destination string, fill spool.Fill, report control.Reporter) (*Inlet, error) {
	return o.inlet(destination, fill, routing.EntranceOptions{}, report)
}

func (o *Operator) inlet(destination string, fill spool.Fill, options routing.EntranceOptions, report control.Reporter) (*Inlet, error) {
	d, err := o.configured(destination)
	if err != nil {
		return nil, err
	}
	in := &Inlet{destination: destination, fill: fill, table: o.Table, options: options}
	gather := func(lane *spool.Lane, what string) gathering {
		name := what + " of " + destination
		return gathering{lane: lane, name: name, waiting: sync.OnceFunc(func() { report.Note("waiting for room in " + name) })}
	}
	in.queue, in.letters = gather(d.Lanes.Queue, "the queue"), gather(d.Lanes.Dead, "the dead letters")
	if in.followConfig(); in.table != nil && in.current == nil {
		// A reload starts a new destination before its steps are in force.
		return nil, fmt.Errorf("a reload is adding or removing the destination %s; try again", destination)
	}
	return in, nil
}

// followConfig keeps the steps of a destination that has left the config.
func (in *Inlet) followConfig() {
	if in.table == nil {
		return
	}
	if table := in.table(); table != in.current && table.Has(in.destination) {
		in.current, in.entrance = table, table.Entrance(in.destination, in.options)
	}
}

// Add copies e. Nothing is kept before Flush, which is due when Full says so.
func (in *Inlet) Add(e *event.Event) {
	if in.entrance != nil {
		e = in.entrance.Pass(e)
	}
	switch {
	case e == nil:
		in.filtered++
	case e.Refusal.Reason != "":
		in.letters.add(e)
	default:
		in.queue.add(e)
	}
}

// AddFrame is Add for all events of f, which it inflates only for steps.
func (in *Inlet) AddFrame(f frame.Frame) error {
	if in.entrance == nil {
		in.queue.closeFrame()
		in.queue.keep(frame.Body{Summary: f.Summary, Data: f.Bytes[frame.HeaderSize:]})
		return nil
	}
	for err := in.reader.Open(f); ; {
		var e *event.Event
		if err == nil {
			e, err = in.reader.Next()
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		in.Add(e)
	}
}

// enterAll is AddFrame and Flush for any number of frames.
func (in *Inlet) enterAll(ctx context.Context, frames []frame.Frame) error {
	for _, f := range frames {
		err := in.AddFrame(f)
		if err == nil && in.Full() {
			err = in.Flush(ctx)
		}
		if err != nil {
			return err
		}
	}
	return in.Flush(ctx)
}

// Full reports whether enough has been added for one Flush.
func (in *Inlet) Full() bool {
	const maxFiltered = 100_000 // so that progress is told, and an interrupt heard
	return in.queue.full() || in.letters.full() || in.filtered >= maxFiltered
}

// Entered is the number of events that Flush has made durable in the queue.
func (in *Inlet) Entered() int64 { return in.entered }

// Outcome is what has become of the other events that Flush has dealt with.
func (in *Inlet) Outcome() Outcome { return in.outcome }

// Flush is the one way by which events enter a destination from elsewhere. It returns
// nil once all that was added is durable, and as safe as the queue's mode asks.
// Either way the inlet is then empty.
func (in *Inlet) Flush(ctx context.Context) error {
	queued, letters, filtered := in.queue.take(), in.letters.take(), in.filtered
	in.filtered = 0
	if err := in.write(ctx, &in.queue, queued, &in.entered); err != nil {
		return fmt.Errorf("%s: %w", in.queue.name, err)
	}
	if err := in.write(ctx, &in.letters, letters, &in.outcome.DeadLettered); err != nil {
		return fmt.Errorf("%s: %w", in.letters.name, err)
	}
	if in.outcome.Filtered += filtered; in.entrance != nil {
		in.entrance.Record()
	}
	in.followConfig()
	return nil
}

func (in *Inlet) write(ctx context.Context, to *gathering, bodies []frame.Body, durable *int64) error {
	if len(bodies) == 0 {
		return nil
	}
	room, err := to.lane.ReserveMoved(ctx, bodies, in.fill, to.waiting)
	if err != nil {
		return err
	}
	commit := room.Commit()
	if err := commit.Wait(); err != nil {
		return err
	}
	for _, body := range bodies {
		*durable += int64(body.Events)
	}
	if to == &in.letters {
		in.queue.lane.Bypass(room)
	}
	settling, cancel := wait.Grace(ctx, spool.Grace)
	defer cancel()
	return commit.WaitSafe(settling, math.MaxInt64)
}

// gathering is the frames that one lane gets at the next Flush.
type gathering struct {
	lane    *spool.Lane
	name    string
	waiting func()

	open    frame.Builder
	scratch []byte
	bodies  []frame.Body
	size    int64
}

func (g *gathering) add(e *event.Event) {
	if !g.open.Fits(len(e.Data)+len(e.Fields)+frame.EnvelopeSize(e.Envelope), 1) {
		g.closeFrame()
	}
	g.open.Copy(e)
}

func (g *gathering) closeFrame() {
	if g.open.Events() == 0 {
		return
	}
	if g.scratch == nil {
		g.scratch = make([]byte, frame.ScratchSize(frame.TargetSize))
	}
	g.keep(g.open.Body().Compress(g.lane.Codec(), g.scratch))
	g.open.Reset(g.open.Data)
}

func (g *gathering) keep(body frame.Body) {
	body.Data = bytes.Clone(body.Data)
	g.bodies, g.size = append(g.bodies, body), g.size+int64(body.FrameSize())
}

func (g *gathering) full() bool { return g.size >= min(maxInletSize, g.lane.MaxSize()/8) }

func (g *gathering) take() (bodies []frame.Body) {
	g.closeFrame()
	bodies, g.bodies, g.size = g.bodies, nil, 0
	return bodies
}
