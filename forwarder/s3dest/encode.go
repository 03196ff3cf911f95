package s3dest

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"net/netip"
	"strconv"
	"time"

	"spillway/forwarder"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/jsonscan"
	"spillway/internal/render"
)

// Every line starts alike, so the sender finds its partition without parsing:
//
//	{"v":1,"id":"32 hex digits","received":"2026-05-05T07:08:09.000000000Z","source":"apps",
const (
	lineStart  = `{"v":1,"id":"`
	timeLayout = "2006-01-02T15:04:05.000000000Z"

	receivedAt = len(lineStart) + 2*len(event.ID{}) + len(`","received":"`)
	minuteAt   = receivedAt + len("2006-01-02T15:")
	sourceAt   = receivedAt + len(timeLayout) + len(`","source":"`)
)

var kindNames = [...]string{event.Object: "object", event.Value: "value", event.Text: "text", event.Syslog: "syslog"}

// metadataNames are in the order of metadataTexts.
var metadataNames = [...]string{"host", "source", "sourcetype", "index", "index_of", "document_id", "pipeline", "action", "routing", "tag"}

func metadataTexts(m *event.Meta) [len(metadataNames)]*[]byte {
	return [...]*[]byte{&m.Host, &m.Source, &m.Sourcetype, &m.Index, &m.IndexOf, &m.DocumentID, &m.Pipeline, &m.Action, &m.Routing, &m.Tag}
}

// sharedID is the part of an id that changes only once in 256 events of a request.
const sharedID = len(event.ID{}) - 1

// shared is what neighbouring events mostly have in common.
type shared struct {
	id           [sharedID]byte
	received     time.Time
	peer         netip.Addr
	source, zone string
	kind         event.Kind
	flags        event.Flags
}

type encoder struct {
	json    render.JSON
	scanner jsonscan.Scanner
	meta    event.Meta
	scratch []byte

	last     shared
	lastText []byte
}

func newEncoder() forwarder.Encoder { return new(encoder).append }

func (c *encoder) append(dst []byte, e *event.Event) ([]byte, *forwarder.Refusal) {
	if int(e.Kind) >= len(kindNames) || e.Kind == 0 {
		return dst, &forwarder.Refusal{Summary: "the event is of a kind that this version cannot archive", BlamesEvents: true}
	}
	if now := (shared{[sharedID]byte(e.ID[:]), e.Received, e.Peer, e.Source, e.Zone, e.Kind, e.Flags}); now != c.last {
		c.last, c.lastText = now, c.appendShared(hex.AppendEncode(append(c.lastText[:0], lineStart...), e.ID[:]), now)
	}
	start := len(dst)
	dst = append(dst, c.lastText...)
	hex.Encode(dst[start+len(lineStart)+2*sharedID:], e.ID[sharedID:])
	if len(e.Unknown) > 0 {
		dst = appendBase64(dst, "envelope_base64", e.Unknown)
	}
	if len(e.Fields) > 0 {
		dst = c.appendMetadata(dst, e.Fields)
	}
	dst, exact := c.json.AppendData(append(dst, `,"event":`...), e)
	if !exact {
		dst = appendBase64(dst, "raw_base64", e.Data)
	}
	return append(dst, '}', '\n'), nil
}

func (c *encoder) appendShared(dst []byte, s shared) []byte {
	dst = appendTime(append(dst, `","received":`...), s.received)
	dst = c.appendName(append(dst, `,"source":`...), s.source)
	if s.peer.IsValid() {
		dst = append(s.peer.WithZone("").AppendTo(append(dst, `,"peer":"`...)), '"')
	}
	if s.zone != "" {
		dst = c.appendName(append(dst, `,"zone":`...), s.zone)
	}
	dst = append(append(append(dst, `,"kind":"`...), kindNames[s.kind]...), '"')
	if s.flags != 0 {
		dst = strconv.AppendUint(append(dst, `,"flags":`...), uint64(s.flags), 10)
	}
	return dst
}

// appendName is for names from the config, which are UTF-8.
func (c *encoder) appendName(dst []byte, name string) []byte {
	c.scratch = append(c.scratch[:0], name...)
	dst, _ = c.json.AppendText(dst, c.scratch)
	return dst
}

// appendTime fills out the library's RFC 3339, which is several times faster than any other layout.
func appendTime(dst []byte, t time.Time) []byte {
	dst = t.UTC().AppendFormat(append(dst, '"'), time.RFC3339)
	dst = append(dst[:len(dst)-1], `.000000000Z"`...)
	for i, nanos := len(dst)-len(`0Z"`), uint32(t.Nanosecond()); nanos > 0; i, nanos = i-1, nanos/10 {
		dst[i] = '0' + byte(nanos%10)
	}
	return dst
}

// appendMetadata adds the fields as they are stored if their JSON does not say all.
func (c *encoder) appendMetadata(dst, fields []byte) []byte {
	m := &c.meta
	frame.ParseMeta(m, fields)
	c.scratch = frame.AppendMeta(c.scratch[:0], m)
	allExact := bytes.Equal(c.scratch, fields)

	dst = append(dst, `,"metadata":{`...)
	if !m.Time.IsZero() {
		dst = append(appendTime(append(dst, `"time":`...), m.Time), ',')
	}
	for i, text := range metadataTexts(m) {
		if len(*text) > 0 {
			var exact bool
			dst, exact = c.json.AppendText(append(append(append(dst, '"'), metadataNames[i]...), '"', ':'), *text)
			dst, allExact = append(dst, ','), allExact && exact
		}
	}
	if len(m.Indexed) > 0 {
		n, rough, err := c.scanner.Value(m.Indexed, math.MaxInt)
		valid := err == nil && m.Indexed[0] == '{'
		if allExact = allExact && valid && !rough && n == len(m.Indexed); valid {
			indexed := event.Event{Kind: event.Object, Data: m.Indexed[:n]}
			if rough {
				indexed.Flags = event.Rough
			}
			dst, _ = c.json.AppendData(append(dst, `"fields":`...), &indexed)
		}
	}
	if dst = append(bytes.TrimSuffix(dst, []byte(",")), '}'); !allExact {
		dst = appendBase64(dst, "metadata_base64", fields)
	}
	return dst
}

func appendBase64(dst []byte, key string, value []byte) []byte {
	dst = append(append(append(dst, `,"`...), key...), `":"`...)
	return append(base64.StdEncoding.AppendEncode(dst, value), '"')
}
