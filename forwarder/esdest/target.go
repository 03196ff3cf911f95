package esdest

import (
	"bytes"
	"errors"
	"iter"
	"time"

	"spillway/forwarder"
)

// part is what a fault of the setup is about.
type part int

const (
	ofCluster part = iota
	ofIndex
	ofPipeline
)

// targetFault is a failure that is the sender's own if it named the index or the pipeline.
type targetFault struct {
	error
	of      part
	refusal *forwarder.Refusal
}

func (r *result) refusedTarget(of part, advice string) error {
	if of == ofCluster {
		return r.failure(advice)
	}
	return &targetFault{r.failure(advice), of, r.refusal()}
}

// target is where an action line of ours has its index and its pipeline, which follows it.
type target struct{ start, indexEnd, end int }

func targetOf(sent []byte) (t target) {
	const index, pipeline = `"_index":"`, `,"pipeline":"`
	t.start = bytes.Index(sent, []byte(index)) + len(index) // an id's quotes are escaped
	t.indexEnd = stringEnd(sent, t.start)
	if t.end = t.indexEnd + 1; bytes.HasPrefix(sent[t.end:], []byte(pipeline)) {
		t.end = stringEnd(sent, t.end+len(pipeline)) + 1
	}
	return t
}

func stringEnd(b []byte, i int) int {
	for ; b[i] != '"'; i++ {
		if b[i] == '\\' {
			i++
		}
	}
	return i
}

// weigh notes the targets that were accepted, and condemns the events that have been
// held long enough for one that they named.
func (s *sender) weigh(batch forwarder.Batch, outcome error) error {
	verdicts, partial := errors.AsType[forwarder.Verdicts](outcome)
	if outcome != nil && !partial {
		return outcome
	}
	if s.targets.Accepted(acceptedTargets(batch, verdicts)); !partial {
		return nil
	}
	own := s.settings.Index.at(time.Now())
	for i, sent := range batch.Events() {
		if fault, ok := errors.AsType[*targetFault](verdicts[i]); ok {
			t := targetOf(sent)
			isNamed := fault.of == ofPipeline && t.end > t.indexEnd+1 || fault.of == ofIndex && !sameButForDigits(sent[t.start:t.indexEnd], own)
			if isNamed && s.targets.Condemns(sent[t.start:t.end]) {
				verdicts[i] = fault.refusal
			}
		}
	}
	return verdicts
}

func acceptedTargets(batch forwarder.Batch, verdicts forwarder.Verdicts) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var lastLine []byte // as far as it takes to see that no pipeline follows
		for i, sent := range batch.Events() {
			if verdicts != nil && verdicts[i] != nil || lastLine != nil && bytes.HasPrefix(sent, lastLine) {
				continue
			}
			t := targetOf(sent)
			if lastLine = sent[:t.end+len(`,"p`)]; !yield(sent[t.start:t.end]) {
				return
			}
		}
	}
}

// sameButForDigits knows the destination's own index, of whatever date.
func sameButForDigits(index []byte, own string) bool {
	if len(index) != len(own) {
		return false
	}
	for i, c := range index {
		if c != own[i] && (c-'0' > 9 || own[i]-'0' > 9) {
			return false
		}
	}
	return true
}
