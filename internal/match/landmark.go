package match

import (
	"bytes"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// landmark is text that every match has in it, behind a known number of spaces at
// most. Patterns for logs are mostly words with spaces between them, so a search
// need only start in the few words before each landmark.
type landmark struct {
	text   []byte
	spaces int
}

// unbounded is more spaces than are worth counting.
const unbounded = 1 << 16

// landmarkOf returns the longest, or one with no text.
func landmarkOf(tree *syntax.Regexp) (best landmark) {
	spaces := 0
	for _, part := range sequence(tree) {
		if text := literal(part); len(text) > len(best.text) && spaces < unbounded {
			best = landmark{[]byte(text), spaces}
		}
		spaces += mostSpaces(part)
	}
	return best
}

// sequence returns what every match consists of, in order.
func sequence(tree *syntax.Regexp) (parts []*syntax.Regexp) {
	if tree.Op != syntax.OpConcat && tree.Op != syntax.OpCapture {
		return []*syntax.Regexp{tree}
	}
	for _, sub := range tree.Sub {
		parts = append(parts, sequence(sub)...)
	}
	return parts
}

// literal returns the only bytes that tree matches, if there are such.
func literal(tree *syntax.Regexp) string {
	if tree.Op != syntax.OpLiteral || tree.Flags&syntax.FoldCase != 0 || slices.Contains(tree.Rune, utf8.RuneError) {
		return ""
	}
	return string(tree.Rune)
}

func mostSpaces(tree *syntax.Regexp) (most int) {
	for _, sub := range tree.Sub {
		if tree.Op == syntax.OpAlternate {
			most = max(most, mostSpaces(sub))
		} else {
			most += mostSpaces(sub)
		}
	}
	switch tree.Op {
	case syntax.OpLiteral:
		most = strings.Count(string(tree.Rune), " ")
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		most = 1
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(tree.Rune, 2) {
			if bounds[0] <= ' ' && ' ' <= bounds[1] {
				most = 1
			}
		}
	case syntax.OpStar, syntax.OpPlus:
		most = min(most, 1) * unbounded
	case syntax.OpRepeat:
		if tree.Max < 0 {
			most = min(most, 1) * unbounded
		} else {
			most *= tree.Max
		}
	}
	return min(most, unbounded)
}

// window returns the first and the last place, from a place on, at which a match with
// the next landmark can begin. Without one, first is beyond the text.
func (l *landmark) window(text []byte, from int) (first, last int) {
	if len(l.text) == 0 {
		return from, len(text)
	}
	n := bytes.Index(text[from:], l.text)
	if n < 0 {
		return len(text) + 1, len(text)
	}
	first, last = from+n, from+n
	for spaces := 0; first > from; first-- {
		if text[first-1] == ' ' {
			if spaces++; spaces > l.spaces {
				break
			}
		}
	}
	return first, last
}
