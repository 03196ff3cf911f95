package forwarder

import (
	"errors"
	"slices"
)

// apply finishes the events that were accepted or refused, and sees to the rest.
func (r *round) apply(s *send, verdicts Verdicts) {
	if len(verdicts) != len(s.items) {
		r.failed(s.try, errors.New("its reply does not match the batch"))
		r.retry(s.part)
		return
	}
	var accepted []item
	var refused condemned
	var failure error
	var untried []bool // for each of the rest
	bytes, throttled, answered := 0, false, false
	s.halfOf = nil
	rest := s.only(func(i int) bool {
		switch why, isRefusal := errors.AsType[*Refusal](verdicts[i]); {
		case verdicts[i] == nil:
			accepted, bytes, answered = append(accepted, s.items[i]), bytes+int(s.Sizes[i]), true
			return false
		case isRefusal:
			refused.add(s.items[i], why)
			answered = answered || why.Status != 0
			return false
		case !throttled && !errors.Is(verdicts[i], ErrUntried):
			failure = verdicts[i]
			_, throttled = errors.AsType[*Throttled](failure)
		}
		untried = append(untried, errors.Is(verdicts[i], ErrUntried))
		return true
	})
	inPlace, someUntried := throttled || r.strict, slices.Contains(untried, true)
	switch fruitless := len(rest.items) == len(verdicts); {
	case fruitless && failure == nil:
		r.failed(s.try, errors.New("it tried none of the batch"))
	case failure != nil && inPlace:
		r.failed(s.try, failure)
	case fruitless && (!someUntried || s.try.trial):
		r.balancer.fruitless(s.try, failure, r.origin == fromHeld)
		r.noteOutage()
	case answered:
		r.balancer.accepted(s.try, bytes, false)
	default:
		r.balancer.unused(s.try)
	}
	if r.delivered(accepted); len(accepted) > 0 {
		r.progress()
	}
	r.deadLetter(refused)
	switch {
	case failure == nil:
		r.push(rest)
	case inPlace || s.try.trial:
		r.retry(rest)
	default:
		// The untried must not wait with events that may fail for ever.
		if someUntried {
			r.push(rest.clone().only(func(i int) bool { return untried[i] }))
			rest = rest.only(func(i int) bool { return !untried[i] })
		}
		r.held.add(rest, r.limits)
		r.balancer.hold(s.try.endpoint, failure)
		r.held.wake.Send() // to end the alarm, should they be through already
	}
}
