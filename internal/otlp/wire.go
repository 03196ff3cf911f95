package otlp

import "google.golang.org/protobuf/encoding/protowire"

const (
	varint  = uint64(protowire.VarintType)
	fixed64 = uint64(protowire.Fixed64Type)
	sized   = uint64(protowire.BytesType)
	fixed32 = uint64(protowire.Fixed32Type)
)

// The tags of OTLP's fields. Each fits one byte.
const (
	requestResourceLogs = 1<<3 | sized

	// ResourceLogs and ScopeLogs have one shape: an origin, and what came from it.
	groupOrigin    = 1<<3 | sized
	groupMember    = 2<<3 | sized
	groupSchemaURL = 3<<3 | sized

	resourceAttribute = 1<<3 | sized
	resourceDropped   = 2<<3 | varint
	resourceEntity    = 3<<3 | sized

	entitySchemaURL      = 1<<3 | sized
	entityType           = 2<<3 | sized
	entityIDKey          = 3<<3 | sized
	entityDescriptionKey = 4<<3 | sized

	scopeName      = 1<<3 | sized
	scopeVersion   = 2<<3 | sized
	scopeAttribute = 3<<3 | sized
	scopeDropped   = 4<<3 | varint

	recordTime           = 1<<3 | fixed64
	recordSeverityNumber = 2<<3 | varint
	recordSeverityText   = 3<<3 | sized
	recordBody           = 5<<3 | sized
	recordAttribute      = 6<<3 | sized
	recordDropped        = 7<<3 | varint
	recordFlags          = 8<<3 | fixed32
	recordTraceID        = 9<<3 | sized
	recordSpanID         = 10<<3 | sized
	recordObservedTime   = 11<<3 | fixed64
	recordEventName      = 12<<3 | sized

	pairKey   = 1<<3 | sized
	pairValue = 2<<3 | sized
	listItem  = 1<<3 | sized // of an ArrayValue or a KeyValueList

	valueString = 1<<3 | sized
	valueBool   = 2<<3 | varint
	valueInt    = 3<<3 | varint
	valueDouble = 4<<3 | fixed64
	valueArray  = 5<<3 | sized
	valuePairs  = 6<<3 | sized
	valueBytes  = 7<<3 | sized

	responsePartial = 1<<3 | sized
	partialRejected = 1<<3 | varint
	partialMessage  = 2<<3 | sized

	statusCode    = 1<<3 | varint
	statusMessage = 2<<3 | sized
)

// fields walks a message.
type fields struct {
	rest   []byte
	tag    uint64
	bytes  []byte // of a sized field
	number uint64 // of any other
}

// next moves to the next field. It leaves something in rest if that is no field.
func (f *fields) next() bool {
	b := f.rest
	if len(b) < 2 {
		return false
	}
	if end := 2 + int(b[1]); b[0]&0x87 == byte(sized) && b[0] > 7 && b[1] < 0x80 && end <= len(b) {
		f.tag, f.bytes, f.rest = uint64(b[0]), b[2:end], b[end:]
		return true
	}
	return f.nextLong()
}

func (f *fields) nextLong() bool {
	number, kind, n := protowire.ConsumeTag(f.rest)
	if n < 0 {
		return false
	}
	b := f.rest[n:]
	switch kind {
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(b)
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(b)
	case protowire.Fixed64Type:
		f.number, n = protowire.ConsumeFixed64(b)
	case protowire.Fixed32Type:
		var small uint32
		small, n = protowire.ConsumeFixed32(b)
		f.number = uint64(small)
	default:
		return false // groups are not in proto3
	}
	if n < 0 {
		return false
	}
	f.tag, f.rest = protowire.EncodeTag(number, kind), b[n:]
	return true
}

const (
	lengthRoom = 4
	// MaxMessageSize is the largest length that fits lengthRoom.
	MaxMessageSize = 1<<(7*lengthRoom) - 1
)

// begin starts a sized field whose length is not known yet, and returns where its content starts.
func begin(dst []byte, tag uint64) (out []byte, start int) {
	dst = append(dst, byte(tag), 0, 0, 0, 0)
	return dst, len(dst)
}

// end writes the length. Long content is not moved, since deep nesting would move it
// at every level; its length is padded instead, as protobuf allows.
func end(dst []byte, start int) []byte {
	n, head := len(dst)-start, dst[start-lengthRoom:]
	switch {
	case n < 1<<7:
		head[0] = byte(n)
		return append(dst[:start-lengthRoom+1], dst[start:]...)
	case n < 1<<14:
		head[0], head[1] = byte(n)|0x80, byte(n>>7)
		return append(dst[:start-lengthRoom+2], dst[start:]...)
	}
	head[0], head[1], head[2], head[3] = byte(n)|0x80, byte(n>>7)|0x80, byte(n>>14)|0x80, byte(n>>21)
	return dst
}

func appendSized[T string | []byte](dst []byte, tag uint64, content T) []byte {
	return append(appendHead(dst, tag, len(content)), content...)
}

func appendHead(dst []byte, tag uint64, size int) []byte {
	if size < 1<<7 {
		return append(dst, byte(tag), byte(size))
	}
	return protowire.AppendVarint(append(dst, byte(tag)), uint64(size))
}

// appendNumber writes n in the form that tag names.
func appendNumber(dst []byte, tag, n uint64) []byte {
	switch dst = append(dst, byte(tag)); tag & 7 {
	case fixed64:
		return protowire.AppendFixed64(dst, n)
	case fixed32:
		return protowire.AppendFixed32(dst, uint32(n))
	}
	return protowire.AppendVarint(dst, n)
}
