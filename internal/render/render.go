// Package render writes events as JSON.
//
// Whatever an event's bytes, the result is one line of valid UTF-8. JSON keeps
// its keys, order and digits. Bytes that have to be replaced can be recovered
// from raw_base64.
package render

import (
	"encoding/base64"
	"net/netip"
	"time"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/syslog"
)

// JSON renders events. The zero value is ready. It holds caches, so it serves
// one goroutine and is worth keeping.
type JSON struct {
	message  syslog.Message
	clock    clock
	peer     netip.Addr
	peerText []byte // peer, as a host member
	plain    bool   // the current event has nothing to escape
	replaced bool   // the current event has bytes that are not UTF-8
	verbatim bool   // such bytes stay

	stampTime time.Time
	stamp     []byte // stampTime, as the clock writes it
}

// Append appends e as one line of valid UTF-8 JSON, with no line ending.
func (r *JSON) Append(dst []byte, e *event.Event) []byte {
	r.plain, r.replaced = false, false
	switch e.Kind {
	case event.Object:
		return r.appendObject(dst, e)
	case event.Syslog:
		dst = r.appendSyslog(dst, e)
	case event.Value:
		dst = r.appendJSON(append(r.appendArrival(dst, e), `,"message":`...), e)
	default:
		dst = r.appendString(append(r.appendArrival(dst, e), `,"message":`...), e.Data)
	}
	return append(r.appendMarks(dst, e, nil), '}')
}

// appendArrival opens an object with the time and the host that the sender gave
// beside e, or else those of the envelope.
func (r *JSON) appendArrival(dst []byte, e *event.Event) []byte {
	if len(e.Fields) == 0 {
		return r.appendPeer(r.clock.open(dst, e.Received, shortest), e.Peer)
	}
	var m event.Meta
	if frame.ParseMeta(&m, e.Fields); m.Time.IsZero() {
		m.Time = e.Received
	}
	if dst = r.clock.open(dst, m.Time, shortest); len(m.Host) == 0 {
		return r.appendPeer(dst, e.Peer)
	}
	dst = r.AppendString(append(dst, `,"host":`...), m.Host)
	r.replaced = false // raw_base64 would not bring the host back
	return dst
}

func (r *JSON) appendPeer(dst []byte, peer netip.Addr) []byte {
	if !peer.IsValid() {
		return dst
	}
	if peer != r.peer {
		// An IPv6 zone names an interface of ours, so it says nothing of the sender.
		r.peerText = peer.Unmap().WithZone("").AppendTo(append(r.peerText[:0], `,"host":"`...))
		r.peer, r.peerText = peer, append(r.peerText, '"')
	}
	return append(dst, r.peerText...)
}

// appendMarks appends the members that tell of damage to e. Their names avoid
// those in the sender's object, if there is one.
func (r *JSON) appendMarks(dst []byte, e *event.Event, object []byte) []byte {
	if e.Flags&event.Truncated != 0 {
		dst = append(appendFreeKey(dst, "truncated", object), "true"...)
	}
	if r.replaced {
		dst = append(appendFreeKey(dst, "raw_base64", object), '"')
		dst = append(base64.StdEncoding.AppendEncode(dst, e.Data), '"')
	}
	return dst
}
