package fields

import (
	"bytes"
	"net/netip"
	"strconv"
	"time"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/jsonscan"
	"spillway/internal/syslog"
)

// A text or syslog event stays a line for as long as a line can say what its
// fields do. After any other edit it is the object of those fields.

var (
	messageKey                      = []byte("message")
	timePath, hostPath, messagePath = MustPath("time"), MustPath("host"), MustPath("message")
)

// lineValue is the message of an event that is neither an object nor syslog.
func (d *Doc) lineValue() Value {
	if d.event.Kind == event.Value {
		return JSON(trimJSON(d.event.Data))
	}
	return Text(d.event.Data)
}

func (d *Doc) parsed() *syslog.Message {
	if !d.hasMessage {
		d.message.Parse(d.event.Data, d.event.Envelope)
		d.hasMessage = true
	}
	return &d.message
}

// syslogField knows the fields that need no rendering.
func (d *Doc) syslogField(name string) (v Value, known bool) {
	switch m := d.parsed(); name {
	case "message":
		return optional(m.Text), true
	case "app":
		return optional(m.App), true
	case "procid":
		return optional(m.ProcID), true
	case "msgid":
		return optional(m.MsgID), true
	case "host":
		return optional(m.Host), len(m.Host) > 0
	case "facility", "severity":
		if m.Priority == syslog.NoPriority {
			return Value{}, true
		} else if name == "facility" {
			return Text(d.Keep(append(d.Spare(), m.Priority.Facility()...))), true
		}
		return Text(d.Keep(append(d.Spare(), m.Priority.Severity()...))), true
	}
	return Value{}, false
}

// arrival is the members that a line has from its envelope and its metadata, as they were when it was opened.
type arrival struct {
	received           time.Time
	peer               netip.Addr
	object, time, host []byte
	fields             []byte // a copy
}

func (d *Doc) arrived() *arrival {
	a := &d.arrival
	if a.object != nil && a.received.Equal(d.event.Received) && a.peer == d.event.Peer && bytes.Equal(a.fields, d.event.Fields) {
		return a
	}
	room := a.object[:0]
	if len(d.nodes) > 0 {
		room = nil // they may refer to the old text
	}
	*a = arrival{
		received: d.event.Received, peer: d.event.Peer,
		fields: append(a.fields[:0], d.event.Fields...), object: d.json.AppendArrival(room, &d.event),
	}
	if members := jsonscan.Over(a.object); members.Next() {
		if a.time = members.Value; members.Next() {
			a.host = members.Value
		}
	}
	return a
}

func (d *Doc) openLine() {
	if d.event.Kind == event.Syslog {
		object, rough := d.json.AppendFields(d.Spare(), &d.event)
		d.root, d.rough = d.newNode(nil, false, JSON(d.Keep(object))), d.rough || rough
		return
	}
	if d.metaChanged {
		d.event.Fields = d.Keep(frame.AppendMeta(d.Spare(), &d.meta))
	}
	a := d.arrived()
	d.root = d.newNode(nil, false, JSON(emptyObject))
	d.nodes[d.root].open = true
	if d.link(d.root, d.newNode(timePath.key, false, JSON(a.time))); a.host != nil {
		d.link(d.root, d.newNode(hostPath.key, false, JSON(a.host)))
	}
	d.link(d.root, d.newNode(messageKey, false, d.lineValue()))
}

// writeLine makes result a line with the edited fields, if there is such a line.
func (d *Doc) writeLine() bool {
	for i := d.children(d.root); i != none; i = d.nodes[i].next {
		if !d.lineCanHave(d.nodes[i].key) {
			return false
		}
	}
	if d.event.Kind == event.Syslog {
		return d.writeSyslog()
	}
	last := d.nodes[d.root].last
	if last == none || !bytes.Equal(d.nodes[last].key, messageKey) {
		return false
	}
	message, arrival := d.valueOf(last), jsonscan.Over(d.arrived().object)
	for i := d.nodes[d.root].first; i != last; i = d.nodes[i].next {
		if n := &d.nodes[i]; !arrival.Next() || !bytes.Equal(n.key, arrival.Key) || !bytes.Equal(n.value.bytes, arrival.Value) {
			return false
		}
	}
	switch t := message.Type(); {
	case arrival.Next() || t == Object:
		return false
	case d.event.Kind == event.Value:
		if d.result.Data = d.Keep(d.AppendJSON(d.Spare(), message)); d.rough {
			d.result.Flags |= event.Rough
		}
	case t == String:
		d.result.Data = d.Text(message)
	default:
		return false
	}
	return true
}

func (d *Doc) lineCanHave(key []byte) bool {
	switch string(key) {
	case "time", "host", "message":
		return true
	case "app", "procid", "msgid", "facility", "severity", "structured_data":
		return d.event.Kind == event.Syslog
	}
	return false
}

