// Package jsonscan finds the end of a JSON value and checks it, in one pass.
//
// It is the costliest step on the way in. No library both validates strictly and
// tells where a value ends, whether it was cut short, how deep it nests and
// whether it can be sent on as it is. A fuzz test holds it to encoding/json.
package jsonscan

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"unicode/utf8"
)

var (
	// ErrIncomplete means that the input ends before the value does. A number
	// is incomplete until something follows it.
	ErrIncomplete = errors.New("the JSON is cut off")
	// ErrSyntax means that the input is not JSON.
	ErrSyntax = errors.New("not valid JSON")
	// ErrTooDeep means that the value nests deeper than allowed.
	ErrTooDeep = errors.New("the JSON nests too deep")
)

const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

// Scanner holds scratch space. The zero value is ready.
type Scanner struct {
	closers []byte // of the open objects and arrays around the innermost
	initial [16]byte
}

// Value checks the value that starts at b[0], and returns its length, or the
// offset of the fault. Rough values span lines or are not valid UTF-8; bytes
// that are not UTF-8 are no fault inside a string.
//
// This is one function of gotos since calls would cost more than the work.
func (s *Scanner) Value(b []byte, maxDepth int) (n int, rough bool, err error) {
	if s.closers == nil {
		s.closers = s.initial[:0]
	}
	var (
		outer  = s.closers[:0]
		closer byte   // of the innermost open object or array; 0 outside any
		seen   uint64 // every byte of every string, ORed together
		isKey  bool
		i      int
		c      byte
	)

value:
	if i >= len(b) {
		return len(b), false, ErrIncomplete
	}
	switch c = b[i]; c {
	case '"':
		isKey = false
	case '{', '[':
		if len(outer) >= maxDepth {
			return i, false, ErrTooDeep
		}
		outer, closer = append(outer, closer), c+2 // in ASCII, ] and } are two on
		s.closers = outer
		if i, rough = skipSpace(b, i+1, rough); i < len(b) && b[i] == closer {
			goto afterValue
		} else if c == '[' {
			goto value
		}
		goto key
	case ' ', '\t', '\n', '\r':
		i, rough = skipSpace(b, i, rough)
		goto value
	default:
		if i, err = skipScalar(b, i); err != nil {
			return i, false, err
		}
		goto afterValue
	}

text:
	for i++; ; {
		if i+8 <= len(b) {
			// The lowest bit of stops marks the first quote, backslash or control
			// character. Flipping bit 1 puts the quote next to the controls.
			word := binary.LittleEndian.Uint64(b[i:])
			seen |= word
			stops := (((word ^ 0x02*ones) - 0x21*ones) | ((word ^ '\\'*ones) - ones)) &^ word & highs
			if stops == 0 {
				i += 8
				continue
			}
			i += bits.TrailingZeros64(stops) / 8
		} else if i >= len(b) {
			return len(b), false, ErrIncomplete
		}
		if c = b[i]; c == '"' {
			break
		}
		switch {
		case c == '\\' && i+1 < len(b) && b[i+1] == '"': // JSON in a string is full of these
			i += 2
		case c == '\\':
			if i, err = skipEscape(b, i); err != nil {
				return i, false, err
			}
		case c < ' ':
			return i, false, ErrSyntax
		default:
			seen |= uint64(c)
			i++
		}
	}
	i++
	if isKey {
		if i >= len(b) || b[i] != ':' {
			if i, rough = skipSpace(b, i, rough); i >= len(b) || b[i] != ':' {
				return i, false, faultAt(b, i)
			}
		}
		i++
		goto value
	}

afterValue:
	if closer == 0 {
		return i, rough || seen&highs != 0 && !utf8.Valid(b[:i]), nil
	}
	if i >= len(b) {
		return len(b), false, ErrIncomplete
	}
	switch c = b[i]; c {
	case ',':
		if i++; closer == ']' {
			goto value
		}
	case closer:
		outer, closer = outer[:len(outer)-1], outer[len(outer)-1]
		i++
		goto afterValue
	case ' ', '\t', '\n', '\r':
		i, rough = skipSpace(b, i, rough)
		goto afterValue
	default:
		return i, false, ErrSyntax
	}

key:
	if i >= len(b) || b[i] != '"' {
		if i, rough = skipSpace(b, i, rough); i >= len(b) || b[i] != '"' {
			return i, false, faultAt(b, i)
		}
	}
	isKey = true
	goto text
}

func faultAt(b []byte, i int) error {
	if i >= len(b) {
		return ErrIncomplete
	}
	return ErrSyntax
}

// skipSpace also returns whether it, or an earlier call, passed a line break.
func skipSpace(b []byte, i int, multiline bool) (int, bool) {
	for ; i < len(b); i++ {
		if c := b[i]; c == '\n' || c == '\r' {
			multiline = true
		} else if c != ' ' && c != '\t' {
			break
		}
	}
	return i, multiline
}

func skipEscape(b []byte, i int) (int, error) {
	if i++; i >= len(b) {
		return i, ErrIncomplete
	}
	switch b[i] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 1, nil
	case 'u':
		for range 4 {
			if i++; i >= len(b) || b[i]-'0' > 9 && (b[i]|0x20)-'a' > 5 {
				return i, faultAt(b, i)
			}
		}
		return i + 1, nil
	}
	return i, ErrSyntax
}

func skipScalar(b []byte, i int) (int, error) {
	switch b[i] {
	case 't':
		return skipWord(b, i, "true")
	case 'f':
		return skipWord(b, i, "false")
	case 'n':
		return skipWord(b, i, "null")
	case '-':
		i++
	}
	ok := true
	if i < len(b) && b[i] == '0' {
		i++
	} else {
		i, ok = skipDigits(b, i)
	}
	if ok && i < len(b) && b[i] == '.' {
		i, ok = skipDigits(b, i+1)
	}
	if ok && i < len(b) && b[i]|0x20 == 'e' {
		if i++; i < len(b) && (b[i] == '+' || b[i] == '-') {
			i++
		}
		i, ok = skipDigits(b, i)
	}
	if !ok || i >= len(b) {
		return i, faultAt(b, i)
	}
	return i, nil
}

func skipDigits(b []byte, start int) (end int, found bool) {
	for end = start; end < len(b) && b[end]-'0' <= 9; {
		end++
	}
	return end, end > start
}

func skipWord(b []byte, i int, word string) (int, error) {
	for k := range len(word) {
		if i+k >= len(b) || b[i+k] != word[k] {
			return i + k, faultAt(b, i+k)
		}
	}
	return i + len(word), nil
}
