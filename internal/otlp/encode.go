package otlp

import (
	"bytes"
	"encoding/hex"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/render"
)

// maxKept is the largest buffer that one event leaves behind for the next.
const maxKept = 64 << 10

// Encoder writes events as log records. The zero value is ready. It holds caches,
// so it serves one goroutine and is worth keeping.
type Encoder struct {
	json     render.JSON
	rendered []byte
	meta     event.Meta

	// Of the current event:
	object  []byte
	members int
	values  [roleCount][]byte
	numbers [roleCount]uint64

	resource, scope origin
}

// origin is the last resource or scope, which most events share with the one before.
type origin struct {
	object, fields []byte
}

// Append appends a request that holds e alone. Requests end to end are one request.
func (c *Encoder) Append(dst []byte, e *event.Event) []byte {
	if c.object = e.Data; e.Kind != event.Object || e.Flags != 0 {
		c.rendered = c.json.Append(c.rendered[:0], e)
		c.object = c.rendered
	}
	c.assignRoles()
	foreign := c.values[resourceRole] == nil && c.values[scopeRole] == nil
	if foreign {
		c.adopt(e)
	} else {
		c.values[hostRole], c.values[appRole] = nil, nil
	}

	dst, resourceLogs := begin(dst, requestResourceLogs)
	if foreign {
		dst = c.appendSender(dst)
	} else {
		dst = c.resource.append(dst, c.values[resourceRole], &resourceLayout)
	}
	dst, scopeLogs := begin(dst, groupMember)
	dst = c.scope.append(dst, c.values[scopeRole], &scopeLayout)
	dst, record := begin(dst, groupMember)
	dst = c.appendRecord(dst, foreign)
	if cap(c.rendered) > maxKept {
		*c = Encoder{}
	}
	return end(end(end(dst, record), scopeLogs), resourceLogs)
}

func (c *Encoder) assignRoles() {
	c.members, c.values, c.numbers = 0, [roleCount][]byte{}, [roleCount]uint64{}
	in := cursor{b: c.object}
	for in.enter(); in.more(); c.members++ {
		key := in.text()
		value := c.skip(&in)
		if r, number := roleOf(unquote(key), value); r != noRole && c.values[r] == nil {
			c.values[r], c.numbers[r] = value, number
		}
	}
	if c.values[bodyRole] != nil {
		c.values[messageRole] = nil
	}
	if c.values[severityTextRole] != nil {
		c.values[levelRole] = nil
	}
}

// skip passes a known resource or scope by comparing it, which is quicker than reading it.
func (c *Encoder) skip(in *cursor) []byte {
	if in.peek() == '{' {
		for _, known := range [...][]byte{c.resource.object, c.scope.object} {
			if rest := in.b[in.i:]; len(known) > 0 && bytes.HasPrefix(rest, known) {
				in.i += len(known)
				return rest[:len(known)]
			}
		}
	}
	return in.skip()
}

// adopt completes an event that did not come by OTLP, from its envelope and metadata.
func (c *Encoder) adopt(e *event.Event) {
	frame.ParseMeta(&c.meta, e.Fields)
	if c.values[observedRole] == nil {
		c.numbers[observedRole], _ = unixNanos(e.Received)
	}
	// The time of a line is only that of its arrival.
	if nanos, ok := unixNanos(c.meta.Time); ok && (c.values[timeRole] == nil || e.Kind != event.Object) {
		c.numbers[timeRole] = nanos
	}
	if e.Kind != event.Syslog {
		c.values[appRole] = nil
	}
	if e.Kind == event.Object && len(c.meta.Host) > 0 {
		c.values[hostRole] = nil
	}
}

// appendSender appends a resource, with the names that the Collector's own receivers use.
func (c *Encoder) appendSender(dst []byte) []byte {
	dst, start := begin(dst, groupOrigin)
	if host := c.values[hostRole]; host != nil && len(c.meta.Host) == 0 {
		dst = appendPair(dst, resourceAttribute, []byte(`"host.name"`), &cursor{b: host})
	}
	if app := c.values[appRole]; app != nil {
		dst = appendPair(dst, resourceAttribute, []byte(`"service.name"`), &cursor{b: app})
	}
	dst = appendPlainPair(dst, resourceAttribute, "host.name", c.meta.Host)
	dst = appendPlainPair(dst, resourceAttribute, "com.splunk.source", c.meta.Source)
	dst = appendPlainPair(dst, resourceAttribute, "com.splunk.sourcetype", c.meta.Sourcetype)
	dst = appendPlainPair(dst, resourceAttribute, "com.splunk.index", c.meta.IndexFor(event.Splunk))
	return end(dst, start)
}

var (
	numberTags = [...]struct {
		role
		tag uint64
	}{{timeRole, recordTime}, {observedRole, recordObservedTime}, {severityNumberRole, recordSeverityNumber}, {droppedRole, recordDropped}, {flagsRole, recordFlags}}
	textTags = [...]struct {
		role
		tag uint64
	}{{severityTextRole, recordSeverityText}, {levelRole, recordSeverityText}, {eventNameRole, recordEventName}}
)

