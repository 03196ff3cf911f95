package hecdest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"spillway/forwarder"
)

const maxRefusedIndexes = 64

var errOwnIndex = errors.New("HEC code 7: incorrect index; the token may not write to this destination's index, or has no default one")

// refusedIndexes are those that a destination's endpoints have refused lately.
// They are only suspects: an index can be created or allowed at any time.
type refusedIndexes struct {
	mu      sync.Mutex
	members []string // replaced, never changed
}

func (r *refusedIndexes) list() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.members
}

func (r *refusedIndexes) add(index []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.members, string(index)) {
		r.members = slices.Concat(r.members[max(len(r.members)+1-maxRefusedIndexes, 0):], []string{string(index)})
	}
}

func (r *refusedIndexes) forget(index []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.Index(r.members, string(index)); i >= 0 {
		r.members = slices.Concat(r.members[:i], r.members[i+1:])
	}
}

// firstOfEach returns the first event of each index in batch, by its position.
func firstOfEach(batch forwarder.Batch) map[int][]byte {
	firsts, seen := map[int][]byte{}, map[string]bool{}
	for i, envelope := range batch.Events() {
		if index := indexOf(envelope); !seen[string(index)] {
			firsts[i], seen[string(index)] = envelope, true
		}
	}
	return firsts
}

// indexesOf yields the index of each run of events that have the same one.
func indexesOf(batch forwarder.Batch) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var last []byte
		for i, envelope := range batch.Events() {
			if len(last) > 0 && bytes.HasPrefix(envelope[1:], last) {
				continue
			}
			index := indexOf(envelope)
			if (i == 0 || !bytes.Equal(index, last)) && !yield(index) {
				return
			}
			last = index
		}
	}
}

func alone(envelope []byte) forwarder.Batch {
	return forwarder.Batch{Body: envelope, Sizes: []int32{int32(len(envelope))}}
}

// screenIndexes tries the suspect indexes of a mixed batch first. Otherwise, with
// acks, one sender's wrong index would repeat a part of every batch.
func (s *sender) screenIndexes(ctx context.Context, batch forwarder.Batch) error {
	suspects := s.refused.list()
	if len(suspects) == 0 {
		return nil
	}
	firsts := firstOfEach(batch)
	for i, envelope := range firsts {
		if len(firsts) > 1 && slices.Contains(suspects, string(indexOf(envelope))) {
			if outcome := s.tryIndex(ctx, batch, 0, i, envelope); outcome != nil {
				return outcome
			}
		}
	}
	return nil
}

// findIndex follows code 7. Its number is known to count from 1 only for a lone
// event, so it is just a hint: the culprit has to be the first event of its index,
// and has to be refused again by itself.
func (s *sender) findIndex(ctx context.Context, batch forwarder.Batch, number int, why *forwarder.Refusal) error {
	firsts := firstOfEach(batch)
	if len(firsts) == 1 {
		return s.blameIndex(batch, 0, indexOf(batch.Body), why)
	}
	for _, i := range []int{number - 1, number} {
		if envelope := firsts[i]; envelope != nil {
			if outcome := s.tryIndex(ctx, batch, s.kept(ctx, i), i, envelope); outcome != nil {
				return outcome
			}
		}
	}
	return why // which has the batch halved
}

// tryIndex sends the ith event alone. It returns the outcome for the batch, whose
// first events may be delivered already, or nil if it has settled nothing.
func (s *sender) tryIndex(ctx context.Context, batch forwarder.Batch, delivered, i int, envelope []byte) error {
	r, confirmation := s.post(ctx, alone(envelope))
	why, refused := errors.AsType[*forwarder.Refusal](r.err)
	switch {
	case refused && r.code == incorrectIndex:
		return s.blameIndex(batch, delivered, indexOf(envelope), why)
	case refused && delivered == 0:
		return nil
	case r.err != nil && delivered == 0:
		return r.err
	case r.err != nil:
		return verdicts(batch, delivered, forwarder.ErrUntried) // the next send will meet the fault
	}
	s.indexes.Accepted(indexesOf(alone(envelope)))
	if s.refused.forget(indexOf(envelope)); confirmation != nil {
		return nil
	}
	all := verdicts(batch, delivered, forwarder.ErrUntried)
	all[i] = nil
	return all
}

// blameIndex holds the events of a refused index. If they chose it for themselves,
// they may be condemned after a while.
func (s *sender) blameIndex(batch forwarder.Batch, delivered int, index []byte, why *forwarder.Refusal) error {
	s.refused.add(index)
	var verdict error = why
	if len(index) == 0 || string(index) == s.ownIndex {
		verdict = errOwnIndex
	} else if !s.indexes.Condemns(index) {
		name := strings.TrimSuffix(strings.TrimPrefix(string(index), `"index":"`), `",`)
		verdict = fmt.Errorf("HEC code 7: incorrect index %.80q, which events name; allow it, or set index_grace to make them dead letters", name)
	}
	all := verdicts(batch, delivered, forwarder.ErrUntried)
	for i, envelope := range batch.Events() {
		if bytes.Equal(indexOf(envelope), index) {
			all[i] = verdict
		}
	}
	return all
}
