package syslog

import (
	"bytes"
	"strings"
	"time"

	"spillway/internal/event"
)

// TimeFinder finds a timestamp in free text, in any spelling that a syslog header
// may have. The zero value is ready, and serves one goroutine.
type TimeFinder struct{ calendar calendar }

// Find returns the first date with a time of day that begins a word within the first
// lookahead bytes, or the zero time. The envelope completes a missing year or zone.
func (f *TimeFinder) Find(text []byte, lookahead int, env *event.Envelope) time.Time {
	var s stamp
	inWord := false
	for i, c := range text[:min(len(text), lookahead)] {
		begins := !inWord
		if inWord = classes[c]&(digit|letter) != 0; !inWord || !begins || !mayBeginDate(text[i:]) {
			continue
		}
		if !s.scanInText(text[i:], env) {
			continue
		}
		if sec, ok := f.calendar.unix(&s, env); ok {
			return time.Unix(sec, int64(s.nanos))
		}
	}
	return time.Time{}
}

// mayBeginDate passes over most words quickly: a name is a month's, which follows
// any weekday's, and a number is followed by a divider.
func mayBeginDate(b []byte) bool {
	if isDigit(b[0]) {
		return !isDigit(at(b, 1)) || !isDigit(at(b, 2)) || !isDigit(at(b, 4))
	}
	return strings.IndexByte("jfmasond", b[0]|lowerCase) >= 0
}

// scanInText is scan for a stamp that a quote or a bracket may end.
func (s *stamp) scanInText(b []byte, env *event.Envelope) bool {
	const longest = 64
	b = b[:min(len(b), longest)]
	*s = stamp{cursor: cursor{text: b}, year: noYear}
	if !s.scanDate() || !s.scanClock() {
		return false
	}
	if end := bytes.IndexAny(b[s.pos:], `"'])>,;|\`+"\t"); end >= 0 {
		b = b[:s.pos+end]
	}
	s.scan(b, env) // for the zone and the year, whatever follows them
	return true
}
