// Package otlp turns OpenTelemetry log records into the JSON objects that spillway
// stores, and any event into a log record. A record that makes both trips is unchanged.
//
// The object is a record's only stored form, and all of its text is there as text,
// so that a mask covers it. It is stored data: add members, never change one.
//
//	{"time", "observed_time", "severity_text", "severity_number", "event_name",
//	 "body", "attributes", "dropped_attributes_count", "trace_id", "span_id", "trace_flags",
//	 "resource": {"attributes", "dropped_attributes_count", "entity_refs", "schema_url"},
//	 "scope": {"name", "version", "attributes", "dropped_attributes_count", "schema_url"}}
//
// A double always has a point or an exponent. What JSON has no type for is an
// object with one member, whose key is one of the markers.
package otlp

import "bytes"

const (
	markBytes  = "$bytes"  // bytes that are UTF-8, as that text
	markBinary = "$binary" // other bytes, each as the character of its number
	markDouble = "$double" // NaN, Infinity or -Infinity
)

// isMarkLike reports whether key is a marker after any number of dollar signs.
// A sender's key of that kind is stored with one more.
func isMarkLike(key []byte) bool {
	if len(key) == 0 || key[0] != '$' {
		return false
	}
	name := string(bytes.TrimLeft(key, "$"))
	return name == markBytes[1:] || name == markBinary[1:] || name == markDouble[1:]
}

// Memory lends buffers, and may refuse to.
type Memory interface {
	// Resize moves buf, which may be nil, to a buffer for at least n bytes.
	Resize(buf []byte, n int) ([]byte, error)
	Free(buf []byte)
}
