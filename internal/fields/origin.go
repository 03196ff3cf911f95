package fields

import (
	"bytes"
	"encoding/base64"
	"sort"
)

// origin is where in another field's text a field was parsed from. That text is
// another form of the field, so what is removed or masked here is blotted out there.
type origin struct {
	from       ref
	ofSource   int32 // the source that from was then
	start, end int32
	covered    bool // the mask under way has edited that part itself
	replaced   bool // the field has since been given a value that has nothing to do with it
}

// Blot is the byte that stands for each one that is hidden.
const Blot = '*'

// cut is a part of a node's text that is to be blotted out.
type cut struct {
	in         ref
	start, end int32
}

// Source is a field's text that is being parsed. It is valid until the Doc is reset.
type Source struct {
	Text []byte
	node ref
	id   int32
}

// Source returns the text of a field, its type, and whether the event has it more than once.
func (d *Doc) Source(p *Path) (s Source, t Type, repeated bool) {
	v := Value{}
	if !p.inTree() {
		v = d.getMeta(p)
	} else {
		d.each(d.treeOf(p), p.name, exactly, func(i ref) bool {
			if repeated = s.node != none; !repeated {
				s.node, v = i, d.valueOf(i)
			}
			return false
		})
	}
	switch s.Text, t = d.Text(v), v.Type(); {
	case s.node == none || t == Null:
	case t == Object || t == Array:
		// It may yet be opened and edited, so a node of its own keeps the text.
		origin := d.nodes[s.node].origin
		s.node = d.newNode(nil, false, Text(s.Text))
		d.nodes[s.node].origin = origin
		fallthrough
	default:
		n := &d.nodes[s.node]
		if n.source == 0 {
			d.sources++
			n.source = d.sources
		}
		s.id = n.source
	}
	return s, t, repeated
}

func (s *Source) origin(start, end int) origin {
	return origin{from: s.node, ofSource: s.id, start: int32(start), end: int32(end)}
}

func (d *Doc) hasOrigin(n *node) bool { return n.from != none && d.nodes[n.from].source == n.ofSource }

// cutOrigins notes where node i, and all in it, were parsed from.
func (d *Doc) cutOrigins(i ref) {
	if d.sources == 0 {
		return
	}
	d.cutOrigin(i)
	for child := d.nodes[i].first; child != none; child = d.nodes[child].next {
		d.cutOrigins(child)
	}
}

// cutOrigin notes where node i, or else the nearest that it is part of, was parsed from.
func (d *Doc) cutOrigin(i ref) {
	for ; i != none; i = d.nodes[i].parent {
		if n := &d.nodes[i]; d.hasOrigin(n) {
			d.addCut(cut{n.from, n.start, n.end})
			return
		}
	}
}

func (d *Doc) addCut(c cut) {
	if c.start < c.end && (len(d.cuts) == 0 || d.cuts[len(d.cuts)-1] != c) {
		d.cuts = append(d.cuts, c)
	}
}

// moveOrigins follows edits of the text of node i.
func (d *Doc) moveOrigins(i ref, edits []Edit) {
	grown := make([]int, len(edits)+1) // by the edits before each
	for k, e := range edits {
		grown[k+1] = grown[k] + len(e.With) - (e.End - e.Start)
	}
	for k := range d.nodes {
		n := &d.nodes[k]
		if n.from != i || !d.hasOrigin(n) {
			continue
		}
		start, end := int(n.start), int(n.end)
		first := sort.Search(len(edits), func(k int) bool { return edits[k].End > start })
		past := sort.Search(len(edits), func(k int) bool { return edits[k].Start >= end })
		if first < past {
			start, end = min(start, edits[first].Start), max(end, edits[past-1].End)
			n.covered = true
		}
		n.start, n.end = int32(start+grown[first]), int32(end+grown[max(first, past)])
	}
}

const rawKey = "raw_base64"

// dropRawCopies removes the raw_base64 that another node has given the event, in
// which what was hidden here would live on. With a masker, it removes only one that has a secret.
func (d *Doc) dropRawCopies(m Masker) {
	if !d.mayHaveRaw && (d.root == none || d.nodes[d.root].open || !bytes.Contains(d.nodes[d.root].value.bytes, []byte(rawKey))) {
		return
	}
	for before, i := none, d.children(d.root); i != none; i = d.nodes[i].next {
		if key := d.nodes[i].key; len(key) >= len(rawKey) && string(bytes.TrimRight(key, "_")) == rawKey && (m == nil || d.encodesSecret(i, m)) {
			d.unlink(before, i)
		} else {
			before = i
		}
	}
}

func (d *Doc) encodesSecret(i ref, m Masker) bool {
	raw, err := base64.StdEncoding.AppendDecode(nil, d.Text(d.valueOf(i)))
	return err != nil || len(m.Edits(nil, raw)) > 0
}

// Edit replaces part of a text.
type Edit struct {
	Start, End int
	With       []byte
}