func (c *Encoder) appendRecord(dst []byte, foreign bool) []byte {
	if level := c.values[levelRole]; level != nil && c.values[severityNumberRole] == nil {
		c.numbers[severityNumberRole] = severityNumber(unquote(level))
	}
	for _, f := range numberTags {
		if n := c.numbers[f.role]; n != 0 {
			dst = appendNumber(dst, f.tag, n)
		}
	}
	for _, f := range textTags {
		if value := c.values[f.role]; value != nil {
			dst = appendText(dst, f.tag, value)
		}
	}
	dst = appendID(appendID(dst, recordTraceID, c.values[traceRole]), recordSpanID, c.values[spanRole])
	if attributes := c.values[attributesRole]; attributes != nil {
		dst = appendPairs(dst, recordAttribute, &cursor{b: attributes})
	}

	switch body, message := c.values[bodyRole], c.values[messageRole]; {
	case body != nil:
		dst = c.appendLeftovers(appendValue(dst, recordBody, &cursor{b: body}))
	case message != nil:
		dst = c.appendLeftovers(appendValue(dst, recordBody, &cursor{b: message}))
	case foreign && c.values[attributesRole] == nil:
		dst = appendValue(dst, recordBody, &cursor{b: c.object})
	default:
		dst = c.appendLeftovers(dst)
	}
	if !foreign {
		return dst
	}
	return appendIndexed(appendPlainPair(dst, recordAttribute, "fluent.tag", c.meta.Tag), c.meta.Indexed)
}

// appendLeftovers appends the members that have no role, as attributes.
func (c *Encoder) appendLeftovers(dst []byte) []byte {
	left := c.members
	for _, value := range &c.values {
		if value != nil {
			left--
		}
	}
	in := cursor{b: c.object}
	for in.enter(); left > 0 && in.more(); {
		key := in.text()
		if size := c.sizeInRole(&in); size > 0 {
			in.i += size
		} else {
			dst = appendPair(dst, recordAttribute, key, &in)
			left--
		}
	}
	return dst
}

// sizeInRole measures the next value if it has a role.
func (c *Encoder) sizeInRole(in *cursor) int {
	in.peek()
	for _, value := range &c.values {
		if value != nil && &value[0] == &in.b[in.i] {
			return len(value)
		}
	}
	return 0
}

func appendID(dst []byte, tag uint64, value []byte) []byte {
	if value == nil {
		return dst
	}
	dst, _ = hex.AppendDecode(appendHead(dst, tag, len(value)/2-1), unquote(value)) // roleOf has checked it
	return dst
}

// layout is the tags of a resource or a scope. Those that it lacks are 0.
type layout struct{ attribute, dropped, name, version, entity uint64 }

var (
	resourceLayout = layout{attribute: resourceAttribute, dropped: resourceDropped, entity: resourceEntity}
	scopeLayout    = layout{attribute: scopeAttribute, dropped: scopeDropped, name: scopeName, version: scopeVersion}
)

// append appends the fields of a ResourceLogs or a ScopeLogs that say where its members came from.
func (o *origin) append(dst, object []byte, tags *layout) []byte {
	switch {
	case object == nil:
		return dst
	case len(object) > maxKept:
		return tags.append(dst, object)
	case !bytes.Equal(object, o.object):
		o.object, o.fields = append(o.object[:0], object...), tags.append(o.fields[:0], object)
	}
	return append(dst, o.fields...)
}

func (tags *layout) append(dst, object []byte) []byte {
	var schemaURL []byte
	dst, start := begin(dst, groupOrigin)
	in := cursor{b: object}
	for in.enter(); in.more(); {
		key := in.text()
		value := in.skip()
		count, isCount := parseCount(value[:min(len(value), 16)])
		switch name, isText := string(unquote(key)), value[0] == '"'; {
		case name == "attributes" && value[0] == '{':
			dst = appendPairs(dst, tags.attribute, &cursor{b: value})
		case name == "dropped_attributes_count" && isCount:
			dst = appendNumber(dst, tags.dropped, count)
		case name == "schema_url" && isText:
			schemaURL = value
		case name == "name" && isText && tags.name != 0:
			dst = appendText(dst, tags.name, value)
		case name == "version" && isText && tags.version != 0:
			dst = appendText(dst, tags.version, value)
		default:
			if name == "entity_refs" && tags.entity != 0 {
				if out, ok := appendEntities(dst, value); ok {
					dst = out
					continue
				}
			}
			dst = appendPair(dst, tags.attribute, key, &cursor{b: value})
		}
	}
	if dst = end(dst, start); schemaURL != nil {
		dst = appendText(dst, groupSchemaURL, schemaURL)
	}
	return dst
}

// appendEntities can use the transcoder, since entities are stored under protobuf's own names.
func appendEntities(dst, array []byte) (out []byte, ok bool) {
	t := transcoder{cursor: cursor{b: array}, out: dst}
	if t.peek() != '[' {
		return dst, false
	}
	for t.enter(); t.err == nil && t.more(); {
		t.value(&entityField)
	}
	return t.out, t.err == nil
}
