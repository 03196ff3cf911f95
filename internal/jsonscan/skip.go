package jsonscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// These read JSON that has been checked, and so do a fraction of the work. On
// other input they end, within bounds, with an answer that means nothing.

// Cursor steps through the members of an object, or the elements of an array.
type Cursor struct {
	// Key is as written, without quotes. In an array it is nil.
	Key, Value []byte

	b []byte
	i int
}

// Over returns a cursor before the first item of the object or array that b is.
func Over(b []byte) Cursor { return Cursor{b: b, i: 1} }

// Next moves to the next item, if there is one.
func (c *Cursor) Next() bool {
	b := c.b
	i := skipTo(b, c.i, ',')
	if i >= len(b)-1 {
		return false
	}
	if b[0] == '{' {
		end := StringEnd(b, i)
		if end >= len(b) {
			return false
		}
		c.Key = b[i+1 : end-1]
		if i = skipTo(b, end, ':'); i >= len(b) {
			return false
		}
	}
	if b[i] == '"' {
		c.i = StringEnd(b, i)
	} else {
		c.i = ValueEnd(b, i)
	}
	c.Value = b[i:c.i]
	return true
}

func skipTo(b []byte, i int, separator byte) int {
	for i < len(b) && (b[i] == separator || b[i] <= ' ') {
		i++
	}
	return i
}

// StringEnd returns the place behind the string that opens at b[i].
func StringEnd(b []byte, i int) int {
	for start := i; ; {
		i++
		// Most strings end within a word or two, where a call would cost more.
		if i+16 <= len(b) {
			if found := quotes(b[i:]); found != 0 {
				i += bits.TrailingZeros64(found) / 8
				goto quote
			}
			if found := quotes(b[i+8:]); found != 0 {
				i += 8 + bits.TrailingZeros64(found)/8
				goto quote
			}
			i += 16
		}
		if n := bytes.IndexByte(b[i:], '"'); n >= 0 {
			i += n
		} else {
			return len(b)
		}
	quote:
		before := i - 1
		for b[before] == '\\' && before > start {
			before--
		}
		if (i-before)&1 == 1 {
			return i + 1
		}
	}
}

func quotes(b []byte) uint64 {
	word := binary.LittleEndian.Uint64(b) ^ '"'*ones
	return (word - ones) &^ word & highs
}

// ValueEnd returns the place behind the value that starts at b[i].
func ValueEnd(b []byte, i int) int {
	if c := b[i]; c != '{' && c != '[' && c != '"' {
		for i++; i < len(b) && b[i] > ' ' && b[i] != ',' && b[i]|0x20 != '}'; {
			i++
		}
		return i
	}
	for depth := 0; i < len(b); {
		switch b[i] {
		case '"':
			i = StringEnd(b, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if i++; depth == 0 {
			break
		}
	}
	return i
}

// NumberLen returns the length of the number that b begins with and goes on from, or 0.
func NumberLen(b []byte) int {
	if n, err := skipScalar(b, 0); err == nil && b[0] <= '9' {
		return n
	}
	return 0
}
