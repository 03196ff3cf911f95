package gateway

import (
	"runtime"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/routing"
)

// What an event needs while it is edited is known only afterwards, and is charged to
// the hold then. So that this overdraft has a bound, events above largeEvent take turns.
const largeEvent = 64 << 10

func newTurns() chan struct{} { return make(chan struct{}, runtime.GOMAXPROCS(0)) }

// routed is the part of a batch whose events do not all go everywhere as they are.
type routed struct {
	batch   *Batch
	router  *routing.Router
	current event.Event
	run     frame.Run // of the batch's envelope
	hasTurn bool
	size    int // of the events that were added, or of the largest stream if that is more
	added   int
	charged int // for the router
}

func (r *routed) add(kind event.Kind, flags event.Flags, data, fields []byte) error {
	b, e := r.batch, &r.current
	e.ID, e.Kind, e.Flags, e.Data, e.Fields = b.firstID.Add(b.events), kind, flags, data, fields
	r.added += len(data) + len(fields) + minRecordOverhead
	r.size = max(r.size, r.added)
	if len(data) > largeEvent {
		b.intake.gateway.turns <- struct{}{}
		r.hasTurn = true
	}
	err := r.router.Route(e, r)
	r.endTurn()
	if more := r.router.Footprint() - r.charged; more > 0 && err == nil {
		if err = b.hold.Take(more); err == nil {
			r.charged += more
		}
	}
	return err
}

// minRecordOverhead makes empty events count toward a batch's size.
const minRecordOverhead = 2

// endTurn comes before any wait for memory, which whoever waits for a turn may hold.
func (r *routed) endTurn() {
	if r.hasTurn {
		<-r.batch.intake.gateway.turns
		r.hasTurn = false
	}
}

// Take implements routing.Sink.
func (r *routed) Take(outlet int, e *event.Event) error {
	b := r.batch
	s, usual := &b.streams[outlet], e.Envelope == &b.envelope
	if !usual && e.Refusal.Reason != "" {
		s = b.lettersOf(outlet)
	}
	if size := len(e.Data) + len(e.Fields) + frame.EventOverhead + frame.EnvelopeSize(e.Envelope); !s.hasRoom(size) {
		r.endTurn()
		if err := s.makeRoom(size); err != nil {
			return err
		}
	}
	switch {
	case !usual || s.open.Events() == 0:
		s.open.Begin(e.ID, e.Envelope)
	case s.next != b.events:
		s.open.Resume(e.ID, &r.run)
	}
	s.open.AddWith(e.Kind, e.Flags, e.Data, e.Fields)
	if s.events, s.next = s.events+1, b.events+1; !usual {
		s.next = noRun
	}
	r.size = max(r.size, s.size())
	return nil
}

func (r *routed) release() {
	r.router.Release()
	r.batch.hold.Give(r.charged)
}
