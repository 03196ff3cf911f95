package httpin

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"spillway/internal/event"
	"spillway/internal/jsonscan"
)

// place is where in a JSON body the splitter stands. A top-level array is never
// held whole: each of its elements is an event.
type place uint8

const (
	topLevel place = iota
	// A bare string or number must end its line. Otherwise text such as
	// "200 OK" or "2026 10 4" would be half taken for events.
	afterBareValue
	arrayStart
	afterComma
	afterElement
)

// Values describes a body of JSON values: any run of them, or of arrays of them.
type Values struct {
	// Take checks the value that b begins with, adds it to the batch and returns
	// its length. Where the JSON is at fault or cut off, it adds nothing and
	// returns as jsonscan does.
	Take func(b []byte, maxDepth int) (length int, err error)
	// Wrapping is how much larger than its event a value may be.
	Wrapping int
	// NotJSON is advice for a sender whose body does not even begin as JSON.
	NotJSON string
}

type splitter struct {
	Values
	*Window
	place     place
	sawObject bool
}

// SplitJSON passes each of body's values to values.Take.
func (r *Request) SplitJSON(body io.Reader, values Values) error {
	s := splitter{Values: values}
	return r.Stream(body, values.Wrapping, s.split)
}

// KindOf returns the kind and the flags of a value that jsonscan has checked.
func KindOf(value []byte, rough bool) (kind event.Kind, flags event.Flags) {
	if rough {
		flags = event.Rough
	}
	if value[0] == '{' {
		return event.Object, flags
	}
	return event.Value, flags
}

func (s *splitter) split(w *Window) (used int, err error) {
	s.Window = w
	buf := w.Bytes
	for used < len(buf) {
		switch c := buf[used]; {
		case c == '\n' && s.place == afterBareValue:
			s.place = topLevel
		case c == '\n' || c == ' ' || c == '\r' || c == '\t':
		case c == '[' && s.place == topLevel:
			s.place = arrayStart
		case c == ',' && s.place == afterElement:
			s.place = afterComma
		case c == ']' && (s.place == afterElement || s.place == arrayStart):
			s.place = topLevel
		case s.place == afterElement || s.place == afterBareValue:
			return 0, s.malformed(used, used, jsonscan.ErrSyntax)
		case c == bom[0] && s.place == topLevel && len(buf)-used < len(bom) && !s.AtEnd:
			return used, nil
		case c == bom[0] && s.place == topLevel && bytes.HasPrefix(buf[used:], []byte(bom)):
			used += len(bom) - 1
		default:
			length, err := s.value(used)
			if length == 0 {
				return used, err
			}
			used += length - 1
		}
		used++
	}
	if s.AtEnd && s.place != topLevel {
		return 0, s.malformed(used, used, jsonscan.ErrIncomplete)
	}
	return used, nil
}

// value adds the value at start to the batch. It returns its length, or 0 if
// more of the body is needed first or there is an error.
func (s *splitter) value(start int) (int, error) {
	depth := s.settings.MaxDepth
	if s.place != topLevel {
		depth--
	}
	isObject := s.Bytes[start] == '{'
	s.sawObject = s.sawObject || isObject
	length, err := s.Take(s.Bytes[start:], depth)
	switch {
	case err == nil:
	case errors.Is(err, jsonscan.ErrIncomplete) && !s.AtEnd:
		return 0, nil
	case errors.Is(err, jsonscan.ErrIncomplete), errors.Is(err, jsonscan.ErrSyntax), errors.Is(err, jsonscan.ErrTooDeep):
		return 0, s.malformed(start, start+length, err)
	default:
		return 0, s.Locate(err, start)
	}
	if s.place != topLevel {
		s.place = afterElement
	} else if !isObject {
		s.place = afterBareValue
	}
	return length, nil
}

// malformed explains a fault at offset fault in the event that begins at start.
func (s *splitter) malformed(start, fault int, cause error) error {
	if s.AtEnd && fault >= len(s.Bytes)-1 {
		cause, fault = jsonscan.ErrIncomplete, len(bytes.TrimRight(s.Bytes, " \t\r\n"))
	}
	line := s.LineAt(fault)
	var problem string
	switch {
	case errors.Is(cause, jsonscan.ErrTooDeep):
		problem = fmt.Sprintf("the JSON nests deeper than max_depth (%d)", s.settings.MaxDepth)
	case start < fault && bytes.Contains(s.Bytes[start:min(fault+1, len(s.Bytes))], []byte("\n{")):
		// In NDJSON, an unfinished line is noticed only on a later one.
		line, problem = s.LineAt(start), "the JSON is not finished on this line"
	case errors.Is(cause, jsonscan.ErrIncomplete):
		problem = "the JSON is cut off"
	default:
		problem = "not valid JSON: unexpected " + describe(s.Bytes[fault])
	}
	advice := "nothing was kept"
	if s.NotJSON != "" && !s.sawObject && errors.Is(cause, jsonscan.ErrSyntax) {
		advice = s.NotJSON
	}
	if s.linesBefore == 0 && bytes.HasPrefix(s.Bytes, []byte("\x1f\x8b")) {
		advice = "to send gzip, set Content-Encoding: gzip"
	}
	return Refuse(http.StatusBadRequest, "line %d: %s; %s", line, problem, advice).At(line)
}

func describe(c byte) string {
	switch {
	case c == '\n' || c == '\r':
		return "end of line"
	case c < ' ' || c > '~':
		return fmt.Sprintf("byte 0x%02x", c)
	default:
		return fmt.Sprintf("'%c'", c)
	}
}
