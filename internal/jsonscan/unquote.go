package jsonscan

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

// AppendUnquoted appends the content of a string that Value has checked, which is
// never longer than the string. Bytes that are not UTF-8 stay as they are, and half
// of a surrogate pair becomes U+FFFD.
func AppendUnquoted(dst, quoted []byte) []byte { return AppendUnescaped(dst, quoted[1:len(quoted)-1]) }

// AppendUnescaped appends what the inside of a JSON string stands for. Bytes that
// are not UTF-8 stay, and so does a backslash that begins no escape.
func AppendUnescaped(dst, s []byte) []byte {
	for {
		i := bytes.IndexByte(s, '\\')
		if i < 0 {
			return append(dst, s...)
		}
		c, n := Escape(s[i:])
		dst, s = utf8.AppendRune(append(dst, s[:i]...), c), s[i+n:]
	}
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// Escape reads the escape at the start of s, which is a backslash. If there is none, n is 1.
func Escape(s []byte) (c rune, n int) {
	if len(s) > 1 && shortEscapes[s[1]] != 0 {
		return rune(shortEscapes[s[1]]), 2
	}
	switch c = codeUnit(s); {
	case c < 0:
		return '\\', 1
	case !utf16.IsSurrogate(c):
		return c, 6
	}
	if c = utf16.DecodeRune(c, codeUnit(s[6:])); c == utf8.RuneError {
		return c, 6
	}
	return c, 12
}

// codeUnit reads \uXXXX, or returns -1.
func codeUnit(s []byte) (c rune) {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return -1
	}
	for _, digit := range s[2:6] {
		switch {
		case digit-'0' <= 9:
			c = c<<4 | rune(digit-'0')
		case digit|0x20-'a' <= 5:
			c = c<<4 | rune(digit|0x20-'a'+10)
		default:
			return -1
		}
	}
	return c
}
