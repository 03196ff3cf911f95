package otlp

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"spillway/internal/jsonscan"
)

// cursor reads JSON that is known to be valid, in one pass. Walking with jsonscan
// would read each value again for every level above it, and OTLP has ten.
type cursor struct {
	b []byte
	i int
}

// peek returns the first byte of the next value, key or closer.
func (c *cursor) peek() byte {
	for ; c.i < len(c.b); c.i++ {
		if b := c.b[c.i]; b > ' ' && b != ',' && b != ':' {
			return b
		}
	}
	return '}'
}

// enter steps into an object or an array.
func (c *cursor) enter() {
	c.peek()
	c.i++
}

// more reports whether the open object or array goes on, and otherwise steps out of it.
func (c *cursor) more() bool {
	if c.peek()|0x20 != '}' {
		return true
	}
	c.i++
	return false
}

// text returns a string as it is written, with its quotes.
func (c *cursor) text() []byte {
	c.peek()
	return c.restOfText()
}

func (c *cursor) restOfText() []byte {
	start := c.i
	for c.i++; ; {
		c.i += bytes.IndexByte(c.b[c.i:], '"') + 1
		escapes := 0
		for c.b[c.i-2-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return c.b[start:c.i]
		}
	}
}

// skip returns a whole value.
func (c *cursor) skip() []byte {
	first, start := c.peek(), c.i
	switch first {
	case '"':
		c.text()
	case '{', '[':
		c.i++
		for depth := 1; depth > 0; {
			switch b := c.b[c.i]; {
			case b == '"':
				c.text()
				continue
			case b|0x20 == '{':
				depth++
			case b|0x20 == '}':
				depth--
			}
			c.i++
		}
	default:
		for c.i < len(c.b) && c.b[c.i] > ' ' && c.b[c.i] != ',' && c.b[c.i]|0x20 != '}' {
			c.i++
		}
	}
	return c.b[start:c.i]
}

func unquote(value []byte) []byte { return value[1 : len(value)-1] }

// usualEscapes must not have the backslash, which restOfText would count.
var usualEscapes = [256]byte{'"': '"', 'n': '\n', 't': '\t'}

// appendText is that function for the next value. A body is often JSON or a stack
// trace, with an escape every few bytes, so the usual ones are undone while its end is found.
func (c *cursor) appendText(dst []byte, tag uint64) []byte {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	c.peek()
	b := c.b[c.i+1:]
	if plain := b[:bytes.IndexByte(b, '"')]; bytes.IndexByte(plain, '\\') < 0 {
		c.i += len(plain) + len(`""`)
		return appendSized(dst, tag, plain)
	}
	dst, start := begin(dst, tag)
	for len(b) > 8 {
		word := binary.LittleEndian.Uint64(b)
		n := bits.TrailingZeros64((((word^'"'*ones)-ones)|((word^'\\'*ones)-ones))&^word&highs) / 8
		dst = binary.LittleEndian.AppendUint64(dst, word)
		if dst, b = dst[:len(dst)-8+n], b[n:]; n == 8 {
			continue
		}
		if b[0] == '"' || usualEscapes[b[1]] == 0 {
			break
		}
		dst, b = append(dst, usualEscapes[b[1]]), b[2:]
	}
	// The byte before the rest stands in for an opening quote.
	c.i = len(c.b) - len(b) - 1
	return end(jsonscan.AppendUnquoted(dst, c.restOfText()), start)
}

// appendText appends a JSON string as a string field.
func appendText(dst []byte, tag uint64, quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return appendSized(dst, tag, unquote(quoted))
	}
	dst, start := begin(dst, tag)
	return end(jsonscan.AppendUnquoted(dst, quoted), start)
}
