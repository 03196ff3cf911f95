package fields

import (
	"bytes"

	"spillway/internal/event"
	"spillway/internal/jsonscan"
)

// Masker says what to hide.
type Masker interface {
	// Suspects returns false only if no key or value in json needs an edit.
	Suspects(json []byte) bool
	// Edits returns those that the text of a value needs, in order and apart. They
	// are valid until the next call. Key is that of its member, if it has one of Shortest bytes.
	Edits(key, text []byte) []Edit
	// KeyEdits is Edits for a key.
	KeyEdits(key []byte) []Edit
	// Shortest is the length below which no text needs edits.
	Shortest() int
	// Anchored reports whether a text can need other edits alone than as part of another.
	Anchored() bool
	// Hashes reports whether texts that differ still do when edited.
	Hashes() bool
}

// Mask masks all of the event, and all that is kept beside it.
func (d *Doc) Mask(m Masker) {
	if d.event.Kind == event.Object || !d.maskLine(m) {
		d.maskNode(d.tree(), m)
		d.followMask()
		d.dropRawCopies(m)
	}
	if len(d.event.Fields) > 0 || d.hasMeta {
		for key := metaFields; int(key) < len(metaNames); key++ {
			d.maskMeta(&Path{meta: key}, m)
		}
	}
	d.maskMeta(&Path{meta: metaPeer}, m)
}

// maskLine masks an event that is still a line as one text, header and all, and
// reports whether that leaves nothing to do for its fields.
func (d *Doc) maskLine(m Masker) (done bool) {
	if !d.settleLine() {
		return false
	} else if d.event.Kind == event.Value {
		d.event.Data, _ = d.maskWritten(nil, trimJSON(d.event.Data), m)
		return true
	}
	line := d.editText(d.event.Data, m)
	if d.event.Kind == event.Syslog && d.breaksHeader(line) {
		// Stars are no host in RFC 3164. Masked field by field, the line is written in RFC 5424.
		if d.maskNode(d.tree(), m); !d.settleLine() {
			return false
		}
		line = d.editText(d.event.Data, m)
	}
	d.event.Data, d.hasMessage = line, false
	return d.event.Kind != event.Syslog || !m.Anchored()
}

// settleLine makes the event the line that its edits have led to, if there is one.
func (d *Doc) settleLine() bool {
	if d.edited() {
		if d.result = d.event; !d.writeLine() {
			return false
		}
		d.event.Data, d.event.Flags = d.Keep(append(d.Spare(), d.result.Data...)), d.result.Flags
	}
	d.root, d.hasMessage = none, false
	return true
}

func (d *Doc) editText(text []byte, m Masker) []byte {
	if edits := m.Edits(nil, text); len(edits) > 0 {
		return d.apply(text, edits)
	}
	return text
}

// breaksHeader reports whether line has no host or no app where the event has one.
func (d *Doc) breaksHeader(line []byte) bool {
	if bytes.Equal(line, d.event.Data) {
		return false
	}
	was := d.parsed().Header
	d.message.Parse(line, d.event.Envelope)
	d.hasMessage = false
	return len(was.Host) > 0 && len(d.message.Host) == 0 || len(was.App) > 0 && len(d.message.App) == 0
}

// MaskField masks all that p covers, and blots what it changes out of the text that
// that was parsed from.
func (d *Doc) MaskField(p *Path, m Masker) {
	if d.hideUnmade(p, m); !p.inTree() {
		d.maskMeta(p, m)
	} else {
		d.eachForm(p, func(i ref) bool {
			d.maskNode(i, m)
			return false
		})
	}
	d.followMask()
}

func (d *Doc) maskMeta(p *Path, m Masker) {
	switch p.meta {
	case metaTime:
	case metaFields:
		if d.indexed != none || len(d.ownMeta().Indexed) > 0 {
			d.maskNode(d.indexedTree(), m)
			d.followMask()
		}
	default:
		text := d.getMeta(p).bytes
		if len(text) == 0 {
			return
		}
		edits := m.Edits(nil, text)
		if len(edits) == 0 {
			return
		}
		v := Text(d.apply(text, edits))
		if metaNames[p.meta] == "id" && !m.Hashes() {
			v = Value{} // documents would overwrite each other
		}
		whose := d.meta.IndexOf
		_ = d.setMeta(p, v) // text is never refused
		d.meta.IndexOf = whose
	}
}

