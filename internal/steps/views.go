package steps

import (
	"bytes"
	"encoding/hex"
	"unicode"
	"unicode/utf8"

	"spillway/internal/jsonscan"
)

// maxEscapes is how many layers of escapes a mask looks through, such as those of a
// URL in JSON in a string of JSON.
const maxEscapes = 4

// views holds a text with one layer of escapes after another taken off: those of JSON,
// of URLs and of syslog's structured data. Typographic spaces and dashes count as escapes of plain ones.
type views [maxEscapes][]byte

var beginsEscape = [256]bool{'\\': true, '%': true, 0xc2: true, 0xe2: true}

func (v *views) size() (n int) {
	for _, view := range v {
		n += cap(view)
	}
	return n
}

// escapeAt appends what the start of text stands for, and returns how much of it that is.
func escapeAt(dst, text []byte) (out []byte, n int) {
	switch {
	case text[0] == '\\' && len(text) > 1 && text[1] == ']':
		return append(dst, ']'), 2
	case text[0] == '\\':
		c, n := jsonscan.Escape(text)
		return utf8.AppendRune(dst, c), n
	case text[0] == '%' && len(text) >= 3:
		if decoded, err := hex.AppendDecode(dst, text[1:3]); err == nil {
			return decoded, 3
		}
	case text[0] >= utf8.RuneSelf:
		if c, size := utf8.DecodeRune(text); unicode.Is(unicode.Zs, c) {
			return append(dst, ' '), size
		} else if unicode.Is(unicode.Dash, c) {
			return append(dst, '-'), size
		}
	}
	return append(dst, text[0]), 1
}

func mayHaveEscapes(text []byte) bool {
	if len(text) > 24 {
		return bytes.IndexByte(text, '\\') >= 0 || bytes.IndexByte(text, '%') >= 0 || bytes.IndexByte(text, 0xc2) >= 0 || bytes.IndexByte(text, 0xe2) >= 0
	}
	for _, c := range text {
		if beginsEscape[c] {
			return true
		}
	}
	return false
}

// unescape returns nil if text has no escapes. The result is valid until the next call for that depth.
func (v *views) unescape(text []byte, depth int) []byte {
	if depth == maxEscapes || !mayHaveEscapes(text) {
		return nil
	}
	view, done := v[depth][:0], 0
	for i := 0; i < len(text); i++ {
		if beginsEscape[text[i]] {
			var n int
			view, n = escapeAt(append(view, text[done:i]...), text[i:])
			done = i + n
			i = done - 1
		}
	}
	if v[depth] = append(view, text[done:]...); len(v[depth]) == len(text) {
		return nil
	}
	return v[depth]
}

func (v *views) plainest(text []byte) []byte {
	for depth := 0; ; depth++ {
		view := v.unescape(text, depth)
		if view == nil {
			return text
		}
		text = view
	}
}

// placeInEscaped turns sorted spans of the view of text into spans of text, in place.
func placeInEscaped(spans []span, text []byte) []span {
	var character [utf8.UTFMax]byte
	at, inView := 0, 0
	reach := func(place int) int {
		for inView < place {
			if !beginsEscape[text[at]] {
				at, inView = at+1, inView+1
				continue
			}
			decoded, n := escapeAt(character[:0], text[at:])
			at, inView = at+n, inView+len(decoded)
		}
		return at
	}
	for i, s := range spans {
		spans[i] = span{reach(s.start), reach(s.end)}
	}
	return spans
}
