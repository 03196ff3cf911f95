package s2ssource

import (
	"bytes"
	"regexp"
	"unicode/utf8"

	"spillway/gateway/tcpin"
	"spillway/internal/event"
)

// lines finds the events in a stream's text, and remembers how far it has looked.
type lines struct {
	breaker *regexp.Regexp // nil if each line is an event
	// In the text that split left: where the unfinished line begins, and where the text ends.
	line, searched int
}

type emitter func(start, end int, cut bool) error

// split emits the events that are sure to be complete, and returns where the rest begins.
func (l *lines) split(text []byte, maxEvent int, emit emitter) (start int, err error) {
	for err == nil {
		n := bytes.IndexByte(text[l.searched:], '\n')
		if n < 0 {
			break
		}
		end := l.searched + n + 1
		switch {
		case l.breaker == nil:
			start, err = end, emit(start, end, false)
		case l.line > start && (end-start > maxEvent || l.begins(text[l.line:end])):
			start, err = l.line, emit(start, l.line, false)
		}
		l.line, l.searched = end, end
	}
	// What cannot be one event is not kept waiting.
	const ending = len("\r\n")
	if err == nil && l.line > start && len(text)-start > maxEvent+ending {
		start, err = l.line, emit(start, l.line, false)
	}
	for err == nil && len(text)-start > maxEvent+ending {
		end := start + wholeRunes(text[start:], maxEvent)
		start, err = end, emit(start, end, true)
		l.line = start
	}
	l.line, l.searched = l.line-start, len(text)-start
	return start, err
}

// finish emits what split has left.
func (l *lines) finish(text []byte, early bool, emit emitter) error {
	unfinished := text[l.line:]
	if l.line == 0 || len(unfinished) == 0 || !l.begins(unfinished) {
		return emit(0, len(text), early && !isBlank(unfinished))
	}
	if err := emit(0, l.line, false); err != nil {
		return err
	}
	return emit(l.line, len(text), early)
}

func (l *lines) begins(line []byte) bool { return l.breaker.Match(withoutBOM(withoutEnding(line))) }

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\uFEFF")) }

func withoutEnding(text []byte) []byte {
	for n := len(text); n > 0 && (text[n-1] == '\n' || text[n-1] == '\r'); n-- {
		text = text[:n-1]
	}
	return text
}

func isBlank(text []byte) bool {
	for _, c := range text {
		if c != ' ' && c-'\t' > '\r'-'\t' {
			return false
		}
	}
	return true
}

// wholeRunes returns limit, or a little less so as not to cut a character. Text is longer than limit.
func wholeRunes(text []byte, limit int) int {
	for n := limit; n > limit-utf8.UTFMax; n-- {
		if utf8.RuneStart(text[n]) {
			return n
		}
	}
	return limit
}

// addLines adds lines as one event, which is the same whatever ends them. It may change text.
func (s *streams) addLines(text, meta []byte, cut bool) error {
	text = withoutBOM(withoutEnding(text))
	for len(text) > 0 && (text[0] == '\n' || text[0] == '\r') {
		text = text[1:]
	}
	if first := bytes.IndexByte(text, '\r'); first >= 0 {
		kept := text[:first]
		for i := first; i < len(text); i++ {
			if text[i] != '\r' || text[i+1] != '\n' {
				kept = append(kept, text[i])
			}
		}
		text = kept
	}
	if s.stamper != nil {
		meta = s.stamper.stamp(text, meta)
	}
	return addEvent(s.conn, text, meta, cut)
}

// addEvent splits what is too large, since a forwarder would send it for ever if it
// were refused, and no byte may be acknowledged unless it is kept.
func addEvent(conn *tcpin.Conn, text, meta []byte, cut bool) error {
	for len(text) > conn.MaxEvent {
		n := wholeRunes(text, conn.MaxEvent)
		if err := addEvent(conn, text[:n], meta, true); err != nil {
			return err
		}
		text = text[n:]
	}
	switch {
	case isBlank(text):
		return nil
	case cut:
		return conn.Add(event.Text, event.Truncated, text, meta)
	}
	return conn.Add(event.Text, 0, text, meta)
}
