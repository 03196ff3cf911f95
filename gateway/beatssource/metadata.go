package beatssource

import (
	"bytes"
	"time"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/jsonscan"
)

// maxValue is longer than any id or pipeline name that Elasticsearch takes.
const maxValue = 1024

// metadata reads the members with which a Beat begins each event.
type metadata struct {
	meta    event.Meta
	encoded []byte
}

// of returns the event's fields, which are valid until the next call.
func (m *metadata) of(object []byte, scanner *jsonscan.Scanner) []byte {
	if !bytes.HasPrefix(object, []byte(`{"@`)) {
		return nil
	}
	var inner []byte
	seen := 0
	_, _ = scanner.Members(object, func(key, value []byte) bool { // an event that is cut still has its start
		switch string(key) {
		case "@timestamp":
			m.meta.Time = parseTime(value)
		case "@metadata":
			inner = value
		}
		seen++
		return seen < 2
	})
	if bytes.Contains(inner, []byte(`"_id"`)) || bytes.Contains(inner, []byte(`"pipeline"`)) {
		_, _ = scanner.Members(inner, func(key, value []byte) bool {
			switch string(key) {
			case "_id":
				m.meta.DocumentID = text(value)
			case "pipeline":
				m.meta.Pipeline = text(value)
			}
			return true
		})
	}
	m.encoded, m.meta = frame.AppendMeta(m.encoded[:0], &m.meta), event.Meta{}
	return m.encoded
}

// parseTime returns zero for what is no time, or none that a frame can hold.
func parseTime(value []byte) (t time.Time) {
	if t.UnmarshalJSON(value) != nil || !time.Unix(0, t.UnixNano()).Equal(t) {
		return time.Time{}
	}
	return t
}

func text(value []byte) []byte {
	if value[0] != '"' || len(value) > maxValue {
		return nil
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	return jsonscan.AppendUnquoted(nil, value)
}
