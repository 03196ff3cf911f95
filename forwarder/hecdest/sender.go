package hecdest

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"spillway/forwarder"
	"spillway/forwarder/named"
)

// surelyFits is the size of an event that no collector is expected to find too large.
const surelyFits = 16 << 10

// sender works out what Splunk made of each event of a batch.
type sender struct {
	*collector
	refused  *refusedIndexes
	indexes  *named.Record
	ownIndex string       // the index setting, as indexOf returns it
	largest  atomic.Int32 // event that was accepted
}

// Send implements forwarder.Sender.
func (s *sender) Send(ctx context.Context, batch forwarder.Batch) (*forwarder.Confirmation, error) {
	if err := s.screenIndexes(ctx, batch); err != nil {
		return nil, err
	}
	head := s.beforeOutsized(ctx, batch)
	r, confirmation := s.post(ctx, head)
	refusal, refused := errors.AsType[*forwarder.Refusal](r.err)
	switch {
	case r.err == nil:
		s.largest.Store(max(s.largest.Load(), slices.Max(head.Sizes)))
		s.refused.forget(indexOf(head.Body))
		s.indexes.Accepted(indexesOf(head))
		if len(head.Sizes) == len(batch.Sizes) {
			return confirmation, nil
		} else if confirmation != nil { // the token has just been given acks
			return s.Send(ctx, batch)
		}
		return nil, verdicts(batch, len(head.Sizes), forwarder.ErrUntried)
	case refused && r.code == incorrectIndex:
		return nil, s.findIndex(ctx, batch, int(r.number), refusal)
	case refused && r.class == badEvent && r.number >= 0 && r.number < int64(len(head.Sizes)):
		all := verdicts(batch, s.kept(ctx, int(r.number)), forwarder.ErrUntried)
		all[r.number] = refusal
		return nil, all
	}
	return nil, r.err
}

// kept returns how many of the n events before a bad one are delivered. A refused
// request has no ack id, so with acks nothing would ever confirm them.
func (s *sender) kept(ctx context.Context, n int) int {
	if n == 0 || s.confirms(ctx) {
		return 0
	}
	return n
}

// beforeOutsized cuts batch so that only its first event can be too large. The
// refusal of such an event need not say which it was, and so how many were kept.
func (s *sender) beforeOutsized(ctx context.Context, batch forwarder.Batch) forwarder.Batch {
	limit, size := max(s.largest.Load(), surelyFits, batch.Sizes[0]), 0
	for i, eventSize := range batch.Sizes {
		if eventSize > limit {
			if s.confirms(ctx) {
				break
			}
			return forwarder.Batch{Body: batch.Body[:size], Sizes: batch.Sizes[:i]}
		}
		size += int(eventSize)
	}
	return batch
}

// verdicts has the first events of batch delivered, and gives the others one verdict.
func verdicts(batch forwarder.Batch, delivered int, others error) forwarder.Verdicts {
	all := make(forwarder.Verdicts, len(batch.Sizes))
	for i := delivered; i < len(all); i++ {
		all[i] = others
	}
	return all
}
