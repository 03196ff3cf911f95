package fields

import (
	"bytes"
	"slices"
)

// blotCuts keeps the length of each text, so that other origins stay true.
func (d *Doc) blotCuts() {
	for k, sorted := 0, 0; k < len(d.cuts); {
		if k >= sorted && k+1 < len(d.cuts) { // so that each text is copied once, not for each cut
			slices.SortFunc(d.cuts[k:], func(a, b cut) int { return int(b.in - a.in) })
			sorted = len(d.cuts)
		}
		all := d.cuts[k] // from the first of those in one text to the last
		n := &d.nodes[all.in]
		was := d.Text(n.value)
		text := d.Keep(append(d.Spare(), was...))
		for ; k < len(d.cuts) && d.cuts[k].in == all.in; k++ {
			c := d.cuts[k]
			all.start, all.end = min(all.start, c.start), max(all.end, c.end)
			for i := c.start; i < c.end; i++ {
				text[i] = Blot
			}
			switch {
			case !d.hasOrigin(n):
			case int(n.end-n.start) == len(text):
				d.addCut(cut{n.from, n.start + c.start, n.start + c.end})
			default:
				d.addCut(cut{n.from, n.start, n.end}) // it was quoted there, so places differ
			}
		}
		if !bytes.Equal(was[all.start:all.end], text[all.start:all.end]) {
			d.blot(all, was, text)
		}
	}
	d.cuts = d.cuts[:0]
}

// minCopy is the length from which two texts are not the same by chance.
const minCopy = 6

// blot gives a node a text with blots within c, and carries them to the other fields that were
// parsed from it, and to its copies, such as an event.original.
func (d *Doc) blot(c cut, was, text []byte) {
	i := c.in
	d.nodes[i].value = Text(text)
	d.touch(d.nodes[i].parent)
	for k, nodes := 0, d.nodes; k < len(nodes); k++ {
		switch n := &nodes[k]; {
		case len(n.value.bytes) < len(was) && (n.from != i || n.end <= c.start || n.start >= c.end):
		case n.open || ref(k) == i || n.parent == none && n.source == 0:
		case n.from == i && d.hasOrigin(n):
			// One that is all blots was parsed out of the hidden field, in order to stay.
			before, after := was[n.start:n.end], text[n.start:n.end]
			if !bytes.Equal(before, after) && bytes.Count(after, blots[:1]) < len(after) && bytes.Equal(d.Text(n.value), before) {
				d.blotPart(ref(k), before, after)
			}
		case len(was) < minCopy:
		case n.nests():
			d.copies = copies{was: was, edit: [1]Edit{{End: len(was), With: text}}}
			if masked, changed := d.maskWritten(nil, n.value.bytes, &d.copies); changed {
				n.value = JSON(masked)
				d.touch(n.parent)
			}
		case bytes.Equal(d.Text(n.value), was):
			d.blotPart(ref(k), was, text)
		}
	}
}

// blotPart looks further only if fields were parsed from node i in turn, so that time stays linear.
func (d *Doc) blotPart(i ref, was, text []byte) {
	if n := &d.nodes[i]; n.source != 0 {
		d.blot(cut{i, 0, int32(len(was))}, was, text)
	} else {
		n.value = Text(text)
		d.touch(n.parent)
	}
}

// copies is the Masker that edits each copy of one text.
type copies struct {
	was  []byte
	edit [1]Edit
}

func (c *copies) Edits(_, text []byte) []Edit {
	if bytes.Equal(text, c.was) {
		return c.edit[:]
	}
	return nil
}

func (*copies) KeyEdits([]byte) []Edit { return nil }
func (*copies) Suspects([]byte) bool   { return true }
func (c *copies) Shortest() int        { return len(c.was) }
func (*copies) Anchored() bool         { return true }
func (*copies) Hashes() bool           { return false }
