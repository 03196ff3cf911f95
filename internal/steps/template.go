package steps

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"spillway/internal/fields"
)

// Template is a value of set: a constant, or text in which {{ field }} and
// {{ field | fallback }} are filled in. A field alone keeps its type.
type Template struct {
	constant fields.Value
	blanks   []blank
	end      []byte
}

type blank struct {
	before   []byte
	field    fields.Path
	fallback fields.Value
}

// UnmarshalLiteral implements config.Literal.
func (t *Template) UnmarshalLiteral(text string, isString bool) error {
	// YAML has numbers that JSON lacks, such as 007 and 0x1f. They stay as they were written.
	if lower := []byte(strings.ToLower(text)); !isString && json.Valid(lower) {
		t.constant = fields.JSON(lower)
		return nil
	}
	for {
		before, rest, opened := strings.Cut(text, "{{")
		if !opened {
			break
		}
		inside, after, closed := strings.Cut(rest, "}}")
		if !closed {
			return errors.New("the template has a {{ with no }}")
		}
		name, fallback, hasFallback := strings.Cut(inside, "|")
		path, err := fields.ParsePath(strings.TrimSpace(name))
		if err == nil && strings.ContainsAny(strings.TrimSpace(name), "{}()\"' ") {
			err = errors.New("{{ }} holds a field's name, and may go on with | and a fallback")
		}
		if err != nil {
			return fmt.Errorf("in the template: %w", err)
		}
		b := blank{before: []byte(before), field: path}
		if hasFallback {
			b.fallback = fields.Text([]byte(strings.Trim(strings.TrimSpace(fallback), `"'`)))
		}
		t.blanks, text = append(t.blanks, b), after
	}
	if t.end = []byte(text); len(t.blanks) == 0 {
		t.constant = fields.Text(t.end)
	}
	return nil
}

// fill uses parts as scratch.
func (t *Template) fill(d *fields.Doc, parts *[][]byte) (fields.Value, error) {
	if len(t.blanks) == 0 {
		return t.constant, nil
	}
	*parts = (*parts)[:0]
	for i := range t.blanks {
		b := &t.blanks[i]
		value := d.Get(&b.field)
		if value.Type() == fields.Null {
			if value = b.fallback; !value.Exists() {
				return value, fault{&b.field, "is absent"}
			}
		}
		if len(t.blanks) == 1 && len(b.before)+len(t.end) == 0 {
			return value, nil
		}
		*parts = append(*parts, b.before, d.Text(value))
	}
	text := d.Spare()
	for _, part := range *parts {
		text = append(text, part...)
	}
	clear(*parts)
	return fields.Text(d.Keep(append(text, t.end...))), nil
}
