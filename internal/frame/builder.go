package frame

import (
	"encoding/binary"

	"spillway/internal/event"
)

const (
	envelopeTag = 0
	kindShift   = 4
	hasFields   = 1 << 3
	flagsMask   = hasFields - 1

	// EventOverhead bounds what a record adds to the bytes of an event and its fields.
	EventOverhead = 12
)

// EnvelopeSize bounds the length of env's record.
func EnvelopeSize(env *event.Envelope) int {
	const fixedFields = 88
	return fixedFields + len(env.Source) + len(env.Zone) + len(env.Refusal.Reason) + len(env.Refusal.Detail) + len(env.Unknown)
}

// Builder collects events into an uncompressed body. The zero value is ready.
type Builder struct {
	// Data is the body so far. A caller that manages memory may replace it
	// with a copy that has more capacity.
	Data []byte

	summary Summary
}

// Events is the number of events added.
func (b *Builder) Events() int { return b.summary.Events }

// Fits reports whether size more bytes holding that many events belong in this
// frame rather than the next. Anything fits an empty one.
func (b *Builder) Fits(size, events int) bool {
	return b.summary.Events == 0 || len(b.Data)+size <= TargetSize && b.summary.Events+events <= MaxEvents
}

// Begin starts a run of events that share env and are numbered from first.
func (b *Builder) Begin(first event.ID, env *event.Envelope) {
	if len(b.Data) == 0 {
		b.summary.Oldest = env.Received
	}
	var fields [128]byte
	b.Data = append(append(b.Data, envelopeTag), first[:]...)
	b.Data = appendSized(b.Data, appendEnvelope(fields[:0], env))
}

// Add appends an event to the run that was begun last.
func (b *Builder) Add(kind event.Kind, flags event.Flags, data []byte) {
	b.Data = binary.AppendUvarint(b.Data, uint64(kind)<<kindShift|uint64(flags))
	b.Data = appendSized(b.Data, data)
	b.summary.Events++
}

// AddWith is Add for an event that may have fields of its own, from AppendMeta.
func (b *Builder) AddWith(kind event.Kind, flags event.Flags, data, fields []byte) {
	if len(fields) == 0 {
		b.Add(kind, flags, data)
		return
	}
	b.Add(kind, flags|hasFields, data)
	b.Data = appendSized(b.Data, fields)
}

// Copy appends e with its own id, envelope and fields, as a run of one.
func (b *Builder) Copy(e *event.Event) {
	b.Begin(e.ID, e.Envelope)
	b.AddWith(e.Kind, e.Flags, e.Data, e.Fields)
}

// Join appends the events of an uncompressed body.
func (b *Builder) Join(other Body) {
	if len(b.Data) == 0 {
		b.summary.Oldest = other.Oldest
	}
	b.Data = append(b.Data, other.Data...)
	b.summary.Events += other.Events
}

// Body returns what was added. It shares Data.
func (b *Builder) Body() Body {
	summary := b.summary
	summary.RawSize = len(b.Data)
	return Body{Summary: summary, Data: b.Data}
}

// Reset empties the builder, which goes on to write into buf.
func (b *Builder) Reset(buf []byte) { *b = Builder{Data: buf[:0]} }
