package jsonscan

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// AppendUnquoted appends the content of a string that Value has checked, which is
// never longer than the string. Bytes that are not UTF-8 stay as they are, and half
// of a surrogate pair becomes U+FFFD.
func AppendUnquoted(dst, quoted []byte) []byte {
	for s := quoted[1 : len(quoted)-1]; ; {
		i := bytes.IndexByte(s, '\\')
		if i < 0 {
			return append(dst, s...)
		}
		if dst, s = append(dst, s[:i]...), s[i:]; s[1] != 'u' {
			dst, s = append(dst, unescaped[s[1]]), s[2:]
			continue
		}
		const size = len(`\u0000`)
		c := codeUnit(s)
		if s = s[size:]; utf16.IsSurrogate(c) && bytes.HasPrefix(s, []byte(`\u`)) {
			if pair := utf16.DecodeRune(c, codeUnit(s)); pair != utf8.RuneError {
				c, s = pair, s[size:]
			}
		}
		dst = utf8.AppendRune(dst, c)
	}
}

func codeUnit(escape []byte) (c rune) {
	for _, digit := range escape[2:6] {
		if digit > '9' {
			digit = (digit | 0x20) - 'a' + 10 + '0'
		}
		c = c<<4 | rune(digit-'0')
	}
	return c
}
