package frame

import (
	"encoding/binary"

	"spillway/internal/event"
)

// The numbers of an event's own fields. They are stored: add, never reuse.
const (
	fieldTime      = 1 // Unix nanoseconds, 8 bytes
	firstTextField = 2
)

// textFields is in the order of their numbers.
func textFields(m *event.Meta) [11]*[]byte {
	return [...]*[]byte{&m.Host, &m.Source, &m.Sourcetype, &m.Indexed, &m.Index, &m.DocumentID, &m.Pipeline, &m.Action, &m.Routing, &m.Tag, &m.IndexOf}
}

// AppendMeta appends m in the form of an event's Fields.
func AppendMeta(dst []byte, m *event.Meta) []byte {
	dst = appendTime(dst, fieldTime, m.Time)
	for i, value := range textFields(m) {
		if value != &m.IndexOf || len(m.Index) > 0 {
			dst = appendField(dst, byte(firstTextField+i), *value)
		}
	}
	return dst
}

// ParseMeta overwrites m with what it knows of an event's Fields, to which m then refers.
func ParseMeta(m *event.Meta, fields []byte) {
	*m = event.Meta{}
	for texts := textFields(m); len(fields) > 0; {
		number, n := binary.Uvarint(fields)
		value, rest, ok := cutSized(fields[max(n, 0):])
		switch {
		case n <= 0 || !ok:
			return
		case number == fieldTime:
			m.Time = parseTime(value)
		case number-firstTextField < uint64(len(texts)):
			*texts[number-firstTextField] = value
		}
		fields = rest
	}
}
