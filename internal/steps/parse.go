package steps

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"spillway/internal/config"
	"spillway/internal/fields"
	"spillway/internal/match"
)

// Parse makes fields from the text of one.
type Parse struct {
	Format string      `yaml:"format" oneof:"json kv csv" shorthand:"true"`
	From   fields.Path `yaml:"from" default:"message"`
	Into   Own         `yaml:"into"`

	Dissect     string                       `yaml:"dissect"`
	Regex       []string                     `yaml:"regex" single:"true"`
	Grok        []string                     `yaml:"grok" single:"true"`
	Definitions config.Pairs[string, string] `yaml:"definitions"`
	Columns     []string                     `yaml:"columns"`
	Delimiter   string                       `yaml:"delimiter"`
	Separator   string                       `yaml:"separator"`

	parts    dissection
	patterns []pattern
	columns  []*capture // nil for one that is skipped
	captures []*capture // of all three
}

var errNoMatch = errors.New("the text does not match")

// Check implements config.Checker.
func (p *Parse) Check(c *config.Check) {
	ways := 0
	for _, given := range []bool{p.Format != "", p.Dissect != "", len(p.Regex) > 0, len(p.Grok) > 0} {
		if given {
			ways++
		}
	}
	if ways != 1 && !c.Failed() {
		c.Fault("", "needs exactly one of format, dissect, regex and grok")
	}
	for _, rule := range []struct {
		key, owner     string
		given, belongs bool
	}{
		{"definitions", "grok", p.Definitions != nil, len(p.Grok) > 0},
		{"columns", "csv", p.Columns != nil, p.Format == "csv"},
		{"delimiter", "kv and csv", p.Delimiter != "", p.Format == "kv" || p.Format == "csv"},
		{"separator", "kv", p.Separator != "", p.Format == "kv"},
	} {
		if rule.given && !rule.belongs && !c.Failed() {
			c.Fault(rule.key, "is only for %s", rule.owner)
		}
	}
	if p.Format == "kv" && strings.ContainsFunc(p.Delimiter, func(c rune) bool { return c > unicode.MaxASCII }) {
		c.Fault("delimiter", "for kv takes only ASCII characters")
	}
	p.Delimiter = strings.ReplaceAll(p.Delimiter, `\t`, "\t")
	p.compileDissect(c)
	p.compilePatterns(c)
	p.compileColumns(c)
}

func (p *Parse) newAction(string) action {
	var parse func(*fields.Doc, *fields.Source) error
	switch {
	case p.Format == "json":
		parse = func(d *fields.Doc, s *fields.Source) error { return d.ParseJSON(s, &p.From, &p.Into.Path) }
	case p.Format == "kv":
		parse = newPairs(p).parse
	case p.Format == "csv":
		parse = (&record{Parse: p, delimiter: []byte(cmp.Or(p.Delimiter, ","))}).parse
	case p.Dissect != "":
		parse = (&dissector{dissection: p.parts}).parse
	default:
		var matcher match.Matcher
		parse = func(d *fields.Doc, s *fields.Source) error { return p.match(d, s, &matcher) }
	}
	var source fields.Source
	noText, ambiguous := fmt.Errorf("%s is absent, or is no text", p.From), fmt.Errorf("%s is there more than once", p.From)
	return actionFunc(func(d *fields.Doc) (err error) {
		var of fields.Type
		var repeated bool
		switch source, of, repeated = d.Source(&p.From); {
		case repeated:
			err = ambiguous
		case of == fields.Null || (of == fields.Object || of == fields.Array) && p.Format != "json":
			err = noText
		default:
			err = parse(d, &source)
		}
		// A value that does not convert has still been found, and kv finds some pair in most broken JSON.
		if _, isOfField := err.(fault); err != nil && !isOfField { //nolint:errorlint // it is never wrapped
			d.NoteUnparsed(&p.From, p)
		} else if p.Format != "kv" || !bytes.HasPrefix(source.Text, []byte(`{"`)) {
			d.NoteParsed(&p.From)
		}
		source = fields.Source{}
		return err
	})
}

// capture is a field that a pattern fills.
type capture struct {
	fields.Path
	conversion
}

// newCapture reads a name, in which [a][b] is a.b, and a type after a colon.
func (p *Parse) newCapture(text string) (*capture, error) {
	c := &capture{}
	name, kind, isTyped := strings.Cut(text, ":")
	if isTyped && c.conversion.UnmarshalText([]byte(kind)) != nil {
		return nil, errors.New("the type after a field's name is int, float, string or bool")
	}
	if strings.HasPrefix(name, "[") {
		name = strings.ReplaceAll(strings.Trim(name, "[]"), "][", ".")
	}
	if !p.Into.IsZero() && !strings.HasPrefix(name, "meta.") {
		name = "." + strings.TrimPrefix(p.Into.String(), ".") + "." + name
	}
	var target Target
	err := target.UnmarshalText([]byte(name))
	c.Path, p.captures = target.Path, append(p.captures, c)
	return c, err
}

// set gives the field text, which stands for s.Text[start:end]. What cannot be converted stays text.
func (c *capture) set(d *fields.Doc, text []byte, s *fields.Source, start, end int) (err error) {
	value := fields.Text(text)
	if c.conversion != unconverted {
		value, err = c.of(d, value, &c.Path)
	}
	if refusal := d.SetParsed(&c.Path, value, s, start, end); refusal != nil {
		return refusal
	}
	return err
}
