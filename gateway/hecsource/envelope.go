package hecsource

import (
	"bytes"
	"encoding/json"

	"spillway/gateway/httpin"
	"spillway/internal/jsonscan"
)

// envelope is the members that neighbours mostly share, as JSON or nil.
type envelope struct {
	host, source, sourcetype, index, fields []byte
}

// varying is the members that they do not.
type varying struct {
	event, time []byte
	rough       bool // the event's
}

// metricEvent stands in for the event that a metric may leave out.
var metricEvent = []byte(`"metric"`)

// readEnvelope is for one that differs from the last. It learns its layout and metadata.
func (p *parser) readEnvelope(b []byte, maxDepth int, v *varying) (i int, err error) {
	if b[0] != '{' {
		if i, _, err = p.scanner.Value(b, maxDepth); err != nil {
			return i, err
		}
		return i, invalidFormat.because(`each event needs an envelope, as in {"event":..}`)
	}
	var e envelope
	var eventAt, timeAt gap
	unknown := false
	*v = varying{}
	for first := true; ; first = false {
		var key []byte
		if key, i, err = p.scanner.Key(b, i, first); err != nil {
			return i, err
		} else if key == nil {
			break
		}
		n, rough, err := p.scanner.Value(b[i:], maxDepth)
		if err != nil {
			return i + n, err
		}
		switch value := b[i : i+n]; string(httpin.Unquoted(key)) {
		case "event":
			v.event, v.rough, eventAt = value, rough, gap{i, i + n, false}
		case "time":
			v.time, timeAt = value, gap{i, i + n, true}
		case "host":
			e.host = value
		case "source":
			e.source = value
		case "sourcetype":
			e.sourcetype = value
		case "index":
			e.index = value
		case "fields":
			e.fields = value
		default:
			unknown = true
		}
		i += n
	}
	const keys = "event, time, host, source, sourcetype, index and fields"
	switch {
	case unknown && v.event == nil && p.request.Batch.Events() == 0:
		return i, noData.because(`each event needs an envelope, as in {"event":..}; for bare JSON use /services/collector/raw`)
	case unknown:
		return i, invalidFormat.because("an envelope has a key that is none of " + keys)
	case v.event == nil && !bytes.Contains(e.fields, []byte(`"metric_name`)):
		return i, eventRequired.because("an envelope has no event")
	case v.event == nil:
		v.event = metricEvent
	}
	if err := p.setMetadata(&e); err != nil {
		return i, err
	}
	return i, p.layout.learn(b[:i], eventAt, timeAt)
}

func (p *parser) setMetadata(e *envelope) error {
	m := p.defaults
	// All that is unescaped fits in what was sent.
	if err := p.text.Renew(len(e.host) + len(e.source) + len(e.sourcetype) + len(e.index) + len(e.fields)); err != nil {
		return err
	}
	room := p.text.Bytes
	for _, member := range [...]struct {
		value []byte
		into  *[]byte
	}{{e.host, &m.Host}, {e.source, &m.Source}, {e.sourcetype, &m.Sourcetype}, {e.index, &m.Index}} {
		switch {
		case member.value == nil || string(member.value) == `""`:
		case member.value[0] != '"':
			return invalidFormat.because("host, source, sourcetype and index must be strings")
		default:
			*member.into = jsonscan.AppendUnquoted(room, member.value)
			room = (*member.into)[len(*member.into):]
		}
	}
	if string(e.index) == `""` {
		return errIndex("")
	} else if e.index != nil && p.scope.Indexes != nil && !p.scope.allows(string(m.Index)) {
		return errIndex(string(m.Index))
	}
	if e.fields != nil && e.fields[0] != 'n' {
		if m.Indexed = e.fields; !p.isFlat(e.fields) {
			return badFields.because("fields must be an object whose values are scalars, or arrays of scalars")
		}
		if bytes.IndexByte(e.fields, '\n') >= 0 || bytes.IndexByte(e.fields, '\r') >= 0 {
			oneLine := bytes.NewBuffer(room)
			_ = json.Compact(oneLine, e.fields) // it has been checked
			m.Indexed = oneLine.Bytes()
		}
	}
	return p.meta.set(m)
}

func (p *parser) isFlat(fields []byte) bool {
	const objectOfArrays = 2
	if _, _, err := p.scanner.Value(fields, 1); err == nil || fields[0] != '{' {
		return fields[0] == '{'
	}
	_, _, err := p.scanner.Value(fields, objectOfArrays)
	flat := err == nil
	_, _ = p.scanner.Members(fields, func(_, value []byte) bool {
		flat = flat && value[0] != '{'
		return flat
	})
	return flat
}
