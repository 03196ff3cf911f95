package frame

import (
	"encoding/binary"

	"spillway/internal/event"
)

// Run is an encoded envelope, for a writer that begins many runs with the same one.
type Run struct{ record []byte }

// Set encodes env.
func (r *Run) Set(env *event.Envelope) {
	b := Builder{Data: r.record[:0]}
	b.Begin(event.ID{}, env)
	r.record = b.Data
}

// Resume is Begin for a frame that has events already.
func (b *Builder) Resume(first event.ID, run *Run) {
	start := len(b.Data)
	b.Data = append(b.Data, run.record...)
	copy(b.Data[start+1:], first[:])
}

// Rebase gives the events of an uncompressed body, which were numbered from one id, the
// same places after another.
func (b Body) Rebase(from, to event.ID) {
	for rest := b.Data; len(rest) > 0; {
		tag, n := binary.Uvarint(rest)
		if rest = rest[n:]; tag == envelopeTag {
			id := to.Add(int(binary.BigEndian.Uint64(rest[8:]) - binary.BigEndian.Uint64(from[8:])))
			rest = rest[copy(rest, id[:]):]
		}
		if _, rest, _ = cutSized(rest); tag&hasFields != 0 {
			_, rest, _ = cutSized(rest)
		}
	}
}
