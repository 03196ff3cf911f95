package otlp

import (
	"encoding/hex"
	"math"
	"strconv"
	"time"
)

// role is a place in a log record that a member of an event can fill.
type role int

const (
	noRole role = iota
	timeRole
	observedRole
	severityTextRole
	severityNumberRole
	eventNameRole
	bodyRole
	attributesRole
	droppedRole
	traceRole
	spanRole
	flagsRole
	resourceRole
	scopeRole
	// These come from other sources, and give way to those above.
	messageRole
	levelRole
	hostRole
	appRole
	roleCount
)

// roleOf returns noRole unless the value suits the key. Such a member becomes an attribute.
func roleOf(key, value []byte) (r role, number uint64) {
	ok := value[0] == '"'
	switch string(key) {
	case "time", "@timestamp", "timestamp":
		r = timeRole
		number, ok = parseTime(value)
	case "observed_time":
		r = observedRole
		number, ok = parseTime(value)
	case "severity_text":
		r = severityTextRole
	case "severity_number":
		n, err := strconv.ParseInt(string(value), 10, 32)
		r, number, ok = severityNumberRole, uint64(n), err == nil
	case "event_name":
		r = eventNameRole
	case "body":
		r, ok = bodyRole, true
	case "attributes":
		r, ok = attributesRole, value[0] == '{'
	case "dropped_attributes_count":
		r = droppedRole
		number, ok = parseCount(value)
	case "trace_id":
		r, ok = traceRole, isID(value, 16)
	case "span_id":
		r, ok = spanRole, isID(value, 8)
	case "trace_flags":
		r = flagsRole
		number, ok = parseCount(value)
	case "resource":
		r, ok = resourceRole, value[0] == '{'
	case "scope":
		r, ok = scopeRole, value[0] == '{'
	case "message":
		r, ok = messageRole, true
	case "msg", "log":
		r = messageRole
	case "severity", "level":
		r = levelRole
	case "host":
		r = hostRole
	case "app":
		r = appRole
	}
	if !ok {
		return noRole, 0
	}
	return r, number
}

func parseCount(value []byte) (uint64, bool) {
	n, err := strconv.ParseUint(string(value), 10, 32)
	return n, err == nil
}

func parseTime(value []byte) (nanos uint64, ok bool) {
	var t time.Time
	if value[0] != '"' || t.UnmarshalText(unquote(value)) != nil {
		return 0, false
	}
	return unixNanos(t)
}

func unixNanos(t time.Time) (nanos uint64, ok bool) {
	seconds, fraction := uint64(t.Unix()), uint64(t.Nanosecond())
	if seconds > (math.MaxUint64-fraction)/1e9 {
		return 0, false
	}
	return seconds*1e9 + fraction, true
}

// isID is strict since the Collector refuses a whole request for one id of another size.
func isID(value []byte, size int) bool {
	if value[0] != '"' || len(value) != 2*size+len(`""`) {
		return false
	}
	var id [16]byte
	_, err := hex.Decode(id[:], unquote(value))
	return err == nil
}
