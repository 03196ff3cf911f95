package hecdest

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"strconv"
	"time"
	"unicode/utf8"

	"spillway/forwarder"
	"spillway/forwarder/named"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/jsonscan"
	"spillway/internal/render"
	"spillway/internal/syslog"
)

var (
	blankEvent = &forwarder.Refusal{Summary: "Splunk takes no blank event", BlamesEvents: true}
	badFields  = &forwarder.Refusal{Summary: "Splunk's indexed fields must be a flat JSON object", BlamesEvents: true}
)

// encoder writes envelopes. Each has all its metadata, since it is not known
// whether Splunk carries any over. The index comes first, for indexOf.
type encoder struct {
	index, sourcetype, source []byte // the settings, as members
	useEventIndex             string

	json    render.JSON
	scanner jsonscan.Scanner
	message syslog.Message
	meta    event.Meta

	// head begins the envelopes of events that have no metadata but this arrival.
	head     []byte
	received time.Time
	peer     netip.Addr
}

func (s *Settings) newEncoder() forwarder.Encoder {
	return (&encoder{
		index: member("index", s.Index), sourcetype: member("sourcetype", s.Sourcetype), source: member("source", s.Source),
		useEventIndex: s.UseEventIndex,
	}).encode
}

// member returns a member and its comma, or nothing for an empty value.
func member(name, value string) []byte {
	return new(encoder).appendMember(nil, name, []byte(value), nil)
}

func (c *encoder) appendMember(dst []byte, name string, value, fallback []byte) []byte {
	if len(value) == 0 {
		return append(dst, fallback...)
	}
	dst = append(append(append(dst, '"'), name...), '"', ':')
	return append(c.json.AppendString(dst, value), ',')
}

func (c *encoder) encode(dst []byte, e *event.Event) ([]byte, *forwarder.Refusal) {
	if isBlank(e) {
		return dst, blankEvent
	}
	var fields []byte
	if len(e.Fields) > 0 || e.Kind == event.Syslog {
		dst = c.appendHead(dst, e)
		if fields = c.meta.Indexed; len(fields) > 0 && !c.isFlat(fields) {
			return dst, badFields
		}
	} else {
		if c.head == nil || !e.Received.Equal(c.received) || e.Peer != c.peer {
			c.head, c.received, c.peer = c.appendHead(c.head[:0], e), e.Received, e.Peer
		}
		dst = append(dst, c.head...)
	}

	damaged := false
	if first := e.Data[0]; e.Kind == event.Value && (first == 't' || first == 'f' || first == 'n') {
		dst = c.json.AppendString(dst, e.Data) // Splunk refuses true, false and null
	} else {
		dst, damaged = c.json.AppendBare(dst, e)
	}
	switch {
	case damaged:
		dst = c.json.AppendMarks(append(dst, `,"fields":`...), e, fields)
	case len(fields) > 0 && utf8.Valid(fields):
		dst = append(append(dst, `,"fields":`...), fields...)
	case len(fields) > 0:
		dst = append(append(dst, `,"fields":`...), bytes.ToValidUTF8(fields, []byte("\uFFFD"))...)
	}
	return append(dst, '}', '\n'), nil
}

// appendHead appends an envelope as far as its event.
func (c *encoder) appendHead(dst []byte, e *event.Event) []byte {
	m := &c.meta
	frame.ParseMeta(m, e.Fields)
	if e.Kind == event.Syslog {
		c.message.Parse(e.Data, e.Envelope)
		if m.Time.IsZero() {
			m.Time = c.message.Time
		}
		if len(m.Host) == 0 {
			m.Host = c.message.Host
		}
	}
	m.Index = named.Index(m, c.useEventIndex, event.Splunk)
	if m.Time.Unix() < 0 { // absent, or earlier than Splunk allows
		m.Time = e.Received
	}
	dst = c.appendMember(append(dst, '{'), "index", m.Index, c.index)
	dst = c.appendMember(dst, "sourcetype", m.Sourcetype, c.sourcetype)
	dst = c.appendMember(dst, "source", m.Source, c.source)
	dst = c.appendMember(dst, "host", m.Host, nil)
	dst = appendTime(append(dst, `"time":`...), m.Time)
	if len(m.Host) == 0 {
		dst = c.json.AppendHost(dst, e.Peer)
	}
	return append(dst, `,"event":`...)
}

// appendTime always writes a fraction, so that Splunk has no unit to guess.
func appendTime(dst []byte, t time.Time) []byte {
	dst = strconv.AppendInt(dst, max(t.Unix(), 0), 10)
	padded := 1e9 + int64(t.Nanosecond())
	for padded >= 1e4 && padded%1000 == 0 {
		padded /= 1000
	}
	point := len(dst)
	dst = strconv.AppendInt(dst, padded, 10)
	dst[point] = '.' // in place of the leading 1
	return dst
}

func isBlank(e *event.Event) bool {
	text := e.Data
	switch {
	case e.Kind == event.Object:
		return len(text) == 0
	case e.Kind == event.Value && len(text) > 1 && text[0] == '"':
		if first := text[1]; first <= '"' || first == '\\' || first >= utf8.RuneSelf {
			var content string
			_ = json.Unmarshal(text, &content) // it was checked on arrival
			text = []byte(content)
		}
	}
	return len(bytes.TrimSpace(text)) == 0
}

func (c *encoder) isFlat(fields []byte) bool {
	n, err := c.scanner.Members(fields, func(_, value []byte) bool { return value[0] != '{' })
	return err == nil && n == len(bytes.TrimSpace(fields))
}

// indexOf returns the index member of an envelope, as member writes it.
func indexOf(envelope []byte) []byte {
	const opening = `{"index":"`
	if !bytes.HasPrefix(envelope, []byte(opening)) {
		return nil
	}
	end := len(opening)
	for ; envelope[end] != '"'; end++ {
		if envelope[end] == '\\' {
			end++
		}
	}
	return envelope[1 : end+len(`",`)]
}
