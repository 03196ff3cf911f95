package fields

import (
	"bytes"
	"strings"
)

// Set gives a field a value: in its place if it is there, and otherwise last in
// its object. Only metadata can refuse a value.
func (d *Doc) Set(p *Path, v Value) error {
	_, err := d.set(p, v)
	return err
}

func (d *Doc) set(p *Path, v Value) (ref, error) {
	if t := v.Type(); !p.inTree() {
		return none, d.setMeta(p, v)
	} else if p.meta == metaFields && t == Object {
		return none, errNotFlat
	}
	root, found := d.treeOf(p), none
	if d.children(root); root != d.root || p.dotted || d.rootKeys&keyBit(p.key, len(p.key) != len(p.name)) != 0 {
		d.each(root, p.name, exactly, func(i ref) (unlink bool) {
			if found == none {
				if n := &d.nodes[i]; n.from != none {
					was, is := d.Text(n.value), d.Text(v)
					n.replaced = n.replaced || !bytes.Contains(is, was) && !bytes.Contains(was, is)
				}
				d.replace(i, v)
				found = i
			}
			return found != i
		})
	}
	if found == none {
		found = d.newNode(nil, false, v)
		d.insert(root, p, found)
	}
	d.nodes[found].assigned = true
	return found, nil
}

// Disguise is Set for a value that stands for the field's own, which is blotted out
// of the text that it was parsed from.
func (d *Doc) Disguise(p *Path, v Value) error {
	if p.inTree() {
		d.eachForm(p, func(i ref) bool {
			d.cutOrigins(i)
			return false
		})
		d.blotCuts()
		d.dropRawCopies(nil)
	}
	return d.Set(p, v)
}

// insert puts a node where p leads, which is free. It makes the objects on the way,
// unless another value is in the way or they would be indexed fields: then the key has dots.
func (d *Doc) insert(parent ref, p *Path, child ref) {
	key, escaped := p.key, len(p.key) != len(p.name)
	if p.dotted && p.meta == notMeta {
		var rest string
		parent, rest = d.descend(parent, p.name)
		key = d.escapeKey(d.Keep(append(d.Spare(), rest...)))
	}
	d.nodes[child].key, d.nodes[child].escaped = key, escaped
	d.children(parent)
	d.link(parent, child)
	d.touch(parent)
}

func (d *Doc) descend(parent ref, path string) (ref, string) {
	blocked := false
	for i := d.children(parent); i != none; i = d.nodes[i].next {
		if key := d.name(&d.nodes[i]); relate(key, path) == above {
			if blocked = true; d.nodes[i].value.Type() == Object {
				return d.descend(i, path[len(key)+1:])
			}
		}
	}
	first, rest, dotted := strings.Cut(path, ".")
	if blocked || !dotted {
		return parent, path
	}
	key := d.escapeKey(d.Keep(append(d.Spare(), first...)))
	return d.descend(d.link(parent, d.newNode(key, len(key) != len(first), JSON(emptyObject))), rest)
}

// Rename moves a field, if it is there, over whatever has the new name.
func (d *Doc) Rename(from, to *Path) error {
	v := d.Get(from)
	switch d.unmade.rename(from, to); {
	case !v.Exists():
		return nil
	case from.meta != notMeta || to.meta != notMeta:
		err := d.Set(to, v)
		if err == nil {
			d.take(from)
		}
		return err
	}
	root := d.tree()
	moved := d.locate(root, from.name)
	if !to.dotted && d.nodes[moved].parent == root {
		d.each(root, to.name, exactly, func(i ref) bool { return i != moved })
		d.each(root, from.name, exactly, func(i ref) bool { return i != moved })
		d.nodes[moved].key, d.nodes[moved].escaped = to.key, len(to.key) != len(to.name)
		d.rootKeys = anyKey
		d.touch(root)
		return nil
	}
	d.take(from)
	d.take(to)
	d.insert(root, to, moved)
	return nil
}

