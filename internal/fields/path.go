package fields

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Path names a field, or with meta. in front, something beside the event. A dot
// leads into an object, or is part of a key: a.b is in {"a":{"b":1}} and in
// {"a.b":1}. A dot at the start makes .meta the event's own field of that name.
type Path struct {
	name   string // below the event, or below meta.fields
	meta   metaKey
	dotted bool
	key    []byte // name, as the inside of a JSON string
}

// ParsePath reads a path.
func ParsePath(text string) (Path, error) {
	rest, isMeta := strings.CutPrefix(text, "meta.")
	if !isMeta {
		return fieldPath(strings.TrimPrefix(text, "."), notMeta)
	}
	if name, ok := strings.CutPrefix(rest, "fields."); ok {
		return fieldPath(name, metaFields)
	}
	if i := slices.Index(metaNames[:], rest); i > 0 {
		return Path{meta: metaKey(i)}, nil
	}
	return Path{}, fmt.Errorf("meta has only %s; an event's own field of that name is .meta", strings.Join(metaNames[1:], ", "))
}

func fieldPath(name string, meta metaKey) (Path, error) {
	if name == "" || strings.ContainsFunc(name, unicode.IsControl) {
		return Path{}, errors.New("a field's name is not empty, and has no control characters")
	}
	return Path{name: name, meta: meta, dotted: strings.Contains(name, "."), key: new(Doc).escapeKey([]byte(name))}, nil
}

// MustPath is ParsePath for constants.
func MustPath(text string) Path {
	p, err := ParsePath(text)
	if err != nil {
		panic("BUG: " + err.Error())
	}
	return p
}

// UnmarshalText reads a path.
func (p *Path) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePath(string(text))
	return err
}

func (p Path) String() string {
	switch {
	case p.meta == notMeta && strings.HasPrefix(p.name, "meta."):
		return "." + p.name
	case p.meta == notMeta:
		return p.name
	case p.name != "":
		return "meta.fields." + p.name
	}
	return "meta." + metaNames[p.meta]
}

// IsZero reports whether p names nothing.
func (p Path) IsZero() bool { return p.name == "" && p.meta == notMeta }

// IsMeta reports whether p names something beside the event.
func (p Path) IsMeta() bool { return p.meta != notMeta }

// IsTime reports whether p is meta.time.
func (p Path) IsTime() bool { return p.meta == metaTime }

// Equal reports whether both name the same.
func (p *Path) Equal(other *Path) bool { return p.meta == other.meta && p.name == other.name }

// Covers reports whether other is p, or is nested in it.
func (p *Path) Covers(other *Path) bool {
	rest, begins := strings.CutPrefix(other.name, p.name)
	return p.meta == other.meta && begins && (p.name == "" || rest == "" || rest[0] == '.')
}

// Overlaps reports whether either covers the other.
func (p *Path) Overlaps(other *Path) bool { return p.Covers(other) || other.Covers(p) }

// Leaf is the last part of a field's name.
func (p *Path) Leaf() string { return p.name[strings.LastIndexByte(p.name, '.')+1:] }

// inTree reports whether p names a member of an object.
func (p *Path) inTree() bool { return p.name != "" }

// Writable returns why p cannot be set, or nil.
func (p Path) Writable() error {
	switch {
	case p.meta == metaSource:
		return errors.New("meta.source is the source's name in the config; Splunk's source is meta.splunk_source")
	case p.meta == metaFields && p.name == "":
		return errors.New("name one of the indexed fields, as in meta.fields.team")
	case p.meta != notMeta && p.meta < metaFields:
		return fmt.Errorf("%s can only be read", p)
	}
	return nil
}

// Removable returns why p cannot be removed, or nil.
func (p Path) Removable() error {
	if p.meta == metaPeer || p.meta == metaFields {
		return nil
	}
	return p.Writable()
}

// relation is how a key stands to what is left of a path.
type relation uint8

const (
	unrelated relation = iota
	same
	above // the path goes on inside the key's value
	below // the key is the path, a dot and more
)

func relate(key []byte, path string) relation {
	switch n, m := len(key), len(path); {
	case n == m:
		if string(key) == path {
			return same
		}
	case n < m:
		if path[n] == '.' && string(key) == path[:n] {
			return above
		}
	case key[m] == '.' && string(key[:m]) == path:
		return below
	}
	return unrelated
}
