package hecsource

import (
	"time"

	"spillway/gateway/httpin"
	"spillway/internal/event"
	"spillway/internal/frame"
)

// fieldOverhead bounds what frame.AppendMeta adds to the bytes of a Meta's values.
const fieldOverhead = 64

// metadata is an encoded event.Meta whose time can be changed cheaply, since that is
// all in which most neighbours differ.
type metadata struct {
	encoded *httpin.Scratch // room for a time, and then the other fields
}

// timeSize is the length of an encoded time.
var timeSize = len(frame.AppendTime(nil, time.Unix(0, 0)))

func (d metadata) set(m event.Meta) error {
	if err := d.encoded.Renew(len(m.Host) + len(m.Source) + len(m.Sourcetype) + len(m.Index) + len(m.Indexed) + fieldOverhead); err != nil {
		return err
	}
	m.Time, m.IndexOf = time.Time{}, event.Splunk
	d.encoded.Bytes = frame.AppendMeta(d.encoded.Bytes[:timeSize], &m)
	return nil
}

// at is valid until the next call.
func (d metadata) at(t time.Time) []byte {
	if t.IsZero() {
		return d.encoded.Bytes[timeSize:]
	}
	frame.AppendTime(d.encoded.Bytes[:0], t)
	return d.encoded.Bytes
}
