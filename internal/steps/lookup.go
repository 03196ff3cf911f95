package steps

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"spillway/internal/config"
	"spillway/internal/fields"
)

// Lookup adds to an event the row of a CSV file that one of its fields names.
type Lookup struct {
	File       string      `yaml:"file" required:"true"`
	By         fields.Path `yaml:"by" required:"true"`
	Column     string      `yaml:"column"`
	Add        []string    `yaml:"add" single:"true"`
	Into       Own         `yaml:"into"`
	IgnoreCase bool        `yaml:"ignore_case" default:"false"`

	targets []fields.Path
	rows    map[string][]fields.Value // for each target; absent for an empty cell
}

// Check implements config.Checker. It reads the file.
func (l *Lookup) Check(c *config.Check) {
	if c.Foreign() {
		c.Fault("file", "steps that are sent to a node cannot read its files")
	}
	if c.Failed() {
		return
	}
	sheet, err := readSheet(l.File)
	if err != nil {
		c.Fault("file", "%v", err)
		return
	}
	column := func(key, name string) int {
		i := slices.IndexFunc(sheet.header, func(title string) bool { return strings.EqualFold(title, name) })
		if i < 0 {
			c.Fault(key, "the file has no column %q; its header, on line %d, has %q", name, sheet.headerLine, sheet.header)
		}
		return i
	}
	key := column("column", cmp.Or(l.Column, l.By.String()))
	names := l.Add
	if names == nil {
		names = slices.DeleteFunc(slices.Clone(sheet.header), func(title string) bool { return title == "" || key >= 0 && title == sheet.header[key] })
	}
	var added []int
	for i, name := range names {
		if !l.Into.IsZero() && !strings.HasPrefix(name, "meta.") {
			name = l.Into.String() + "." + name
		}
		var target Target
		if err := target.UnmarshalText([]byte(name)); err != nil {
			c.Fault("file", "the column %q: %v", names[i], err)
		}
		l.targets, added = append(l.targets, target.Path), append(added, column("add", names[i]))
	}
	if c.Failed() {
		return
	} else if len(added) == 0 {
		c.Fault("file", "has only the column that is looked up, and so nothing to add")
	} else if err := l.index(sheet, key, added); err != nil {
		c.Fault("file", "%v", err)
	}
}

func (l *Lookup) index(sheet *sheet, keyColumn int, added []int) error {
	l.rows = make(map[string][]fields.Value, len(sheet.rows))
	first := map[string]*row{}
	for i := range sheet.rows {
		r := &sheet.rows[i]
		key := string(l.appendKey(nil, []byte(r.cells[keyColumn])))
		if other := first[key]; other != nil && slices.ContainsFunc(added, func(c int) bool { return r.cells[c] != other.cells[c] }) {
			return fmt.Errorf("lines %d and %d have the same %s, and differ", other.line, r.line, sheet.header[keyColumn])
		} else if key == "" {
			continue
		}
		values := make([]fields.Value, len(added))
		for k, column := range added {
			if r.cells[column] != "" {
				values[k] = fields.Text([]byte(r.cells[column]))
			}
		}
		l.rows[key], first[key] = values, r
	}
	return nil
}

func (l *Lookup) appendKey(dst, key []byte) []byte {
	if key = bytes.TrimSpace(key); l.IgnoreCase {
		return appendLower(dst, key)
	}
	return append(dst, key...)
}

func (l *Lookup) apply(d *fields.Doc) (failure error) {
	key := d.Text(d.Get(&l.By))
	for i, value := range l.rows[string(d.Keep(l.appendKey(d.Spare(), key)))] {
		if value.Exists() {
			failure = cmp.Or(failure, d.Set(&l.targets[i], value))
		}
	}
	return failure
}

func appendLower(dst, text []byte) []byte {
	for len(text) > 0 {
		c, size := utf8.DecodeRune(text)
		dst, text = utf8.AppendRune(dst, unicode.ToLower(c)), text[size:]
	}
	return dst
}
