package otlp

import (
	"encoding/hex"
	"errors"
	"strconv"
	"time"

	"spillway/internal/event"
	"spillway/internal/render"
)

// Faults of a whole request.
var (
	ErrMalformed = errors.New("the protobuf is damaged, or is not an ExportLogsServiceRequest")
	ErrExpanded  = errors.New("the records are too large with a copy of their resource and scope in each")
)

// Faults of one record.
var (
	ErrTooLarge = errors.New("a record is too large")
	ErrTooDeep  = errors.New("a record nests too deep")
)

// Limits are measured on the stored objects.
type Limits struct {
	EventSize, Depth int
	Expanded         int // all of a request's objects together
}

// Record is a log record as it is stored. Object is valid until the next one.
type Record struct {
	Object []byte
	Flags  event.Flags
	Time   time.Time // when it happened, or else when it was observed; zero if neither is known
}

// Rejected is the records of a request that were past a limit.
type Rejected struct {
	Count int
	Cause error // of the first
}

// Decode gives emit each record of an ExportLogsServiceRequest. After an error, none should be kept.
func Decode(request []byte, limits Limits, memory Memory, emit func(*Record) error) (Rejected, error) {
	d := decoder{limits: limits, memory: memory, emit: emit}
	defer func() { memory.Free(d.out) }()
	f := fields{rest: request}
	for d.err == nil && f.next() {
		if f.tag == requestResourceLogs {
			d.resourceLogs(f.bytes)
		}
	}
	d.finished(&f)
	return d.rejected, d.err
}

// decoder writes into out a resource, then a scope, then each record with a copy of the two.
type decoder struct {
	limits Limits
	memory Memory
	emit   func(*Record) error

	json   render.JSON
	out    []byte
	start  int // of the record in out
	record Record
	state
	err error

	expanded int
	rejected Rejected
}

// state is what a record inherits from its scope, and that from its resource.
type state struct {
	size  int
	flags event.Flags
	fault error
}

func (d *decoder) save() state {
	d.size = len(d.out)
	return d.state
}

func (d *decoder) restore(s state) { d.state, d.out = s, d.out[:s.size] }

func (d *decoder) finished(f *fields) {
	if len(f.rest) > 0 && d.err == nil {
		d.err = ErrMalformed
	}
}

// once keeps a message field. Protobuf would merge two, but no encoder writes two.
func (d *decoder) once(kept *[]byte, f *fields) {
	if *kept != nil {
		d.err = ErrMalformed
	}
	*kept = f.bytes
}

// group reads a ResourceLogs or a ScopeLogs, whose members may come before their origin.
func (d *decoder) group(message []byte) (origin, schemaURL []byte, members int) {
	f := fields{rest: message}
	for f.next() {
		switch f.tag {
		case groupOrigin:
			d.once(&origin, &f)
		case groupMember:
			members++
		case groupSchemaURL:
			schemaURL = f.bytes
		}
	}
	d.finished(&f)
	return origin, schemaURL, members
}

func (d *decoder) resourceLogs(message []byte) {
	resource, schemaURL, _ := d.group(message)
	d.restore(state{})
	d.start = 0
	d.resource(resource, schemaURL)
	shared := d.save()
	for f := (fields{rest: message}); d.err == nil && f.next(); {
		if f.tag == groupMember {
			d.restore(shared)
			d.scopeLogs(f.bytes)
		}
	}
}

func (d *decoder) scopeLogs(message []byte) {
	scope, schemaURL, records := d.group(message)
	d.start = 0
	d.scope(scope, schemaURL)
	shared := d.save()
	if d.err == nil && d.fault == nil && d.expanded+records*shared.size > d.limits.Expanded {
		d.err = ErrExpanded
	}
	d.start = shared.size
	for f := (fields{rest: message}); d.err == nil && f.next(); {
		if f.tag == groupMember {
			d.restore(shared)
			d.logRecord(f.bytes)
			d.deliver()
		}
	}
}

func (d *decoder) deliver() {
	if len(d.out)+len("}") > d.limits.EventSize && d.fault == nil {
		d.fault = ErrTooLarge
	}
	switch {
	case d.err != nil:
	case d.room(d.start):
		d.out = append(append(d.out, d.out[:d.start]...), '}')
		d.out[d.start] = '{'
		d.record.Object, d.record.Flags = d.out[d.start:], d.flags
		if d.expanded += len(d.record.Object); d.expanded > d.limits.Expanded {
			d.err = ErrExpanded
		} else {
			d.err = d.emit(&d.record)
		}
	case d.err == nil:
		if d.rejected.Count++; d.rejected.Cause == nil {
			d.rejected.Cause = d.fault
		}
	}
}

// found is the fields of a message, by their numbers.
type found struct {
	bytes  [13][]byte
	number [13]uint64
}

