package fields

import (
	"bytes"
	"errors"
	"math"
	"net/netip"
	"strconv"
	"time"

	"spillway/internal/event"
	"spillway/internal/frame"
)

type metaKey uint8

// Those before metaFields can only be read.
const (
	notMeta metaKey = iota
	metaSource
	metaReceived
	metaPeer
	metaKind
	metaSize
	metaTruncated
	metaFields
	metaTime
	firstMetaText
)

// metaNames ends in the order of metaTexts.
var metaNames = [...]string{
	"", "source", "received", "peer", "kind", "size", "truncated", "fields", "time",
	"host", "splunk_source", "sourcetype", "index", "id", "pipeline", "action", "routing", "tag",
}

func metaTexts(m *event.Meta) [len(metaNames) - int(firstMetaText)]*[]byte {
	return [...]*[]byte{&m.Host, &m.Source, &m.Sourcetype, &m.Index, &m.DocumentID, &m.Pipeline, &m.Action, &m.Routing, &m.Tag}
}

var kindNames = map[event.Kind][]byte{event.Object: []byte("object"), event.Value: []byte("value"), event.Text: []byte("text"), event.Syslog: []byte("syslog")}

var (
	errNotText = errors.New("metadata takes no object or array")
	errNotFlat = errors.New("an indexed field takes no object")
	errNotTime = errors.New("meta.time takes an RFC 3339 time between the years 1678 and 2261")
)

func (d *Doc) ownMeta() *event.Meta {
	if !d.hasMeta {
		frame.ParseMeta(&d.meta, d.event.Fields)
		d.hasMeta = true
	}
	return &d.meta
}

func (d *Doc) getMeta(p *Path) Value {
	switch e := &d.event; p.meta {
	case metaSource:
		return optional(d.Keep(append(d.Spare(), e.Source...)))
	case metaReceived:
		return d.TimeValue(e.Received)
	case metaPeer:
		return optional(d.peerText())
	case metaKind:
		return optional(kindNames[e.Kind])
	case metaSize:
		return JSON(d.Keep(strconv.AppendInt(d.Spare(), int64(len(e.Data)), 10)))
	case metaTruncated:
		return JSON(d.Keep(strconv.AppendBool(d.Spare(), e.Flags&event.Truncated != 0)))
	case metaTime:
		if t := d.ownMeta().Time; !t.IsZero() {
			return d.TimeValue(t)
		}
		return Value{}
	case metaFields:
		if d.indexed == none && len(d.ownMeta().Indexed) == 0 {
			return Value{}
		} else if p.inTree() {
			return d.find(d.indexedTree(), p.name)
		}
		return d.valueOf(d.indexedTree())
	}
	return optional(*metaTexts(d.ownMeta())[p.meta-firstMetaText])
}

func optional(text []byte) Value {
	if len(text) == 0 {
		return Value{}
	}
	return Text(text)
}

// TimeValue returns t as RFC 3339 in UTC.
func (d *Doc) TimeValue(t time.Time) Value {
	return Text(d.Keep(t.UTC().AppendFormat(d.Spare(), time.RFC3339Nano)))
}

func (d *Doc) peerText() []byte {
	if !d.event.Peer.IsValid() {
		return nil
	} else if d.event.Peer != d.peer {
		d.peer, d.peerAsText = d.event.Peer, d.event.Peer.Unmap().WithZone("").AppendTo(d.peerAsText[:0])
	}
	return d.peerAsText
}

// hostIsPeer reports whether a line was opened with the sender's address for its host.
func (d *Doc) hostIsPeer() bool {
	return d.root != none && !d.isObject() && d.event.Peer.IsValid() && bytes.Equal(d.Text(d.Get(&hostPath)), d.peerText())
}

func (d *Doc) forgetPeer() {
	d.envelope = *d.event.Envelope
	d.envelope.Peer, d.event.Envelope = netip.Addr{}, &d.envelope
}

// indexedTree takes indexed fields that are no JSON object for none. No destination could use them.
func (d *Doc) indexedTree() ref {
	if d.indexed == none {
		written := trimJSON(d.ownMeta().Indexed)
		if n, _, err := d.scanner.Value(written, math.MaxInt); err != nil || n < len(written) || written[0] != '{' {
			written, d.meta.Indexed, d.metaChanged = emptyObject, nil, true
		}
		d.indexed = d.newNode(nil, false, JSON(written))
	}
	return d.indexed
}

func (d *Doc) setMeta(p *Path, v Value) error {
	if t := v.Type(); t == Object || t == Array {
		return errNotText
	}
	m, text := d.ownMeta(), d.Text(v)
	switch {
	case p.meta == metaPeer:
		if d.hostIsPeer() {
			d.take(&hostPath)
		}
		d.forgetPeer()
		return nil
	case p.meta == metaFields:
		m.Indexed, d.indexed = nil, none
	case p.meta != metaTime:
		field := metaTexts(m)[p.meta-firstMetaText]
		if *field = text; field == &m.Index {
			m.IndexOf = nil
		}
	case len(text) == 0:
		m.Time = time.Time{}
	default:
		t, ok := parseTime(text)
		if !ok {
			return errNotTime
		}
		m.Time = t
	}
	d.metaChanged = true
	return nil
}

// parseTime accepts the times that a frame can store.
func parseTime(text []byte) (t time.Time, ok bool) {
	err := t.UnmarshalText(text)
	return t, err == nil && time.Unix(0, t.UnixNano()).Equal(t)
}

// writeMeta completes result.
func (d *Doc) writeMeta() {
	if d.editedAt(d.indexed) {
		if d.meta.Indexed, d.metaChanged = nil, true; d.children(d.indexed) != none {
			d.meta.Indexed = d.valueOf(d.indexed).bytes
		}
	}
	if d.metaChanged {
		d.result.Fields = d.Keep(frame.AppendMeta(d.Spare(), &d.meta))
	}
}
