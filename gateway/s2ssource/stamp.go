package s2ssource

import (
	"math"
	"time"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/syslog"
)

// lookahead is how far into an event an indexer looks for its time.
const lookahead = 128

// stamper gives an event the time in its text, in place of its chunk's.
type stamper struct {
	finder  syslog.TimeFinder
	zone    string
	encoded []byte
}

// stamp returns metadata that is valid until the next call.
func (s *stamper) stamp(text, encoded []byte) []byte {
	var m event.Meta
	frame.ParseMeta(&m, encoded)
	read := m.Time
	if read.IsZero() {
		read = time.Now()
	}
	m.Time = s.finder.Find(text, lookahead, &event.Envelope{Received: read, Zone: s.zone})
	if seconds := m.Time.Unix(); seconds <= 0 || seconds >= math.MaxInt64/int64(time.Second) {
		return encoded
	}
	s.encoded = frame.AppendMeta(s.encoded[:0], &m)
	return s.encoded
}
