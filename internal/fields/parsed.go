package fields

import (
	"bytes"
	"errors"
	"hash/maphash"
	"math/bits"
	"slices"

	"spillway/internal/jsonscan"
)

const (
	// maxListed is how many members are searched for a name. Beyond it a hash table keeps time linear.
	maxListed = 48
	maxDepth  = 100
)

var (
	errNotJSON   = errors.New("the text is not JSON, or nests too deep")
	errNotObject = errors.New("the JSON is no object, so it needs into")
)

// SetParsed is Set for a value that was read from s.Text[start:end].
func (d *Doc) SetParsed(p *Path, v Value, s *Source, start, end int) error {
	i, err := d.set(p, v)
	if i != none && i != s.node {
		d.nodes[i].origin = s.origin(start, end)
	}
	return err
}

// Merger adds members whose names come from the event. They replace those that the object had.
type Merger struct {
	doc     *Doc
	source  *Source
	parent  ref
	members int
	hashed  bool // the members are in the Doc's table
	id      int32
}

// Merge returns a merger into the object at a path of the event, or into the event if that is zero.
func (d *Doc) Merge(s *Source, into *Path) Merger {
	d.sources++
	m := Merger{doc: d, source: s, parent: d.tree(), id: d.sources}
	if !into.IsZero() {
		if m.parent = d.locate(d.root, into.name); m.parent == none || d.nodes[m.parent].value.Type() != Object {
			m.parent, _ = d.set(into, JSON(emptyObject)) // only metadata refuses
		}
	}
	for i := d.children(m.parent); i != none; i = d.nodes[i].next {
		m.members++
	}
	return m
}

// Add adds a value that was read from the source's Text[start:end]. A name that is
// added again gets a list of its values.
func (m *Merger) Add(name []byte, v Value, start, end int) {
	d := m.doc
	i := m.find(name)
	switch {
	case i == none:
		key := d.escapeKey(name)
		i = d.link(m.parent, d.newNode(key, len(key) != len(name), v))
		d.touch(m.parent)
		if m.members++; m.hashed {
			*m.slot(name) = i
		}
	case d.nodes[i].merger == m.id || d.nodes[i].merger == -m.id:
		if d.nodes[i].merger == m.id {
			d.enlist(i)
			d.nodes[i].merger = -m.id
		}
		i = d.link(i, d.newNode(nil, false, v))
	default:
		d.replace(i, v)
	}
	if d.nodes[i].merger = m.id; i != m.source.node {
		d.nodes[i].origin = m.source.origin(start, end)
	}
}

func (m *Merger) find(name []byte) ref {
	d := m.doc
	if m.members > maxListed {
		if !m.hashed || 2*m.members > len(d.table) {
			m.rehash()
		}
		return *m.slot(name)
	}
	for i := d.nodes[m.parent].first; i != none; i = d.nodes[i].next {
		if bytes.Equal(d.name(&d.nodes[i]), name) {
			return i
		}
	}
	return none
}

var seed = maphash.MakeSeed()

// slot returns the place in the table that has the member, or is free for it.
func (m *Merger) slot(name []byte) *ref {
	d := m.doc
	for at := maphash.Bytes(seed, name); ; at++ {
		if slot := &d.table[at&uint64(len(d.table)-1)]; *slot == none || bytes.Equal(d.name(&d.nodes[*slot]), name) {
			return slot
		}
	}
}

func (m *Merger) rehash() {
	d, size := m.doc, 4<<bits.Len(uint(m.members))
	d.table, m.hashed = slices.Grow(d.table[:0], size)[:size], true
	clear(d.table)
	for i := d.nodes[m.parent].first; i != none; i = d.nodes[i].next {
		*m.slot(d.name(&d.nodes[i])) = i
	}
}

// ParseJSON replaces the field s, which is at from, with what its text holds.
func (d *Doc) ParseJSON(s *Source, from, into *Path) error {
	text := bytes.TrimSpace(bytes.TrimPrefix(s.Text, []byte("\ufeff")))
	checked := text
	if len(text) > 0 && text[len(text)-1]-'0' <= 9 {
		checked = append(append(d.Spare(), text...), ' ') // a number ends only when something follows it
	}
	n, rough, err := d.scanner.Value(checked, maxDepth)
	if err != nil || n < len(text) {
		return errNotJSON
	} else if text[0] != '{' && into.IsZero() {
		return errNotObject
	}
	if d.rough = d.rough || rough; from.inTree() {
		d.take(from)
	}
	// Both slices end where their buffer does, so capacities give the place of one in the other.
	place := func(part []byte) (start, end int) {
		start = cap(s.Text) - cap(part)
		return start, start + len(part)
	}
	if text[0] != '{' {
		start, end := place(text)
		return d.SetParsed(into, JSON(text), s, start, end)
	}
	m := d.Merge(s, into)
	for c := jsonscan.Over(text); c.Next(); {
		start, end := place(c.Value)
		m.Add(d.unescape(c.Key), JSON(c.Value), start, end)
	}
	return nil
}
