package steps

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"spillway/internal/config"
	"spillway/internal/fields"
	"spillway/internal/jsonscan"
)

var (
	errNoPairs   = errors.New("the text has no key and value")
	errOpenQuote = errors.New("a quote is not closed")
	errFewer     = errors.New("the text has fewer columns than are named")
	errMore      = errors.New("the text has more columns than are named")
)

// pairs parses key=value. It passes over words that are no pair.
type pairs struct {
	into      *fields.Path
	separator []byte
	delimits  [256]bool
	// spaced means that white space is no delimiter, so that keys and values can hold it.
	spaced bool
}

func newPairs(p *Parse) *pairs {
	kv := &pairs{into: &p.Into.Path, separator: []byte(cmp.Or(p.Separator, "="))}
	for _, c := range []byte(cmp.Or(p.Delimiter, " \t\r\n")) {
		kv.delimits[c] = true
	}
	kv.spaced = !kv.delimits[' ']
	return kv
}

func (kv *pairs) parse(d *fields.Doc, s *fields.Source) error {
	var merger fields.Merger
	text, found := s.Text, false
	var unclosed [256]bool // quotes that the rest of the text has no more of
	for at := 0; at < len(text); at++ {
		start := at
		for at < len(text) && (text[at] != kv.separator[0] || !bytes.HasPrefix(text[at:], kv.separator)) && !kv.delimits[text[at]] {
			at++
		}
		if !bytes.HasPrefix(text[at:], kv.separator) {
			continue
		}
		key := bytes.Trim(text[start:at], " \t\"'")
		for at += len(kv.separator); kv.spaced && at < len(text) && text[at] == ' '; {
			at++
		}
		var value []byte
		var where span
		if value, where, at = kv.value(d, text, at, &unclosed); len(key) == 0 {
			continue
		}
		if !found {
			merger, found = d.Merge(s, kv.into), true
		}
		merger.Add(key, fields.Text(value), where.start, where.end)
	}
	if !found {
		return errNoPairs
	}
	return nil
}

// value reads the one that starts at a place. The next pair starts behind last.
func (kv *pairs) value(d *fields.Doc, text []byte, at int, unclosed *[256]bool) (value []byte, where span, last int) {
	if at < len(text) && (text[at] == '"' || text[at] == '\'') && !unclosed[text[at]] {
		quote, escapes := text[at], false
		for end := at + 1; end < len(text); end++ {
			if text[end] == '\\' && quote == '"' {
				end, escapes = end+1, true
			} else if text[end] == quote {
				if value = text[at+1 : end]; escapes {
					value = d.Keep(jsonscan.AppendUnescaped(d.Spare(), value))
				}
				if last = end; end+1 < len(text) && (text[end+1] == ',' || text[end+1] == ';') {
					last++
				}
				return value, span{at + 1, end}, last
			}
		}
		unclosed[quote] = true
	}
	for last = at; last < len(text) && !kv.delimits[text[last]]; {
		last++
	}
	if value = text[at:last]; kv.spaced {
		value = bytes.TrimRight(value, " \t\r\n")
	}
	return value, span{at, at + len(value)}, last
}

func (p *Parse) compileColumns(c *config.Check) {
	if p.Format == "csv" && len(p.Columns) == 0 {
		c.Fault("columns", "is required for csv")
	}
	for i, name := range p.Columns {
		column, err := p.newCapture(name)
		if err != nil {
			c.Fault(fmt.Sprintf("columns[%d]", i), "%v", err)
		} else if name == "-" {
			column = nil
		}
		p.columns = append(p.columns, column)
	}
}

// record parses one record of CSV. Package csv would allocate a reader for each, and tells no places.
type record struct {
	*Parse
	delimiter []byte
	cells     []cell
}

type cell struct {
	span
	doubled bool // it has "" for a quote
}

func (r *record) parse(d *fields.Doc, s *fields.Source) (failure error) {
	if err := r.split(bytes.TrimRight(s.Text, "\r\n")); err != nil {
		return err
	}
	for i, c := range r.cells {
		text := s.Text[c.start:c.end]
		if r.columns[i] == nil {
			continue
		} else if c.doubled {
			text = d.Keep(appendUndoubled(d.Spare(), text))
		}
		failure = cmp.Or(failure, r.columns[i].set(d, text, s, c.start, c.end))
	}
	return failure
}

func appendUndoubled(dst, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		if dst = append(dst, text[i]); text[i] == '"' {
			i++
		}
	}
	return dst
}

func (r *record) split(text []byte) error {
	r.cells = r.cells[:0]
	for at := len(text) - len(bytes.TrimPrefix(text, []byte("\ufeff"))); ; {
		c, behind := cell{}, at
		opening := len(text) - len(bytes.TrimLeft(text[at:], " "))
		quoted := opening < len(text) && text[opening] == '"' && (opening == at || r.delimiter[0] != ' ')
		if quoted {
			if c, behind = quotedCell(text, opening); behind < 0 {
				return errOpenQuote
			}
		}
		n := index(text[behind:], r.delimiter)
		end := behind + n
		if n < 0 {
			end = len(text)
		}
		if !quoted || len(bytes.TrimSpace(text[behind:end])) > 0 {
			c = cell{span: span{at, end}}
		}
		switch r.cells, at = append(r.cells, c), end+len(r.delimiter); {
		case len(r.cells) > len(r.columns):
			return errMore
		case n < 0 && len(r.cells) < len(r.columns):
			return errFewer
		case n < 0:
			return nil
		}
	}
}

// quotedCell returns the place behind the closing quote, or -1.
func quotedCell(text []byte, opening int) (c cell, behind int) {
	for c.start, behind = opening+1, opening+1; ; behind++ {
		n := bytes.IndexByte(text[behind:], '"')
		if n < 0 {
			return c, -1
		}
		if c.end, behind = behind+n, behind+n+1; behind == len(text) || text[behind] != '"' {
			return c, behind
		}
		c.doubled = true
	}
}
