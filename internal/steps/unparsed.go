package steps

import (
	"bytes"
	"slices"

	"spillway/internal/fields"
	"spillway/internal/jsonscan"
)

// Locate implements fields.Parser. JSON and pairs say their names, so a value can only
// be behind its own. With a pattern or columns it can be anywhere.
func (p *Parse) Locate(field *fields.Path, text []byte) int {
	switch {
	case p.Format != "json" && p.Format != "kv":
		if slices.ContainsFunc(p.captures, func(c *capture) bool { return field.Overlaps(&c.Path) }) {
			return 0
		}
		return len(text)
	case field.IsMeta() || !p.Into.IsZero() && !field.Overlaps(&p.Into.Path):
		return len(text)
	case !p.Into.IsZero() && field.Covers(&p.Into.Path):
		return 0
	}
	name := []byte(field.Leaf())
	start := p.behindName(name, text)
	if head := text[:start]; bytes.Contains(head, []byte(`\u`)) {
		if plain := jsonscan.AppendUnescaped(nil, head); p.behindName(name, plain) < len(plain) {
			return 0 // escapes spell the name before start
		}
	}
	return start
}

// behindName returns the place behind the first name that a colon or a separator follows, or the text's length.
func (p *Parse) behindName(name, text []byte) int {
	for at := 0; ; {
		n := bytes.Index(text[at:], name)
		if n < 0 {
			return len(text)
		}
		before := text[:at+n]
		if at += n + len(name); endsInWord(before) {
			continue
		}
		rest := bytes.TrimLeft(text[at:], "\\\"' \t\r\n")
		for _, separator := range [...]string{":", "=", p.Separator} {
			if value, found := bytes.CutPrefix(rest, []byte(separator)); found && separator != "" {
				return len(text) - len(value)
			}
		}
	}
}

// endsInWord is false behind an escape such as \n.
func endsInWord(text []byte) bool {
	n := len(text)
	return n > 0 && wordSet[text[n-1]] && (n == 1 || text[n-2] != '\\')
}

var wordSet = setOf(digits + letters + "_")
