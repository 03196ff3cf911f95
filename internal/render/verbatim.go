package render

import "spillway/internal/event"

// These are for JSON that is stored again as an event. They leave bytes that are
// not UTF-8 as they are, so that the event's way out still tells of them.

// AppendVerbatim appends s as a JSON string, and reports whether that is rough.
func (r *JSON) AppendVerbatim(dst, s []byte) (out []byte, rough bool) {
	if isPlain(s) {
		return append(append(append(dst, '"'), s...), '"'), false
	}
	r.replaced, r.verbatim = false, true
	dst = r.appendEscaped(append(dst, '"'), s)
	r.verbatim = false
	return dst, r.replaced
}

// AppendFields appends the object that Append makes of a syslog message, without
// the members that tell of damage. It reports whether that is rough.
func (r *JSON) AppendFields(dst []byte, e *event.Event) (out []byte, rough bool) {
	r.plain, r.replaced, r.verbatim = false, false, true
	dst = append(r.appendSyslog(dst, e), '}')
	r.verbatim = false
	return dst, r.replaced
}

// AppendArrival appends an object of the members that Append puts before the
// message of a text line.
func (r *JSON) AppendArrival(dst []byte, e *event.Event) []byte {
	return append(r.appendArrival(dst, e), '}')
}
