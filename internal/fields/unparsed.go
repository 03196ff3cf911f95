package fields

import "slices"

// Parser is a step that makes fields from the text of one.
type Parser interface {
	// Locate returns the place in a text that it could not read from which on the
	// value of p may be, or the text's length.
	Locate(p *Path, text []byte) int
}

// unmade is what is known of the fields that failed parsers would have made. To remove
// or mask one of those is to hide it in the text that it is still part of.
type unmade struct {
	texts   []unparsed
	renamed []renaming
	spent   []*Path
}

type unparsed struct {
	at *Path
	by Parser
}

type renaming struct{ from, to *Path }

func (u *unmade) copyFrom(other *unmade) {
	u.texts, u.renamed, u.spent = append(u.texts[:0], other.texts...), append(u.renamed[:0], other.renamed...), append(u.spent[:0], other.spent...)
}

func (u *unmade) reset() {
	if len(u.texts)+len(u.renamed)+len(u.spent) > 0 {
		u.copyFrom(&unmade{})
	}
}

// NoteUnparsed notes that a parser has failed on a field, and so on each text that the field is still part of.
func (d *Doc) NoteUnparsed(at *Path, by Parser) {
	u := &d.unmade
	for _, outer := range u.texts {
		text, inner := d.Text(d.Get(outer.at)), unparsed{outer.at, by}
		if outer.by.Locate(at, text) < len(text) && !slices.Contains(u.texts, inner) {
			u.texts = append(u.texts, inner)
		}
	}
	if at.inTree() {
		u.texts = append(u.texts, unparsed{at, by})
	}
	d.NoteSpent(at)
}

// NoteParsed notes that a field's text is understood, whatever has failed on it before.
func (d *Doc) NoteParsed(at *Path) {
	if u := &d.unmade; len(u.texts) > 0 {
		u.texts = slices.DeleteFunc(u.texts, func(t unparsed) bool { return t.at.Equal(at) })
	}
}

// NoteSpent notes that a step was to pass a field's content on in another form. Its
// removal is then tidying, which is no reason to blot out an unparsed text.
func (d *Doc) NoteSpent(p *Path) {
	if u := &d.unmade; len(u.texts) > 0 {
		u.spent = append(u.spent, p)
	}
}

func (u *unmade) rename(from, to *Path) {
	for i := range u.texts {
		if u.texts[i].at.Equal(from) && to.inTree() {
			u.texts[i].at = to
		}
	}
	if len(u.texts) > 0 {
		u.renamed = append(u.renamed, renaming{from, to})
	}
}

// hideUnmade is for a field that is removed, or is masked by m.
func (d *Doc) hideUnmade(p *Path, m Masker) {
	u := &d.unmade
	if len(u.texts) == 0 || m == nil && slices.ContainsFunc(u.spent, p.Equal) {
		return
	}
	for _, t := range u.texts {
		if !t.at.Equal(p) {
			d.hideIn(t, p, m, u.renamed)
		}
	}
}

// hideIn blots out where p may be, under any name that it had. A masker that finds its
// secrets in a longer text too hides only those.
func (d *Doc) hideIn(t unparsed, p *Path, m Masker, renamed []renaming) {
	for i, r := range renamed {
		if p.Covers(r.to) && !t.at.Equal(r.from) {
			d.hideIn(t, r.from, m, renamed[:i])
		}
	}
	d.each(d.treeOf(t.at), t.at.name, exactly, func(i ref) bool {
		text := d.Text(d.valueOf(i))
		switch start := t.by.Locate(p, text); {
		case start == len(text):
		case m != nil && !m.Anchored():
			d.maskNode(i, m)
		case len(d.cuts) > 0:
			d.replace(i, Text(blots)) // a repeat, of which there may be too many to look for copies
		default:
			if d.nodes[i].nests() {
				d.replace(i, Text(text))
			}
			d.addCut(cut{i, int32(start), int32(len(text))})
		}
		return false
	})
	if len(d.cuts) > 0 {
		d.blotCuts()
		d.dropRawCopies(nil)
	}
}
