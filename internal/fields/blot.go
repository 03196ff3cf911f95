package fields

import (
	"bytes"
	"slices"
)

// blotCuts keeps the length of each text, so that other origins stay true.
func (d *Doc) blotCuts() {
	for k, sorted := 0, 0; k < len(d.cuts); {
		if k >= sorted { // so that each text is copied once, not for each cut
			slices.SortFunc(d.cuts[k:], func(a, b cut) int { return int(b.in - a.in) })
			sorted = len(d.cuts)
		}
		in := d.cuts[k].in
		n := &d.nodes[in]
		was := d.Text(n.value)
		text := d.Keep(append(d.Spare(), was...))
		for ; k < len(d.cuts) && d.cuts[k].in == in; k++ {
			c := d.cuts[k]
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
		if !bytes.Equal(was, text) {
			d.blot(in, was, text)
		}
	}
	d.cuts = d.cuts[:0]
}

// minCopy is the length from which two texts are not the same by chance.
const minCopy = 6

// blot gives node i a text with blots, and carries them to the other fields that were
// parsed from it, and to its copies, such as an event.original.
func (d *Doc) blot(i ref, was, text []byte) {
	d.nodes[i].value = Text(text)
	d.touch(d.nodes[i].parent)
	for k := range d.nodes {
		switch n := &d.nodes[k]; {
		case n.open || ref(k) == i || n.parent == none && n.source == 0:
		case n.from == i && d.hasOrigin(n):
			// One that is all blots was parsed out of the hidden field, in order to stay.
			before, after := was[n.start:n.end], text[n.start:n.end]
			if !bytes.Equal(before, after) && bytes.Count(after, blots[:1]) < len(after) && bytes.Equal(d.Text(n.value), before) {
				d.blotPart(ref(k), before, after)
			}
		case len(n.value.bytes) < max(len(was), minCopy):
		case n.nests():
			d.copies = copies{was: was, edit: [1]Edit{{End: len(was), With: text}}}
			if masked, changed := d.maskWritten(nil, n.value.bytes, &d.copies); changed {
				n.value = JSON(masked)
				d.touch(n.parent)
			}
		case len(was) >= minCopy && bytes.Equal(d.Text(n.value), was):
			d.blotPart(ref(k), was, text)
		}
	}
}

// blotPart looks further only if fields were parsed from node i in turn, so that time stays linear.
func (d *Doc) blotPart(i ref, was, text []byte) {
	if n := &d.nodes[i]; n.source != 0 {
		d.blot(i, was, text)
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
func (c *copies) Suspects([]byte) bool { return len(c.was) >= minCopy }
func (c *copies) Shortest() int        { return len(c.was) }
func (*copies) Anchored() bool         { return true }
func (*copies) Hashes() bool           { return false }
