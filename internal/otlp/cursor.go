package otlp

import (
	"bytes"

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

// appendText appends a JSON string as a string field.
func appendText(dst []byte, tag uint64, quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return appendSized(dst, tag, unquote(quoted))
	}
	dst, start := begin(dst, tag)
	return end(jsonscan.AppendUnquoted(dst, quoted), start)
}
