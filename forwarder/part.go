package forwarder

import (
	"iter"
	"slices"
	"time"

	"spillway/internal/broker"
	"spillway/spool"
)

// item says where an encoded event came from.
type item struct {
	delivery *broker.Delivery
	index    int
}

// part is a batch, or what is left of one after splitting.
type part struct {
	Batch
	items []item
	record
}

// record is what has happened to a part, which its pieces inherit.
type record struct {
	// refusedAt is when a batch that held these events was first refused.
	refusedAt time.Time
	// refusals counts those in a row of a lone event by endpoints that take others.
	refusals int
	// halfOf is set if the part is half of a batch that met a 413.
	halfOf *oversized
	wary   bool // an endpoint has failed it
	paid   bool // the rate limit has let its next send pass
}

// run is neighbouring events of one frame.
type run struct {
	*broker.Delivery
	from, to int
}

// cut splits p before its nth event.
func (p part) cut(n int) (head, tail part) {
	size := 0
	for _, eventSize := range p.Sizes[:n] {
		size += int(eventSize)
	}
	return part{Batch{p.Body[:size], p.Sizes[:n]}, p.items[:n], p.record}, part{Batch{p.Body[size:], p.Sizes[n:]}, p.items[n:], p.record}
}

// fit cuts p after as many events as fit size, and at least one.
func (p part) fit(size int) (head, tail part) {
	if len(p.Body) <= size {
		return p, part{}
	}
	n := 1
	for size -= int(p.Sizes[0]); n < len(p.Sizes) && int(p.Sizes[n]) <= size; n++ {
		size -= int(p.Sizes[n])
	}
	p.halfOf = nil
	return p.cut(n)
}

// only moves the wanted events to the front, in place, and returns them.
func (p part) only(wanted func(i int) bool) part {
	kept := part{Batch{p.Body[:0], p.Sizes[:0]}, p.items[:0], p.record}
	for i, encoded := range p.Events() {
		if wanted(i) {
			kept.Body, kept.Sizes, kept.items = append(kept.Body, encoded...), append(kept.Sizes, int32(len(encoded))), append(kept.items, p.items[i])
		}
	}
	return kept
}

func runs(items []item) iter.Seq[run] {
	return func(yield func(run) bool) {
		for rest := items; len(rest) > 0; {
			first, n := rest[0], 1
			for n < len(rest) && rest[n] == (item{first.delivery, first.index + n}) {
				n++
			}
			if !yield(run{first.delivery, first.index, first.index + n}) {
				return
			}
			rest = rest[n:]
		}
	}
}

func finish(items []item, outcome spool.Outcome) {
	for r := range runs(items) {
		r.Finish(r.from, r.to, outcome)
	}
}

func (p part) park() {
	for r := range runs(p.items) {
		r.Park()
	}
}

// release frees the memory of p's frames, and returns how to report on its events
// later, and when each run of them arrived.
func (p part) release() (settle func(delivered bool), arrivals []time.Time) {
	var each []func(bool)
	for r := range runs(p.items) {
		arrivals, each = append(arrivals, r.Oldest), append(each, r.Defer(r.from, r.to))
	}
	return func(delivered bool) {
		for _, settle := range each {
			settle(delivered)
		}
	}, arrivals
}

// lessWithdrawn gives back the events that their queue no longer wants sent.
func (p part) lessWithdrawn() part {
	withdrawn := map[*broker.Delivery]bool{}
	for r := range runs(p.items) {
		if r.Withdrawn() {
			withdrawn[r.Delivery] = true
		}
	}
	if len(withdrawn) == 0 {
		return p
	}
	// A frame may have been withdrawn between two of its runs.
	for r := range runs(p.items) {
		if withdrawn[r.Delivery] {
			r.Defer(r.from, r.to)(false)
		}
	}
	return p.only(func(i int) bool { return !withdrawn[p.items[i].delivery] })
}

// clone returns a copy of p that outlives its worker's buffers.
func (p part) clone() part {
	return part{Batch{slices.Clone(p.Body), slices.Clone(p.Sizes)}, slices.Clone(p.items), p.record}
}
