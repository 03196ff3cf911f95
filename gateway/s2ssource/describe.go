package s2ssource

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/jsonscan"
	"spillway/internal/render"
)

const (
	// maxChunkMeta is small since every line of a chunk gets a copy.
	maxChunkMeta = 8 << 10
	maxEscape    = len(`\u0000`)
	// A description with more than this is charged to the budget, and is not used again.
	usualDescription = 16 << 10
	entryOverhead    = 24
)

var errOmitted = errors.New("an event has more indexed fields than can be kept; those left out are still in its text")

// description gathers what a forwarder says about one piece of text.
type description struct {
	meta           event.Meta
	seconds, nanos uint64

	// The indexed fields, each as a JSON member.
	members []byte
	entries []entry
	limit   int
	omitted bool

	indexed, encoded, scratch, quoted []byte
	json                              render.JSON
	scanner                           jsonscan.Scanner

	hold    *gateway.Hold
	charged int
}

type entry struct{ start, value, end int }

// descriptions are lent, so that a quiet connection keeps none.
var descriptions = sync.Pool{New: func() any { return new(description) }}

func (c *session) describe(channel *channel) *description {
	d := descriptions.Get().(*description)
	d.limit, d.hold = c.maxMeta, c.conn.Hold
	if channel != nil {
		d.meta.Source, d.meta.Host, d.meta.Sourcetype = bare(channel.source, "source::"), bare(channel.host, "host::"), bare(channel.sourcetype, "sourcetype::")
	}
	return d
}

func (d *description) release() {
	if d.charged > 0 {
		d.hold.Give(d.charged)
	} else if cap(d.scratch)+cap(d.members) < 2*usualDescription {
		d.meta, d.seconds, d.nanos, d.members, d.entries, d.omitted, d.hold = event.Meta{}, 0, 0, d.members[:0], d.entries[:0], false, nil
		descriptions.Put(d)
	}
}

func bare(value []byte, prefix string) []byte { return bytes.TrimPrefix(value, []byte(prefix)) }

// isChatter reports a forwarder's heartbeat, or its account of itself.
func (d *description) isChatter() bool {
	return string(d.meta.Sourcetype) == "fwd-hb" || string(d.meta.Sourcetype) == "fwdinfo"
}

// setKey ignores the keys that are the forwarder's own bookkeeping.
func (d *description) setKey(key, value []byte) {
	switch string(key) {
	case "MetaData:Host":
		d.meta.Host = bare(value, "host::")
	case "MetaData:Source":
		d.meta.Source = bare(value, "source::")
	case "MetaData:Sourcetype":
		d.meta.Sourcetype = bare(value, "sourcetype::")
	case "_MetaData:Index":
		d.meta.Index = value
	case "_meta":
		d.addMeta(value)
	}
}

// addMeta reads name::value pairs between spaces. As in inputs.conf, quotes and backslashes protect a space.
func (d *description) addMeta(list []byte) {
	word, quoted := d.scratch[:0], false
	for i := 0; i <= len(list); i++ {
		switch {
		case i == len(list) || list[i] == ' ' && !quoted:
			if name, value, ok := bytes.Cut(word, []byte("::")); string(name) == "_subsecond" {
				d.setFraction(bare(value, "."))
			} else if ok && !bytes.HasPrefix(name, []byte("date_")) {
				d.addText(name, value)
			}
			word = word[:0]
		case list[i] == '"':
			quoted = !quoted
		case list[i] == '\\' && i+1 < len(list) && bytes.IndexByte([]byte(`"\ `), list[i+1]) >= 0:
			i++
			fallthrough
		default:
			word = append(word, list[i])
		}
	}
	d.scratch = word
}

func (d *description) setFraction(digits []byte) {
	scale := uint64(time.Second)
	for i, digit := range digits {
		if digit-'0' > 9 {
			return
		} else if i == 0 {
			d.nanos = 0
		}
		scale /= 10
		d.nanos += uint64(digit-'0') * scale
	}
}

