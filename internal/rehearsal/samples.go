package rehearsal

import (
	"bytes"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"spillway/internal/event"
	"spillway/internal/jsonscan"
)

// Format is how samples are written.
type Format string

// The formats.
const (
	// Auto takes what begins with { for JSON, and so an array of objects or one that has its lines to itself.
	// Any other line is text.
	Auto   Format = "auto"
	JSON   Format = "json"
	Text   Format = "text"
	Syslog Format = "syslog"
)

// Sample is an event as it was written, and the line on which it begins.
type Sample struct {
	Line  int
	Kind  event.Kind
	Flags event.Flags
	Data  []byte
}

const maxDepth = 1000

func readText(r io.Reader) ([]byte, error) {
	return io.ReadAll(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
}

// ReadSamples passes over blank lines.
func ReadSamples(r io.Reader, format Format) ([]Sample, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(text, '\n') < 0 {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	s := splitter{text: append(text, '\n'), line: 1}
	for s.at < len(s.text) {
		if err := s.next(format); err != nil {
			return nil, err
		}
	}
	return s.samples, nil
}

type splitter struct {
	text     []byte // ends with a line feed
	at, line int
	scanner  jsonscan.Scanner
	samples  []Sample
}

func (s *splitter) advance(to int) {
	s.line += bytes.Count(s.text[s.at:to], []byte("\n"))
	s.at = to
}

// placeOf takes a slice of text, which has the same end of capacity.
func (s *splitter) placeOf(part []byte) int { return cap(s.text) - cap(part) }

func (s *splitter) next(format Format) error {
	rest := s.text[s.at:]
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	content := bytes.TrimLeft(line, " \t\r")
	switch {
	case len(content) == 0:
	case format == JSON || format == Auto && (content[0] == '{' || content[0] == '[' && s.isArray(s.placeOf(content))):
		s.advance(s.placeOf(content))
		return s.nextJSON()
	case format == Syslog:
		s.samples = append(s.samples, Sample{s.line, event.Syslog, 0, bytes.TrimSuffix(line, []byte("\r"))})
	default:
		s.samples = append(s.samples, Sample{s.line, event.Text, 0, bytes.TrimSuffix(line, []byte("\r"))})
	}
	s.advance(s.at + len(line) + 1)
	return nil
}

func (s *splitter) isArray(at int) bool {
	if bytes.HasPrefix(bytes.TrimLeft(s.text[at+1:], " \t\r\n"), []byte("{")) {
		return true // whether valid or not, so that a fault in it is told
	}
	n, _, err := s.scanner.Value(s.text[at:], maxDepth)
	return err == nil && bytes.TrimLeft(s.text[at+n:], " \t\r")[0] == '\n'
}

func (s *splitter) nextJSON() error {
	start := s.at
	n, _, err := s.scanner.Value(s.text[start:], maxDepth)
	if err != nil {
		return fmt.Errorf("line %d: %w; --format text takes lines as they are", s.line, err)
	}
	if value := s.text[start : start+n]; value[0] != '[' {
		s.addJSON(value)
	} else {
		for items := jsonscan.Over(value); items.Next(); {
			s.advance(s.placeOf(items.Value))
			s.addJSON(items.Value)
		}
	}
	s.advance(start + n)
	return nil
}

func (s *splitter) addJSON(value []byte) {
	sample := Sample{Line: s.line, Kind: event.Value, Data: value}
	if value[0] == '{' {
		sample.Kind = event.Object
	}
	if _, rough, _ := s.scanner.Value(value, maxDepth); rough { // it is part of what was checked
		sample.Flags = event.Rough
	}
	s.samples = append(s.samples, sample)
}