func (m *found) bytesOf(tag uint64) []byte  { return m.bytes[tag>>3] }
func (m *found) numberOf(tag uint64) uint64 { return m.number[tag>>3] }

// find keeps the last value of each field. For the repeated ones, that tells whether there are any.
func (d *decoder) find(m *found, message []byte) {
	f := fields{rest: message}
	for f.next() {
		switch n := f.tag >> 3; {
		case n >= uint64(len(m.bytes)):
		case f.tag == recordBody: // no other message here has a field of that number
			d.once(&m.bytes[n], &f)
		case f.tag&7 == sized:
			m.bytes[n] = f.bytes
		default:
			m.number[n] = f.number
		}
	}
	d.finished(&f)
}

func (d *decoder) logRecord(message []byte) {
	var m found
	d.find(&m, message)
	happened := d.timeMember(`,"time":"`, m.numberOf(recordTime))
	if d.record.Time = d.timeMember(`,"observed_time":"`, m.numberOf(recordObservedTime)); !happened.IsZero() {
		d.record.Time = happened
	}
	d.textMember(`,"severity_text":`, m.bytesOf(recordSeverityText))
	d.numberMember(`,"severity_number":`, int64(int32(m.numberOf(recordSeverityNumber))))
	d.textMember(`,"event_name":`, m.bytesOf(recordEventName))
	if body := m.bytesOf(recordBody); body != nil {
		d.write(`,"body":`)
		d.value(body, 1)
	}
	d.attributes(&m, message, recordAttribute, recordDropped, 1)
	d.idMember(`,"trace_id":"`, m.bytesOf(recordTraceID))
	d.idMember(`,"span_id":"`, m.bytesOf(recordSpanID))
	d.numberMember(`,"trace_flags":`, int64(uint32(m.numberOf(recordFlags))))
}

func (d *decoder) resource(message, schemaURL []byte) {
	var m found
	d.find(&m, message)
	d.write(`,"resource":`)
	first := len(d.out)
	d.attributes(&m, message, resourceAttribute, resourceDropped, 2)
	if m.bytesOf(resourceEntity) != nil {
		d.write(`,"entity_refs":`)
		d.list(message, resourceEntity, '[', 2, (*decoder).entity)
	}
	d.textMember(`,"schema_url":`, schemaURL)
	d.enclose(first, '{')
}

func (d *decoder) entity(message []byte, depth int) {
	var m found
	d.find(&m, message)
	first := len(d.out)
	d.textMember(`,"schema_url":`, m.bytesOf(entitySchemaURL))
	d.textMember(`,"type":`, m.bytesOf(entityType))
	key := func(d *decoder, key []byte, _ int) { d.text(key) }
	d.write(`,"id_keys":`)
	d.list(message, entityIDKey, '[', depth+1, key)
	d.write(`,"description_keys":`)
	d.list(message, entityDescriptionKey, '[', depth+1, key)
	d.enclose(first, '{')
}

func (d *decoder) scope(message, schemaURL []byte) {
	var m found
	d.find(&m, message)
	d.write(`,"scope":`)
	first := len(d.out)
	d.textMember(`,"name":`, m.bytesOf(scopeName))
	d.textMember(`,"version":`, m.bytesOf(scopeVersion))
	d.attributes(&m, message, scopeAttribute, scopeDropped, 2)
	d.textMember(`,"schema_url":`, schemaURL)
	d.enclose(first, '{')
}

func (d *decoder) attributes(m *found, message []byte, attribute, dropped uint64, depth int) {
	if m.bytesOf(attribute) != nil {
		d.write(`,"attributes":`)
		d.list(message, attribute, '{', depth, (*decoder).pair)
	}
	d.numberMember(`,"dropped_attributes_count":`, int64(uint32(m.numberOf(dropped))))
}

// The members leave out a value that protobuf cannot tell from none.

func (d *decoder) textMember(key string, text []byte) {
	if len(text) > 0 {
		d.write(key)
		d.text(text)
	}
}

func (d *decoder) numberMember(key string, n int64) {
	if n != 0 && d.room(0) {
		d.out = strconv.AppendInt(append(d.out, key...), n, 10)
	}
}

func (d *decoder) idMember(key string, id []byte) {
	if len(id) > 0 && d.room(2*len(id)) {
		d.out = append(hex.AppendEncode(append(d.out, key...), id), '"')
	}
}

func (d *decoder) timeMember(key string, nanos uint64) (t time.Time) {
	if nanos != 0 && d.room(0) {
		t = time.Unix(int64(nanos/1e9), int64(nanos%1e9)).UTC()
		d.out = append(t.AppendFormat(append(d.out, key...), time.RFC3339Nano), '"')
	}
	if int64(nanos) < 0 {
		return time.Time{} // later than an event's metadata can say
	}
	return t
}