// writeSyslog tries the sender's own header before the new message, and then RFC
// 5424. A line will do only if it reads as exactly the edited fields.
func (d *Doc) writeSyslog() bool {
	want, message := d.valueOf(d.root).bytes, d.Text(d.Get(&messagePath))
	header, isSuffix := bytes.CutSuffix(bytes.TrimRight(d.event.Data, "\x00\r\n"), d.parsed().Text)
	if isSuffix && d.tryLine(append(append(d.out[:0], header...), message...), want) {
		return true
	}
	line := d.appendRFC5424(d.out[:0], message)
	return line[0] == '<' && d.tryLine(line, want) // without a priority, no receiver would take it
}

func (d *Doc) tryLine(line, want []byte) bool {
	d.out, d.result.Data = line, line
	got, _ := d.json.AppendFields(d.Spare(), &d.result)
	return bytes.Equal(got, want)
}

func (d *Doc) appendRFC5424(dst, message []byte) []byte {
	text := func(name string) []byte { return d.Text(d.find(d.root, name)) }
	facility, severity := text("facility"), text("severity")
	for p := range syslog.MaxPriority + 1 {
		if p.Severity() == string(severity) && p.Facility() == string(facility) {
			dst = append(strconv.AppendInt(append(dst, '<'), int64(p), 10), '>')
			break
		}
	}
	dst = append(dst, "1 "...)
	for _, name := range [...]string{"time", "host", "app", "procid", "msgid"} {
		if field := text(name); len(field) > 0 {
			dst = append(append(dst, field...), ' ')
		} else {
			dst = append(dst, "- "...)
		}
	}
	if data := d.find(d.root, "structured_data"); data.Type() == Object {
		dst = d.appendElements(dst, data.bytes)
	} else {
		dst = append(dst, '-')
	}
	if len(message) > 0 {
		dst = append(append(dst, ' '), message...)
	}
	return dst
}

func (d *Doc) appendElements(dst, data []byte) []byte {
	for element := jsonscan.Over(data); element.Next(); {
		dst = append(append(dst, '['), element.Key...)
		for param := jsonscan.Over(element.Value); element.Value[0] == '{' && param.Next(); {
			if param.Value[0] != '[' {
				dst = d.appendParam(dst, param.Key, param.Value)
				continue
			}
			for repeat := jsonscan.Over(param.Value); repeat.Next(); {
				dst = d.appendParam(dst, param.Key, repeat.Value)
			}
		}
		dst = append(dst, ']')
	}
	return dst
}

func (d *Doc) appendParam(dst, name, value []byte) []byte {
	dst = append(append(append(dst, ' '), name...), '=', '"')
	for _, c := range d.Text(JSON(value)) {
		if c == '"' || c == '\\' || c == ']' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

// shareHost reports whether a text or a value was opened with a host in its metadata. That is
// its field too, so an edit of either goes for both.
func (d *Doc) shareHost() bool {
	if d.event.Kind == event.Syslog || len(d.event.Fields) == 0 {
		return false
	}
	var came event.Meta
	if frame.ParseMeta(&came, d.event.Fields); len(came.Host) == 0 {
		return false
	}
	field, m := d.Get(&hostPath), d.ownMeta()
	fieldEdited := field.Type() != String || !bytes.Equal(d.Text(field), d.Text(JSON(d.arrived().host)))
	switch metaEdited := !bytes.Equal(m.Host, came.Host); {
	case fieldEdited == metaEdited:
	case metaEdited && len(m.Host) == 0:
		d.take(&hostPath)
	case metaEdited:
		_ = d.Set(&hostPath, Text(m.Host)) // only metadata can refuse
	case field.Type() == String:
		m.Host, d.metaChanged = d.Text(field), true
	default:
		m.Host, d.metaChanged = nil, true
		d.forgetPeer()
		d.result.Envelope = d.event.Envelope
	}
	return true
}

// keepHeader gives a line that becomes an object the time and the host that Splunk
// and syslog destinations would have taken from it, and no host that it has lost.
func (d *Doc) keepHeader() {
	if d.event.Kind == event.Syslog && !d.parsed().Time.IsZero() && d.ownMeta().Time.IsZero() {
		if t, ok := parseTime(d.Text(d.Get(&timePath))); ok {
			d.meta.Time, d.metaChanged = t, true
		}
	}
	host := d.Get(&hostPath)
	fromPeer := d.event.Kind != event.Syslog || len(d.parsed().Host) == 0
	if fromPeer && bytes.Equal(d.Text(host), d.peerText()) {
		return
	}
	if fromPeer {
		d.forgetPeer()
		d.result.Envelope = d.event.Envelope
	}
	if host.Type() == String && len(d.ownMeta().Host) == 0 {
		d.meta.Host, d.metaChanged = d.Text(host), true
	}
}
