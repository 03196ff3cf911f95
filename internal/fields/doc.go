// Package fields reads and edits the fields of an event's JSON form, and what is
// kept beside the event.
//
// Invariants:
//   - Reading builds nothing: it walks the event's own bytes, as far as the field.
//   - An edit opens only the objects on its way. All else keeps its bytes, so its
//     order, digits and escapes.
//   - The event that was given is never changed, and the edited one is made from
//     what is left alone. Nothing that was removed lives on in another form.
package fields

import (
	"bytes"
	"net/netip"
	"time"
	"unsafe"

	"spillway/internal/event"
	"spillway/internal/jsonscan"
	"spillway/internal/render"
	"spillway/internal/syslog"
)

// Doc is a working copy of one event after another. The zero value is ready for
// Reset. It serves one goroutine, and is worth keeping.
type Doc struct {
	event event.Event
	progress
	nodes    []node
	meta     event.Meta     // if hasMeta
	envelope event.Envelope // if the event's had to change
	message  syslog.Message // if hasMessage
	result   event.Event
	unmade   unmade

	arena   []byte // for values that the event has no bytes for
	spilled int    // what did not fit it
	out     []byte // behind result
	json    render.JSON
	scanner jsonscan.Scanner
	cuts    []cut
	copies  copies
	paths   []string
	table   []ref // of a Merger

	// Neighbours mostly share these.
	arrival    arrival
	peer       netip.Addr
	peerAsText []byte
}

// progress is how far the work on one event has come.
type progress struct {
	// The roots of the trees of the event and of its indexed fields, once opened.
	root, indexed       ref
	hasMeta, hasMessage bool
	metaChanged         bool
	rough               bool // some edit may have made JSON rough
	masked              bool // the mask under way has changed a node
	mayHaveRaw          bool // the event's object has had a key like raw_base64 since it was opened
	sources             int32
	// rootKeys has the keyBit of each key that the event's object has had since it was opened.
	rootKeys uint64
}

// Reset starts on e, which must stay as it is while the Doc is in use.
func (d *Doc) Reset(e *event.Event) {
	d.event, d.progress = *e, progress{}
	d.nodes = d.nodes[:0]
	d.unmade.reset()
	d.resetArena()
}

func (d *Doc) resetArena() {
	if d.spilled > 0 {
		d.arena, d.spilled = make([]byte, 0, len(d.arena)+d.spilled+d.spilled/4+256), 0
	}
	d.arena = d.arena[:0]
}

// CopyFrom is Reset for what other has become. Other must not be edited or reset meanwhile.
func (d *Doc) CopyFrom(other *Doc) {
	d.event, d.progress, d.nodes = other.event, other.progress, append(d.nodes[:0], other.nodes...)
	d.unmade.copyFrom(&other.unmade)
	if d.hasMessage = false; d.hasMeta {
		d.meta = other.meta
	}
	d.resetArena()
}

// Forget lets go of the last event, so that an idle Doc pins no memory but its own.
func (d *Doc) Forget() {
	clear(d.nodes[:cap(d.nodes)])
	d.copies = copies{}
	d.event, d.meta, d.result, d.message.Header, d.message.Text = event.Event{}, event.Meta{}, event.Event{}, syslog.Header{}, nil
}

// Footprint is about how much memory d holds.
func (d *Doc) Footprint() int {
	return cap(d.nodes)*int(unsafe.Sizeof(node{})) + cap(d.arena) + d.spilled + cap(d.out) + 4*cap(d.table)
}

// ID is the event's id.
func (d *Doc) ID() event.ID { return d.event.ID }

// Envelope is the event's envelope.
func (d *Doc) Envelope() *event.Envelope { return d.event.Envelope }

// Get returns the first field that p names.
func (d *Doc) Get(p *Path) Value {
	switch {
	case p.meta != notMeta:
		return d.getMeta(p)
	case d.root != none:
	case d.event.Kind == event.Object:
		return d.findWritten(trimJSON(d.event.Data), p.name)
	case d.event.Kind == event.Syslog:
		if v, known := d.syslogField(p.name); known {
			return v
		}
	case p.name == "message":
		return d.lineValue()
	}
	return d.find(d.tree(), p.name)
}

func trimJSON(b []byte) []byte {
	if len(b) > 0 && b[0] > ' ' && b[len(b)-1] > ' ' {
		return b
	}
	if b = bytes.TrimSpace(b); len(b) == 0 {
		return emptyObject // as in a delete of _bulk
	}
	return b
}

var emptyObject = []byte("{}")

// findWritten looks for path in a value that has not been opened.
func (d *Doc) findWritten(object []byte, path string) Value {
	if object[0] != '{' {
		return Value{}
	}
	for c := jsonscan.Over(object); c.Next(); {
		key := c.Key
		if len(key) > 0 && key[0] != path[0] && key[0] != '\\' {
			continue
		}
		switch key = d.unescape(key); relate(key, path) {
		case same:
			return JSON(c.Value)
		case above:
			if rest := path[len(key)+1:]; rest != "" {
				if v := d.findWritten(c.Value, rest); v.Exists() {
					return v
				}
			}
		}
	}
	return Value{}
}

func (d *Doc) find(parent ref, path string) Value {
	if n := &d.nodes[parent]; !n.open {
		if n.value.form != asJSON || path == "" {
			return Value{}
		}
		return d.findWritten(n.value.bytes, path)
	} else if n.isArray() {
		return Value{}
	}
	for _, i := d.seek(none, d.nodes[parent].first, path); i != none; _, i = d.seek(i, d.nodes[i].next, path) {
		switch key := d.name(&d.nodes[i]); relate(key, path) {
		case same:
			return d.valueOf(i)
		case above:
			if v := d.find(i, path[len(key)+1:]); v.Exists() {
				return v
			}
		}
	}
	return Value{}
}

// Whole returns the event as it stands: a line as a string, or else its JSON.
func (d *Doc) Whole() Value {
	switch {
	case d.edited():
		return d.valueOf(d.root)
	case d.event.Kind == event.Object || d.event.Kind == event.Value:
		return JSON(trimJSON(d.event.Data))
	}
	return Text(d.event.Data)
}

func (d *Doc) isObject() bool { return d.event.Kind == event.Object }

func (d *Doc) edited() bool { return d.editedAt(d.root) }

func (d *Doc) editedAt(root ref) bool {
	return root != none && (d.nodes[root].changed || d.nodes[root].rewritten)
}

// Event returns the event as it stands. It is valid until the next call of any method.
func (d *Doc) Event() *event.Event {
	if !d.edited() && !d.metaChanged && d.indexed == none {
		return &d.event
	}
	// What is settled here for the result is not so for a copy that is edited further.
	defer d.restore(d.progress, d.event.Envelope, d.meta.Time, d.meta.Host)
	d.result, d.out = d.event, d.out[:0]
	if d.edited() && (d.event.Kind == event.Object || !d.writeLine()) {
		d.writeObject()
	}
	d.writeMeta()
	return &d.result
}

func (d *Doc) restore(p progress, envelope *event.Envelope, at time.Time, host []byte) {
	d.progress, d.event.Envelope, d.meta.Time, d.meta.Host = p, envelope, at, host
}

func (d *Doc) writeObject() {
	if d.event.Kind != event.Object && !d.shareHost() {
		d.keepHeader()
	}
	d.out = d.appendNode(d.out[:0], d.root)
	if d.result.Kind, d.result.Data = event.Object, d.out; d.rough {
		d.result.Flags |= event.Rough
	}
}