// unquote returns what is not a JSON string as it is.
func (d *description) unquote(quoted []byte) []byte {
	d.quoted = quoted
	if n, _, err := d.scanner.Value(quoted, 0); err != nil || n != len(quoted) {
		return quoted[1 : len(quoted)-1]
	}
	d.scratch = jsonscan.AppendUnquoted(d.scratch[:0], quoted)
	return d.scratch
}

func (d *description) size() int { return len(d.members) + len(d.entries)*entryOverhead }

func (d *description) addText(name, value []byte) {
	if e, ok := d.begin(name); ok {
		d.members = d.json.AppendString(d.members, value[:min(len(value), d.limit)])
		d.entries = append(d.entries, entry{e.start, e.value, len(d.members)})
	}
}

func (d *description) addNumber(name, digits []byte) {
	if e, ok := d.begin(name); ok {
		d.members = append(d.members, digits...)
		d.entries = append(d.entries, entry{e.start, e.value, len(d.members)})
	}
}

// begin stops adding past the limit, at which the event is going to be refused.
func (d *description) begin(name []byte) (e entry, ok bool) {
	if d.size() > d.limit {
		return e, false
	}
	e.start = len(d.members)
	d.members = append(d.json.AppendString(d.members, name[:min(len(name), d.limit)]), ':')
	e.value = len(d.members)
	return e, true
}

// appendIndexed writes an object in which the values of a repeated name are an array.
func (d *description) appendIndexed(dst []byte) []byte {
	if len(d.entries) == 0 {
		return dst
	}
	name := func(e entry) []byte { return d.members[e.start:e.value] }
	slices.SortStableFunc(d.entries, func(a, b entry) int { return bytes.Compare(name(a), name(b)) })
	for rest := d.entries; len(rest) > 0; {
		n := 1
		for n < len(rest) && bytes.Equal(name(rest[n]), name(rest[0])) {
			n++
		}
		if dst = append(append(dst, ','), name(rest[0])...); n > 1 {
			dst = append(dst, '[')
		}
		for _, e := range rest[:n] {
			dst = append(append(dst, d.members[e.value:e.end]...), ',')
		}
		if dst = dst[:len(dst)-1]; n > 1 {
			dst = append(dst, ']')
		}
		rest = rest[n:]
	}
	dst[0] = '{'
	return append(dst, '}')
}

// pieceOf settles the metadata. The piece is valid until d is released.
func (c *session) pieceOf(d *description, whole bool) (piece, error) {
	m, limit := &d.meta, d.limit
	if string(m.Host) == "$decideOnStartup" || len(m.Host) == 0 {
		m.Host = c.name
	}
	if string(m.Index) == "default" { // the receiver's choice
		m.Index = nil
	}
	if d.seconds > 0 && d.seconds < math.MaxInt64/uint64(time.Second) {
		m.Time = time.Unix(int64(d.seconds), int64(d.nanos))
	}
	if !whole {
		limit = min(limit, maxChunkMeta)
	}
	size := d.size() + len(m.Host) + len(m.Source) + len(m.Sourcetype) + len(m.Index)
	if size > limit {
		return piece{}, tcpin.Refuse(gateway.TooLarge, fmt.Errorf(
			"an event has more than %s of metadata; shorten _meta in the forwarder's inputs.conf, or its index-time fields in transforms.conf", config.Size(limit)))
	}
	if size > usualDescription {
		d.charged = 4 * size
		_ = d.hold.Take(d.charged) // a patient hold never fails
	}
	if d.omitted {
		c.conn.Report(gateway.TooLarge, errOmitted)
	}
	d.indexed = d.appendIndexed(d.indexed[:0])
	m.Indexed, m.IndexOf = d.indexed, event.Splunk
	d.encoded = frame.AppendMeta(d.encoded[:0], m)
	p := piece{meta: d.encoded, whole: whole}
	if !whole {
		p.breaker = c.breakers[string(m.Sourcetype)]
	}
	return p, nil
}
