package otlp

import (
	"bytes"
	"math"
	"strconv"
	"unicode/utf8"

	"spillway/internal/event"
)

const (
	// slack covers a key with a number or a time, and what the renderer sets aside.
	slack     = 2200
	textPiece = 4 << 10
	// maxEscape is the most that one byte becomes in a JSON string.
	maxEscape = len(`\u0000`)
)

// room reports whether to go on writing, and if so leaves space for n bytes and the slack.
func (d *decoder) room(n int) bool {
	return d.fault == nil && len(d.out)+n+slack <= cap(d.out) || d.grow(n)
}

func (d *decoder) grow(n int) bool {
	if d.fault == nil && len(d.out) > d.limits.EventSize {
		d.fault = ErrTooLarge
	}
	if d.fault != nil || d.err != nil {
		return false
	}
	d.out, d.err = d.memory.Resize(d.out, max(len(d.out)+n+slack, min(2*cap(d.out), d.limits.EventSize+slack)))
	return d.err == nil
}

func (d *decoder) write(s string) {
	if d.room(0) {
		d.out = append(d.out, s...)
	}
}

// enclose makes an object or an array of the items since first, each of which begins with a comma.
func (d *decoder) enclose(first int, opener byte) {
	if !d.room(0) {
		return
	}
	if len(d.out) == first {
		d.out = append(d.out, ',')
	}
	d.out[first] = opener
	d.out = append(d.out, opener+2) // in ASCII, ] and } are two on
}

// list writes the fields that have tag, inside depth other objects and arrays.
func (d *decoder) list(message []byte, tag uint64, opener byte, depth int, item func(*decoder, []byte, int)) {
	if !d.canNest(depth) {
		return
	}
	first, f := len(d.out), fields{rest: message}
	for f.next() {
		if f.tag == tag && d.room(0) {
			d.out = append(d.out, ',')
			item(d, f.bytes, depth+1)
		}
	}
	d.finished(&f)
	d.enclose(first, opener)
}

func (d *decoder) canNest(depth int) bool {
	if depth >= d.limits.Depth && d.fault == nil {
		d.fault = ErrTooDeep
	}
	return d.fault == nil
}

func (d *decoder) pair(message []byte, depth int) {
	var key, value []byte
	f := fields{rest: message}
	for f.next() {
		switch f.tag {
		case pairKey:
			key = f.bytes
		case pairValue:
			d.once(&value, &f)
		}
	}
	d.finished(&f)
	if !isMarkLike(key) {
		d.text(key)
	} else if d.room(len(key)) {
		d.out = append(append(append(d.out, `"$`...), key...), '"')
	}
	d.write(":")
	d.value(value, depth)
}

// value writes an AnyValue.
func (d *decoder) value(message []byte, depth int) {
	var last fields
	f := fields{rest: message}
	for f.next() {
		switch f.tag {
		case valueArray, valuePairs:
			if f.tag == last.tag {
				d.err = ErrMalformed // as in once
			}
			fallthrough
		case valueString, valueBool, valueInt, valueDouble, valueBytes:
			last.tag, last.bytes, last.number = f.tag, f.bytes, f.number
		}
	}
	if d.finished(&f); !d.room(0) {
		return
	}
	switch last.tag {
	case valueString:
		d.text(last.bytes)
	case valueBool:
		d.out = strconv.AppendBool(d.out, last.number != 0)
	case valueInt:
		d.out = strconv.AppendInt(d.out, int64(last.number), 10)
	case valueDouble:
		d.double(math.Float64frombits(last.number), depth)
	case valueArray:
		d.list(last.bytes, listItem, '[', depth, (*decoder).value)
	case valuePairs:
		d.list(last.bytes, listItem, '{', depth, (*decoder).pair)
	case valueBytes:
		d.bytes(last.bytes, depth)
	default:
		d.out = append(d.out, "null"...)
	}
}

func (d *decoder) double(x float64, depth int) {
	switch size := math.Abs(x); {
	case (math.IsNaN(x) || math.IsInf(x, 0)) && !d.canNest(depth):
	case math.IsNaN(x):
		d.write(`{"` + markDouble + `":"NaN"}`)
	case math.IsInf(x, 1):
		d.write(`{"` + markDouble + `":"Infinity"}`)
	case math.IsInf(x, -1):
		d.write(`{"` + markDouble + `":"-Infinity"}`)
	case size >= 1e21 || size != 0 && size < 1e-6:
		d.out = strconv.AppendFloat(d.out, x, 'e', -1, 64)
	default:
		start := len(d.out)
		if d.out = strconv.AppendFloat(d.out, x, 'f', -1, 64); bytes.IndexByte(d.out[start:], '.') < 0 {
			d.out = append(d.out, ".0"...)
		}
	}
}

// bytes are not written as base64, in which a mask would find nothing.
func (d *decoder) bytes(b []byte, depth int) {
	if !d.canNest(depth) {
		return
	}
	if utf8.Valid(b) {
		d.write(`{"` + markBytes + `":`)
		d.text(b)
		d.write("}")
		return
	}
	d.write(`{"` + markBinary + `":"`)
	var letters [2 * 64]byte
	for len(b) > 0 && d.room(0) {
		n, piece := min(len(b), len(letters)/2), letters[:0]
		for _, c := range b[:n] {
			piece = utf8.AppendRune(piece, rune(c))
		}
		d.unquoted(piece)
		b = b[n:]
	}
	d.write(`"}`)
}

// text writes a string. Bytes that are not UTF-8 are kept, as they are in JSON from any source.
func (d *decoder) text(s []byte) {
	if len(s) <= textPiece && d.room(maxEscape*len(s)) {
		if out, exact := d.json.AppendText(d.out, s); exact {
			d.out = out
			return
		}
	}
	d.write(`"`)
	for len(s) > 0 && d.room(maxEscape*textPiece) {
		n := validPrefix(s[:min(len(s), textPiece)])
		if n > 0 {
			d.unquoted(s[:n])
		} else {
			d.out, d.flags, n = append(d.out, s[0]), event.Rough, 1
		}
		s = s[n:]
	}
	d.write(`"`)
}

// unquoted writes valid UTF-8 into a string that is open.
func (d *decoder) unquoted(s []byte) {
	last := len(d.out) - 1
	covered := d.out[last]
	d.out = d.json.AppendString(d.out[:last], s)
	d.out[last], d.out = covered, d.out[:len(d.out)-1]
}

func validPrefix(s []byte) (n int) {
	if utf8.Valid(s) {
		return len(s)
	}
	for {
		c, size := utf8.DecodeRune(s[n:])
		if c == utf8.RuneError && size <= 1 {
			return n
		}
		n += size
	}
}