// take removes a field that lives on elsewhere.
func (d *Doc) take(p *Path) {
	if !p.inTree() {
		_ = d.setMeta(p, Value{}) // nothing refuses to be absent
		return
	}
	d.each(d.treeOf(p), p.name, exactly, func(ref) bool { return true })
}

// Remove removes all that p covers, and blots it out of the text that it was parsed from.
func (d *Doc) Remove(p *Path) {
	if d.hideUnmade(p, nil); !p.inTree() {
		d.take(p)
		return
	}
	removed := false
	d.eachForm(p, func(i ref) bool {
		d.cutOrigins(i)
		removed = true
		return true
	})
	if d.blotCuts(); removed {
		d.dropRawCopies(nil)
	}
}

// eachForm is each for all that p covers, and for the indexed fields that the sender
// has given the same name: in Splunk they are one field.
func (d *Doc) eachForm(p *Path, visit func(ref) (unlink bool)) {
	if !d.surelyLacks(p) {
		d.each(d.treeOf(p), p.name, covering, visit)
	}
	if p.meta == notMeta && len(d.event.Fields) > 0 && len(d.ownMeta().Indexed) > 0 {
		d.each(d.indexedTree(), p.name, covering, func(i ref) bool { return !d.nodes[i].assigned && visit(i) })
	}
}

// surelyLacks saves opening an object in which the last part of p is not written at all.
func (d *Doc) surelyLacks(p *Path) bool {
	return p.meta == notMeta && d.root == none && d.isObject() &&
		!bytes.Contains(d.event.Data, p.key[bytes.LastIndexByte(p.key, '.')+1:]) && bytes.IndexByte(d.event.Data, '\\') < 0
}

// Keeper is the fields that Keep leaves.
type Keeper struct{ names []string }

// NewKeeper takes paths that are not of metadata.
func NewKeeper(paths []Path) (k Keeper) {
	for _, p := range paths {
		k.names = append(k.names, p.name)
	}
	return k
}

// KeepOnly removes the event's other fields. Those that stay are whole.
func (d *Doc) KeepOnly(k Keeper) { d.keepIn(d.tree(), k.names) }

// keepIn reports whether parent is left with anything.
func (d *Doc) keepIn(parent ref, paths []string) bool {
	if !d.nodes[parent].nests() {
		return false
	}
	inArray := d.nodes[parent].isArray()
	for before, i := none, d.children(parent); i != none; i = d.nodes[i].next {
		if inArray && d.keepIn(i, paths) || !inArray && d.keeps(i, paths) {
			before = i
		} else {
			d.unlink(before, i)
		}
	}
	return d.nodes[parent].first != none
}

func (d *Doc) keeps(i ref, paths []string) bool {
	key, start := d.name(&d.nodes[i]), len(d.paths)
	defer func() { d.paths = d.paths[:start] }()
	for _, path := range paths {
		switch relate(key, path) {
		case same, below:
			return true
		case above:
			d.paths = append(d.paths, path[len(key)+1:])
		}
	}
	return len(d.paths) > start && d.keepIn(i, d.paths[start:])
}

// Append adds v to the list that a top-level field is, or is made the first item of.
func (d *Doc) Append(p *Path, v Value) {
	i := d.locate(d.tree(), p.name)
	if i == none {
		i, _ = d.set(p, JSON(emptyArray)) // only metadata refuses
	} else if d.nodes[i].value.Type() != Array {
		d.enlist(i)
	}
	d.children(i)
	d.link(i, d.newNode(nil, false, v))
	d.touch(i)
}

var emptyArray = []byte("[]")

// enlist makes node i a list of its value.
func (d *Doc) enlist(i ref) {
	item := d.newNode(nil, false, d.valueOf(i))
	d.nodes[item].origin, d.nodes[i].origin = d.nodes[i].origin, origin{}
	d.replace(i, JSON(emptyArray))
	d.children(i)
	d.link(i, item)
	d.touch(i)
}
