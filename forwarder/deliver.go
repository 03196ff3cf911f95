package forwarder

import (
	"errors"
	"slices"

	"spillway/spool"
)

// origin is where the parts of a round come from.
type origin int

const (
	fromQueue origin = iota
	fromSuspects
	fromHeld
)

// round works through parts until each event is finished, confirmed later, set
// aside, or the forwarder is stopping. A refused part is halved until the culprits are alone.
type round struct {
	*Forwarder
	origin origin
	todo   []part // the last is next
	// undecided are lone events that were refused, and last is the latest such refusal.
	undecided []part
	last      *refusal
	// progressed is set once an event is accepted.
	progressed bool
	// lent means that a send which outlives the round reads the memory of its parts.
	lent bool
}

func (r *round) push(parts ...part) { r.todo = append(r.todo, parts...) }

func (r *round) run() {
	for len(r.todo) > 0 && r.stopping.Err() == nil {
		if len(r.undecided) >= maxUndecided {
			if !r.strict || r.origin != fromQueue {
				break
			}
			// What has not been refused on its own may not be overtaken.
			r.putOff(nil, true)
		}
		p := r.todo[len(r.todo)-1].lessWithdrawn()
		if r.todo = r.todo[:len(r.todo)-1]; len(p.items) == 0 {
			continue
		}
		if try := r.choose(&p); try != nil {
			r.attempt(p, try)
		} else {
			r.push(p)
		}
	}
	if r.stopping.Err() == nil {
		r.putOff(r.todo, len(r.todo) > 0)
	}
}

func (r *round) attempt(p part, try *attempt) {
	p, tail := p.fit(try.maxSize)
	if p.paid = false; len(tail.items) > 0 {
		r.push(tail)
	}
	switch {
	case r.strict:
		s := r.start(p, try)
		r.outwait(s)
		r.judge(s)
	case try.trial:
		r.leave(r.start(p.clone(), try))
	default:
		if s := r.start(p, try); r.await(s) {
			r.judge(s)
		} else {
			r.lent = true
			r.leave(s)
		}
	}
}

// leave has a round of its own see to s, and lets later frames pass it.
func (r *round) leave(s *send) {
	s.park()
	aside := &round{Forwarder: r.Forwarder, origin: r.origin}
	if r.origin == fromHeld {
		r.held.away.Add(1)
	}
	r.running.Go(func() {
		aside.outwait(s)
		aside.judge(s)
		aside.run()
		if aside.origin == fromHeld {
			aside.held.away.Add(-1)
			aside.held.wake.Send()
		}
	})
}

func (r *round) judge(s *send) {
	if s.err == nil {
		r.accepted(s)
	} else if verdicts, ok := errors.AsType[Verdicts](s.err); ok {
		r.apply(s, verdicts)
	} else if why, ok := errors.AsType[*Refusal](s.err); ok {
		r.refused(s.part, &refusal{why, s.try})
	} else {
		r.failed(s.try, s.err)
		r.retry(s.part)
	}
}

func (f *Forwarder) failed(try *attempt, cause error) {
	if try.endpoint.sending.Err() != nil {
		f.balancer.unused(try)
		return
	}
	f.balancer.failed(try, cause)
	f.noteOutage()
}

func (f *Forwarder) noteOutage() {
	if f.Failing() {
		f.Stalled()
	}
}

// retry sends p again, to another endpoint if there is one.
func (r *round) retry(p part) {
	if p.wary = true; r.origin == fromHeld {
		r.held.add(p, r.limits)
	} else {
		r.push(p)
	}
}

func (r *round) accepted(s *send) {
	r.balancer.accepted(s.try, len(s.Body), s.confirmation != nil)
	if whole := s.halfOf; whole != nil && whole.passed.Add(1) == 2 {
		r.balancer.limit(whole.endpoint, whole.half)
	}
	r.progress()
	switch {
	case s.confirmation == nil:
		r.delivered(s.items)
	case r.strict:
		r.confirmInPlace(s)
	default:
		r.confirmLater(s.part, s.try, s.confirmation)
	}
}

func (f *Forwarder) delivered(items []item) {
	for r := range runs(items) {
		f.balancer.confirmed(r.Oldest)
		r.Finish(r.from, r.to, spool.Delivered)
	}
}

// progress has the undecided tried again, now that there is evidence.
func (r *round) progress() {
	slices.Reverse(r.undecided)
	r.push(r.undecided...)
	r.undecided, r.progressed = r.undecided[:0], true
	r.suspects.retryNow()
}

func (f *Forwarder) confirmLater(p part, try *attempt, confirmation *Confirmation) {
	events := len(p.items)
	settle, arrivals := p.release()
	f.unsettled.add(len(arrivals), events)
	confirmation.Then(func(err error) {
		// The bench comes first, or the events could be back before it.
		if f.balancer.settled(try, err); err != nil {
			f.noteOutage()
		} else {
			for _, arrived := range arrivals {
				f.balancer.confirmed(arrived)
			}
		}
		settle(err == nil)
		f.unsettled.remove(len(arrivals), events)
	})
}

func (r *round) confirmInPlace(s *send) {
	word := make(chan error, 1)
	s.confirmation.Then(func(err error) { word <- err })
	select {
	case <-r.stopping.Done():
		r.confirmLater(s.part, s.try, s.confirmation)
	case err := <-word:
		if r.balancer.settled(s.try, err); err == nil {
			r.delivered(s.items)
			return
		}
		r.noteOutage()
		r.retry(s.part)
	}
}

// deliver runs a round.
func (f *Forwarder) deliver(from origin, parts ...part) *round {
	if f.strict {
		f.onlyTurn.Lock()
		defer f.onlyTurn.Unlock()
	}
	r := &round{Forwarder: f, origin: from, todo: parts}
	if from == fromSuspects {
		r.todo = f.suspects.take()
	}
	r.run()
	return r
}
