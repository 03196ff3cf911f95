package steps

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// The built-in patterns are written out, since a regex would cost ten times as much
// and could not check a sum. Each errs toward finding too much.

type byteSet [256]bool

func setOf(members string) (set byteSet) {
	for i := range len(members) {
		set[members[i]] = true
	}
	return set
}

const (
	digits  = "0123456789"
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

var (
	digitSet = setOf(digits)
	hexSet   = setOf(digits + "abcdefABCDEF")
	cardSet  = setOf(digits + " -.+")
	gapSet   = setOf(" -")
	ipv4Set  = setOf(digits + ".")

	localSet, domainSet = withWide(setOf(digits + letters + "._%+-'")), withWide(setOf(digits + letters + ".-_"))
)

func withWide(set byteSet) byteSet {
	for c := utf8.RuneSelf; c < len(set); c++ {
		set[c] = true
	}
	return set
}

// after returns the end of the run of members that goes on at a place.
func (set *byteSet) after(text []byte, at int) int {
	for at < len(text) && set[text[at]] {
		at++
	}
	return at
}

// before returns the start of the run of members that ends at a place.
func (set *byteSet) before(text []byte, at int) int {
	for at > 0 && set[text[at-1]] {
		at--
	}
	return at
}

// nextRun finds the next run of at least length members, and looks at few of the other bytes.
func (set *byteSet) nextRun(text []byte, from, length int) (run span, found bool) {
	for known := from; from+length <= len(text); {
		at := from + length
		for at > known && set[text[at-1]] {
			at--
		}
		if at == known {
			return span{from, set.after(text, from+length)}, true
		}
		from, known = at, from+length
	}
	return run, false
}

const (
	minCard, maxCard = 13, 19
	maxGap           = len(" - ")
	// A hash or a trace id has at least minHash hex digits, and may have a run of decimal ones by chance.
	minHash = 32
)

// findCards finds 13 to 19 digits that pass Luhn's check, in one group or in several.
func findCards(spans []span, text []byte) []span {
	for run, found := cardSet.nextRun(text, 0, minCard); found; run, found = cardSet.nextRun(text, run.end, minCard) {
		for start := run.start; start+minCard <= run.end; start++ {
			if digitSet[text[start]] {
				if end := cardAt(text, start); end > 0 {
					spans = append(spans, span{start, end})
				}
				start = digitSet.after(text, start)
			}
		}
	}
	return spans
}

// cardAt returns the end of the longest card number that begins with a group of digits, or 0.
func cardAt(text []byte, start int) (end int) {
	var number [maxCard]byte
	n, separator := 0, byte(0)
	for at := start; ; at++ {
		group := text[at:digitSet.after(text, at)]
		isFirst, longest := n == 0, 8
		if at += len(group); separator == '.' {
			longest = 6 // any more is a fraction
		}
		if len(group) == 0 || n+len(group) > maxCard || !isFirst && len(group) > longest {
			return end
		}
		if n += copy(number[n:], group); n >= minCard && isCard(number[:n]) && (!isFirst || !isPartOfNumber(text, start, at)) {
			end = at
		}
		if len(group) < 3 || isFirst && (len(group) < 4 || len(group) > 8) || at == len(text) || !cardSet[text[at]] {
			return end
		}
		if separator = text[at]; gapSet[separator] {
			at = gapSet.after(text[:min(at+maxGap, len(text))], at) - 1
		}
	}
}

// isCard leaves out what is far more often a time: 2026.., and 17.. as milliseconds,
// microseconds or nanoseconds. No issuer has such numbers.
func isCard(number []byte) bool {
	first, second := number[0], number[1]
	if first == '0' || first == '2' && second == '0' || first == '1' && second >= '4' && len(number)%3 == 1 {
		return false
	}
	sum := 0
	for i := range number {
		digit := int(number[len(number)-1-i] - '0')
		if i%2 == 1 {
			digit = digit*2%10 + digit/5
		}
		sum += digit
	}
	return sum%10 == 0
}

// isPartOfNumber tells the fraction of a decimal number, and part of a hash.
func isPartOfNumber(text []byte, start, end int) bool {
	if start > 1 && text[start-1] == '.' {
		if whole := start - 1 - digitSet.before(text, start-1); whole > 0 && whole < minCard {
			return true
		}
	}
	from := max(start-minHash, 0)
	near := text[from:min(end+minHash, len(text))]
	return hexSet.after(near, end-from)-hexSet.before(near, start-from) >= minHash
}

// findEmails finds a name, an @ and a domain that has a dot and a letter behind that.
func findEmails(spans []span, text []byte) []span {
	for at := 0; ; at++ {
		n := bytes.IndexByte(text[at:], '@')
		if n < 0 {
			return spans
		}
		at += n
		name := bytes.TrimLeft(text[localSet.before(text, at):at], "'.")
		domain := bytes.TrimRight(text[at+1:domainSet.after(text, at+1)], ".-_")
		_, top, _ := bytes.Cut(domain, []byte("."))
		if len(name) > 0 && bytes.ContainsFunc(top, func(c rune) bool { return !strings.ContainsRune(digits+".-_", c) }) {
			spans = append(spans, span{at - len(name), at + 1 + len(domain)})
		}
	}
}

const minIPv4 = len("1.1.1.1")

// findIPv4s finds four numbers up to 255 with dots between them.
func findIPv4s(spans []span, text []byte) []span {
	for run, found := ipv4Set.nextRun(text, 0, minIPv4); found; run, found = ipv4Set.nextRun(text, run.end, minIPv4) {
		var starts [4]int
		for at, octets := run.start, 0; at < run.end; at++ {
			start := at
			at = digitSet.after(text, at)
			if octet := text[start:at]; len(octet) == 0 || len(octet) > 3 || len(octet) == 3 && string(octet) > "255" {
				octets = 0
				continue
			}
			if starts[octets%4], octets = start, octets+1; octets >= 4 {
				spans = append(spans, span{starts[octets%4], at})
			}
		}
	}
	return spans
}
