package fields

import (
	"bytes"

	"spillway/internal/jsonscan"
)

// Value is what a field holds. Its bytes are never changed, and are valid until
// the Doc that it came from is reset. The zero value is an absent field.
type Value struct {
	bytes []byte
	form  form
}

type form uint8

const (
	absent form = iota
	asText      // a string, unescaped
	asJSON      // any value, as written
)

// Text returns the value that is the string s.
func Text(s []byte) Value { return Value{s, asText} }

// JSON returns the value that is written b, which must be valid and unpadded.
func JSON(b []byte) Value { return Value{b, asJSON} }

// Type is one of JSON's.
type Type uint8

// The types. An absent field counts as Null.
const (
	Null Type = iota
	String
	Number
	Bool
	Object
	Array
)

// Exists reports whether the field is there, if only as null.
func (v Value) Exists() bool { return v.form != absent }

// Type returns v's type.
func (v Value) Type() Type {
	switch v.form {
	case asText:
		return String
	case absent:
		return Null
	}
	switch v.bytes[0] {
	case '"':
		return String
	case 'n':
		return Null
	case 't', 'f':
		return Bool
	case '{':
		return Object
	case '[':
		return Array
	}
	return Number
}

// Text returns a string without its quotes and escapes, nothing for null, and
// any other value as it is written.
func (d *Doc) Text(v Value) []byte {
	switch {
	case v.form != asJSON:
		return v.bytes
	case v.bytes[0] == '"':
		return d.unescape(v.bytes[1 : len(v.bytes)-1])
	case v.bytes[0] == 'n':
		return nil
	}
	return v.bytes
}

func (d *Doc) unescape(s []byte) []byte {
	if bytes.IndexByte(s, '\\') < 0 {
		return s
	}
	return d.unescapeSlowly(s)
}

//go:noinline
func (d *Doc) unescapeSlowly(s []byte) []byte {
	return d.Keep(jsonscan.AppendUnescaped(d.Spare(), s))
}

// AppendJSON appends v as JSON, in which bytes that are not UTF-8 stay.
func (d *Doc) AppendJSON(dst []byte, v Value) []byte {
	switch v.form {
	case asJSON:
		return append(dst, v.bytes...)
	case absent:
		return append(dst, "null"...)
	}
	dst, rough := d.json.AppendVerbatim(dst, v.bytes)
	d.rough = d.rough || rough
	return dst
}

var plainInKey = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// escapeKey returns name as the inside of a JSON string.
func (d *Doc) escapeKey(name []byte) []byte {
	for _, c := range name {
		if !plainInKey[c] {
			quoted := d.Keep(d.AppendJSON(d.Spare(), Text(name)))
			return quoted[1 : len(quoted)-1]
		}
	}
	return name
}

// Spare returns an empty buffer to append to and pass to Keep, with no other call
// between the two but AppendJSON.
func (d *Doc) Spare() []byte { return d.arena[len(d.arena):] }

// Keep makes what was appended to Spare last until the next Reset.
func (d *Doc) Keep(b []byte) []byte {
	if used := len(d.arena); len(b) <= cap(d.arena)-used {
		d.arena = d.arena[:used+len(b)]
	} else {
		d.spilled += len(b) // append has moved it
	}
	return b[:len(b):len(b)]
}