func (d *Doc) maskNode(i ref, m Masker) {
	n := &d.nodes[i]
	switch {
	case n.open:
		shortest := m.Shortest()
		for c := n.first; c != none; c = d.nodes[c].next {
			child := &d.nodes[c]
			if len(child.value.bytes) >= shortest || child.open {
				d.maskNode(c, m)
			}
			if len(child.key) < shortest {
				continue
			}
			name := d.name(&d.nodes[c])
			if edits := m.KeyEdits(name); len(edits) > 0 {
				child.key, child.escaped, d.rootKeys = d.escapeKey(d.apply(name, edits)), true, anyKey
				d.touch(i)
			}
		}
		return
	case n.nests():
		masked, changed := d.maskWritten(d.name(&d.nodes[i]), n.value.bytes, m)
		if !changed {
			return
		}
		if n.value = JSON(masked); n.parent == none {
			n.rewritten = true
		}
	default:
		text := d.Text(n.value)
		edits := m.Edits(d.name(&d.nodes[i]), text)
		if len(edits) == 0 {
			return
		}
		if n.value = Text(d.apply(text, edits)); n.source != 0 {
			d.moveOrigins(i, edits)
		}
	}
	n.masked, d.masked = true, true
	d.touch(n.parent)
}

func (d *Doc) apply(text []byte, edits []Edit) []byte {
	return d.Keep(appendEdited(d.Spare(), text, edits))
}

func appendEdited(dst, text []byte, edits []Edit) []byte {
	done := 0
	for _, e := range edits {
		dst, done = append(append(dst, text[done:e.Start]...), e.With...), e.End
	}
	return append(dst, text[done:]...)
}

// maskWritten masks JSON in one pass. Only the strings and numbers that change are
// written anew, as strings.
func (d *Doc) maskWritten(key, json []byte, m Masker) (masked []byte, changed bool) {
	if !m.Suspects(json) {
		return json, false
	}
	out, done, shortest := d.out[:0], 0, m.Shortest()
	for i := 0; i < len(json); {
		c := json[i]
		if c <= ' ' || c == ',' || c == ':' || c|0x20 == '{' || c|0x20 == '}' {
			i++
			continue
		}
		end := jsonscan.ValueEnd(json, i)
		if end-i < shortest {
			i = end
			continue
		}
		text := d.Text(JSON(json[i:end]))
		var edits []Edit
		if endsKey(json, end) {
			key, edits = text, m.KeyEdits(text)
		} else {
			edits = m.Edits(key, text)
		}
		if len(edits) > 0 {
			out, done = d.AppendJSON(append(out, json[done:i]...), Text(appendEdited(d.Spare(), text, edits))), end
		}
		i = end
	}
	if d.out = out; done == 0 {
		return json, false
	}
	return d.Keep(append(append(d.Spare(), out...), json[done:]...)), true
}

func endsKey(json []byte, i int) bool {
	for i < len(json) && json[i] <= ' ' {
		i++
	}
	return i < len(json) && json[i] == ':'
}

// followMask hides in each form of a parsed field what a mask has hidden in the other.
func (d *Doc) followMask() {
	if !d.masked {
		return
	}
	for i := range d.nodes {
		switch n := &d.nodes[i]; {
		case n.masked && !n.covered:
			d.cutOrigin(ref(i))
		case n.covered && !n.masked && !n.replaced && d.hasOrigin(n):
			d.mirror(ref(i))
		}
		d.nodes[i].masked, d.nodes[i].covered = false, false
	}
	d.masked = false
	d.blotCuts()
	d.dropRawCopies(nil)
}

// mirror gives a field the text that its origin now has. What was parsed from it in
// turn no longer has a place in it, so all of that is hidden.
func (d *Doc) mirror(i ref) {
	n := &d.nodes[i]
	for k := 0; n.source != 0 && k < len(d.nodes); k++ {
		if child := &d.nodes[k]; child.from == i && d.hasOrigin(child) {
			d.replace(ref(k), Text(blots))
		}
	}
	d.replace(i, Text(d.Text(d.nodes[n.from].value)[n.start:n.end]))
}

var blots = []byte{Blot, Blot, Blot}
