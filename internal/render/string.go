package render

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unicode/utf8"
)

const (
	ones  = 0x0101010101010101 // times a byte, that byte in each place of a word
	highs = 0x80 * ones

	// maxPiece bounds the room that is set aside for escapes at a time.
	maxPiece = 1024

	replacement = string(utf8.RuneError)
	hexDigits   = "0123456789abcdef"
)

// shortEscape holds the character after the backslash, where JSON has one.
var shortEscape = [256]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// plain marks the bytes that go into a string as they are and need no check:
// printable ASCII other than the quote and the backslash.
var plain = func() (table [256]bool) {
	for c := range table {
		table[c] = special(uint64(c))&0x80 == 0
	}
	return table
}()

// special sets the top bit of the first byte of w that is not plain, and of no
// byte before it. The other bits mean nothing.
func special(w uint64) uint64 {
	controlOrQuote := (w ^ 0x02*ones) - 0x21*ones // the XOR moves '"' next to the controls
	backslash := (w ^ '\\'*ones) - ones
	delOrAbove := w + ones // 0xff wraps, but the first term has caught it
	return controlOrQuote | backslash | delOrAbove
}

func word(b []byte) uint64 { return binary.LittleEndian.Uint64(b) }

// isPlain reports whether all of s is plain.
func isPlain(s []byte) bool {
	const size = 32
	last := len(s) - size
	if last < 0 && len(s) >= 8 {
		found := special(word(s[len(s)-8:]))
		for ; len(s) > 8; s = s[8:] {
			found |= special(word(s))
		}
		return found&highs == 0
	} else if last < 0 {
		for _, c := range s {
			if !plain[c] {
				return false
			}
		}
		return true
	}
	for i := 0; ; i = min(i+size, last) { // the last block overlaps the one before
		b := (*[size]byte)(s[i : i+size])
		if (special(word(b[:]))|special(word(b[8:]))|special(word(b[16:]))|special(word(b[24:])))&highs != 0 {
			return false
		}
		if i == last {
			return true
		}
	}
}

// appendString appends s as a JSON string.
func (r *JSON) appendString(dst, s []byte) []byte {
	dst = append(dst, '"')
	if r.plain || isPlain(s) {
		return append(append(dst, s...), '"')
	}
	return r.appendEscaped(dst, s)
}

// appendEscaped ends a string with s.
func (r *JSON) appendEscaped(dst, s []byte) []byte {
	for len(s) > 0 {
		piece := s[:min(len(s), maxPiece)]
		dst = slices.Grow(dst, 2*len(piece))
		written, read := copyASCII(dst[len(dst):cap(dst)], piece)
		dst, s = dst[:len(dst)+written], s[read:]
		if read < len(piece) {
			dst, s = r.appendRunes(dst, s)
		}
	}
	return append(dst, '"')
}

// copyASCII writes s for as long as its bytes are plain or have short escapes.
// It needs twice the room of s.
func copyASCII(dst, s []byte) (written, read int) {
	for read < len(s) {
		if read+8 <= len(s) {
			// A word is written whole, and counts up to its first special byte.
			w := word(s[read : read+8])
			binary.LittleEndian.PutUint64(dst[written:written+8], w)
			found := special(w) & highs
			if found == 0 {
				written, read = written+8, read+8
				continue
			}
			n := bits.TrailingZeros64(found) >> 3
			written, read = written+n, read+n
		}
		c := s[read]
		if !plain[c] {
			if c = shortEscape[c]; c == 0 {
				break
			}
			dst[written] = '\\'
			written++
		}
		dst[written] = c
		written, read = written+1, read+1
	}
	return written, read
}

// appendRunes appends the printable non-ASCII characters that s begins with, or
// else one control character or invalid byte. It returns the rest of s.
func (r *JSON) appendRunes(dst, s []byte) (out, rest []byte) {
	const firstPrintable = 0xa0 // after DEL and the C1 controls
	c, size := utf8.DecodeRune(s)
	if c < firstPrintable {
		return append(dst, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&0xf]), s[size:]
	}
	if size == 1 {
		if r.replaced = true; r.verbatim {
			return append(dst, s[0]), s[1:]
		}
		return append(dst, replacement...), s[1:]
	}
	n := 0
	for c >= firstPrintable && size > 1 {
		n += size
		c, size = utf8.DecodeRune(s[n:])
	}
	return append(dst, s[:n]...), s[n:]
}
