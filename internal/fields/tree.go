package fields

import (
	"bytes"

	"spillway/internal/event"
	"spillway/internal/jsonscan"
)

// ref is the place of a node in Doc.nodes.
type ref int32

const none ref = 0

// node is a member of an object or an element of an array. Its children are made
// only when an edit has to reach them.
type node struct {
	key   []byte // as written, without quotes
	value Value  // out of date if changed

	parent, first, last, next ref
	escaped                   bool // key has escapes
	open                      bool // the children are made
	changed                   bool // something in it was edited
	rewritten                 bool // it is a root whose value a mask has replaced
	masked                    bool // by the mask under way
	assigned                  bool // a step has set it

	origin
	// source is not 0 while the value is the text that fields were parsed from.
	source int32
	// merger is the Merger that added it; negative once it is a list of repeats.
	merger int32
}

func (n *node) isArray() bool { return n.value.bytes[0] == '[' }

func (n *node) nests() bool {
	return n.value.form == asJSON && (n.value.bytes[0] == '{' || n.value.bytes[0] == '[')
}

func (d *Doc) newNode(key []byte, escaped bool, v Value) ref {
	if len(d.nodes) == 0 {
		d.nodes = append(d.nodes, node{})
	}
	d.nodes = append(d.nodes, node{})
	n := &d.nodes[len(d.nodes)-1]
	n.key, n.escaped, n.value = key, escaped, v
	return ref(len(d.nodes) - 1)
}

func (d *Doc) link(parent, child ref) ref {
	p := &d.nodes[parent]
	if p.first == none {
		p.first = child
	} else {
		d.nodes[p.last].next = child
	}
	n := &d.nodes[child]
	if p.last, n.parent, n.next = child, parent, none; parent == d.root {
		d.rootKeys |= keyBit(n.key, n.escaped)
		d.mayHaveRaw = d.mayHaveRaw || len(n.key) >= len(rawKey) && n.key[0] == rawKey[0]
	}
	return child
}

// keyBit lets most new fields be added without a search.
func keyBit(key []byte, escaped bool) uint64 {
	if escaped || len(key) == 0 {
		return anyKey
	}
	return 1 << ((uint(key[0]) + 7*uint(key[len(key)-1]) + 13*uint(len(key))) % 64)
}

const anyKey = ^uint64(0)

// unlink takes child, which follows before, from its parent. It keeps its next.
func (d *Doc) unlink(before, child ref) {
	n := &d.nodes[child]
	p := &d.nodes[n.parent]
	if before == none {
		p.first = n.next
	} else {
		d.nodes[before].next = n.next
	}
	if p.last == child {
		p.last = before
	}
	d.touch(n.parent)
	n.parent = none
}

// touch notes that the children of an open node have changed. One that was replaced
// is closed, and its former children no longer concern it.
func (d *Doc) touch(i ref) {
	for ; i != none && !d.nodes[i].changed && d.nodes[i].open; i = d.nodes[i].parent {
		d.nodes[i].changed = true
	}
}

func (d *Doc) replace(i ref, v Value) {
	n := &d.nodes[i]
	n.value, n.first, n.last, n.open, n.changed, n.source = v, none, none, false, false, 0
	d.touch(n.parent)
}

// tree returns the root of the event's fields.
func (d *Doc) tree() ref {
	if d.root == none {
		if d.event.Kind == event.Object {
			d.root = d.newNode(nil, false, JSON(trimJSON(d.event.Data)))
		} else {
			d.openLine()
		}
	}
	return d.root
}

func (d *Doc) treeOf(p *Path) ref {
	if p.meta == metaFields {
		return d.indexedTree()
	}
	return d.tree()
}

// children opens an object or an array, and returns the first.
func (d *Doc) children(parent ref) ref {
	if !d.nodes[parent].open {
		d.open(parent)
	}
	return d.nodes[parent].first
}

func (d *Doc) open(parent ref) {
	if n := &d.nodes[parent]; n.nests() {
		n.open = true
		escapes := bytes.IndexByte(n.value.bytes, '\\') >= 0
		for c := jsonscan.Over(n.value.bytes); c.Next(); {
			d.link(parent, d.newNode(c.Key, escapes && bytes.IndexByte(c.Key, '\\') >= 0, JSON(c.Value)))
		}
	}
}

func (d *Doc) name(n *node) []byte {
	if n.escaped {
		return d.unescapeSlowly(n.key)
	}
	return n.key
}

// seek returns the first of node i and those after it whose key may have to do with path.
// Most have another first byte, or a length at which the longer of the two has no dot.
func (d *Doc) seek(before, i ref, path string) (ref, ref) {
	for nodes := d.nodes; i != none; before, i = i, nodes[i].next {
		n := &nodes[i]
		if key := n.key; len(key) == 0 || path == "" || n.escaped ||
			key[0] == path[0] && (len(key) == len(path) || len(key) < len(path) && path[len(key)] == '.' || len(key) > len(path) && key[len(path)] == '.') {
			break
		}
	}
	return before, i
}

func (d *Doc) valueOf(i ref) Value {
	if !d.nodes[i].changed {
		return d.nodes[i].value
	}
	return JSON(d.Keep(d.appendNode(d.Spare(), i)))
}

func (d *Doc) appendNode(dst []byte, i ref) []byte {
	n := &d.nodes[i]
	if !n.changed {
		return d.AppendJSON(dst, n.value)
	}
	opener := n.value.bytes[0]
	dst = append(dst, opener)
	for c := n.first; c != none; c = d.nodes[c].next {
		child := &d.nodes[c]
		if c != n.first {
			dst = append(dst, ',')
		}
		if opener == '{' {
			dst = append(append(append(dst, '"'), child.key...), '"', ':')
		}
		switch {
		case child.changed:
			dst = d.appendNode(dst, c)
		case child.value.form == asJSON:
			dst = append(dst, child.value.bytes...)
		default:
			dst = d.AppendJSON(dst, child.value)
		}
	}
	return append(dst, opener+2)
}

// locate returns the node that Get would read.
func (d *Doc) locate(parent ref, path string) ref {
	if d.nodes[parent].value.Type() != Object {
		return none
	}
	for _, i := d.seek(none, d.children(parent), path); i != none; _, i = d.seek(i, d.nodes[i].next, path) {
		switch key := d.name(&d.nodes[i]); relate(key, path) {
		case same:
			return i
		case above:
			if found := d.locate(i, path[len(key)+1:]); found != none {
				return found
			}
		}
	}
	return none
}

// reach is how much a path stands for.
type reach bool

const (
	exactly  reach = false // every spelling and repeat of it
	covering reach = true  // also keys that go on from it, and the same in each object of an array
)

// each visits all within reach of path, and unlinks a node for which visit returns true.
func (d *Doc) each(parent ref, path string, within reach, visit func(ref) (unlink bool)) {
	if n := &d.nodes[parent]; !n.nests() || n.isArray() && within == exactly {
		return
	}
	inArray := d.nodes[parent].isArray()
	for before, i := none, d.children(parent); i != none; i = d.nodes[i].next {
		if inArray {
			d.each(i, path, within, visit)
			continue
		}
		if before, i = d.seek(before, i, path); i == none {
			return
		}
		key := d.name(&d.nodes[i])
		switch r := relate(key, path); {
		case r == same, r == below && within == covering:
			if visit(i) {
				d.unlink(before, i)
				continue
			}
		case r == above:
			d.each(i, path[len(key)+1:], within, visit)
		}
		before = i
	}
}
