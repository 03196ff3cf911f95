package steps

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	"spillway/internal/config"
	"spillway/internal/fields"
)

// dissection is a pattern of Logstash's and Elasticsearch's dissect.
type dissection struct {
	prefix []byte
	parts  []part
	fields []dissected
}

// part is one %{..} and the text behind it.
type part struct {
	until  []byte
	padded bool // until may repeat
	order  int
}

// dissected is a field, and the parts that it joins with spaces.
type dissected struct {
	*capture
	name  string
	parts []int
}

func (p *Parse) compileDissect(c *config.Check) {
	if p.Dissect == "" {
		return
	}
	prefix, rest, found := strings.Cut(p.Dissect, "%{")
	if p.parts.prefix = []byte(prefix); !found {
		c.Fault("dissect", "has no %%{field}")
	}
	for found {
		key, after, closed := strings.Cut(rest, "}")
		var until string
		until, rest, found = strings.Cut(after, "%{")
		if !closed {
			c.Fault("dissect", "has a %%{ with no }")
		} else if until == "" && found {
			c.Fault("dissect", "needs text between two fields, to tell where the first ends")
		} else if err := p.addPart(key, until); err != nil {
			c.Fault("dissect", "%v", err)
		}
	}
	for _, f := range p.parts.fields {
		slices.SortStableFunc(f.parts, func(a, b int) int { return p.parts.parts[a].order - p.parts.parts[b].order })
	}
}

func (p *Parse) addPart(key, until string) (err error) {
	x, added := &p.parts, part{until: []byte(until)}
	key, added.padded = strings.CutSuffix(key, "->")
	name, appends := strings.CutPrefix(key, "+")
	if before, order, isOrdered := strings.Cut(name, "/"); isOrdered && appends {
		if added.order, err = strconv.Atoi(order); err != nil {
			return errors.New("a number follows the / of a field")
		}
		name = before
	}
	x.parts = append(x.parts, added)
	i := slices.IndexFunc(x.fields, func(f dissected) bool { return f.name == name })
	switch {
	case name == "" || name[0] == '?':
		return nil
	case name[0] == '*' || name[0] == '&':
		return errors.New("fields that are named by the event, with * and &, are for format: kv")
	case i >= 0 && !appends:
		return errors.New("a field comes twice; %{+name} appends to it")
	case i < 0:
		capture, err := p.newCapture(name)
		if err != nil {
			return err
		}
		i, x.fields = len(x.fields), append(x.fields, dissected{capture: capture, name: name})
	}
	x.fields[i].parts = append(x.fields[i].parts, len(x.parts)-1)
	return nil
}

type span struct{ start, end int }

type dissector struct {
	dissection
	spans []span
}

func (x *dissector) parse(d *fields.Doc, s *fields.Source) (failure error) {
	if !x.split(s.Text) {
		return errNoMatch
	}
	for _, f := range x.fields {
		whole := x.spans[f.parts[0]]
		text := s.Text[whole.start:whole.end]
		if len(f.parts) > 1 {
			joined := append(d.Spare(), text...)
			for _, i := range f.parts[1:] {
				next := x.spans[i]
				joined = append(append(joined, ' '), s.Text[next.start:next.end]...)
				whole = span{min(whole.start, next.start), max(whole.end, next.end)}
			}
			text = d.Keep(joined)
		}
		if err := f.set(d, text, s, whole.start, whole.end); failure == nil {
			failure = err
		}
	}
	return failure
}

// split ignores what follows the last text of the pattern.
func (x *dissector) split(text []byte) bool {
	if x.spans = x.spans[:0]; !bytes.HasPrefix(text, x.prefix) {
		return false
	}
	at := len(x.prefix)
	for i := range x.parts {
		p := &x.parts[i]
		if len(p.until) == 0 {
			x.spans = append(x.spans, span{at, len(text)})
			break
		}
		n := index(text[at:], p.until)
		if n < 0 {
			return false
		}
		end := at + n
		for p.padded && end > at && text[end-1] == p.until[0] {
			end--
		}
		x.spans = append(x.spans, span{at, end})
		for at += n + len(p.until); p.padded && bytes.HasPrefix(text[at:], p.until); {
			at += len(p.until)
		}
	}
	return true
}

// index is bytes.Index, which is slow to start, for a delimiter that is mostly where its first byte is.
func index(text, delimiter []byte) int {
	i := bytes.IndexByte(text, delimiter[0])
	if i < 0 || len(delimiter) == 1 || bytes.HasPrefix(text[i:], delimiter) {
		return i
	}
	return bytes.Index(text, delimiter)
}
