package otlp

import "bytes"

// Regroup appends the outputs of an Encoder as one request, in which neighbouring
// records share their resource and their scope. The order of the records is kept.
func Regroup(dst, encoded []byte) []byte {
	var resource, scope []byte
	resourceLogs, scopeLogs := 0, 0
	for f := (fields{rest: encoded}); f.next(); {
		itsResource, _, inner := splitGroup(f.bytes)
		itsScope, record, _ := splitGroup(inner)
		newResource := resourceLogs == 0 || !bytes.Equal(itsResource, resource)
		newScope := newResource || !bytes.Equal(itsScope, scope)
		if newScope && scopeLogs > 0 {
			dst = end(dst, scopeLogs)
		}
		if newResource {
			if resourceLogs > 0 {
				dst = end(dst, resourceLogs)
			}
			dst, resourceLogs = begin(dst, requestResourceLogs)
			dst, resource = append(dst, itsResource...), itsResource
		}
		if newScope {
			dst, scopeLogs = begin(dst, groupMember)
			dst, scope = append(dst, itsScope...), itsScope
		}
		dst = append(dst, record...)
	}
	if resourceLogs > 0 {
		dst = end(end(dst, scopeLogs), resourceLogs)
	}
	return dst
}

// splitGroup relies on the Encoder, which writes a group's one member last.
func splitGroup(group []byte) (origin, member, content []byte) {
	f := fields{rest: group}
	for member = group; f.next() && f.tag != groupMember; {
		member = f.rest
	}
	return group[:len(group)-len(member)], member, f.bytes
}
