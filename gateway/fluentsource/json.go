package fluentsource

import (
	"errors"
	"strconv"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/jsonscan"
	"spillway/internal/render"
)

var errLongJSON = tcpin.Refuse(gateway.TooLarge, errors.New("a message in JSON is larger than max_event_size; send MessagePack"))

// readJSONMessage takes the form that Fluentd also accepts: the same arrays, as JSON.
func (s *session) readJSONMessage() error {
	if lead := s.Buffered()[0]; lead <= ' ' {
		s.Discard(1)
		return nil
	} else if lead != '[' {
		return errNotForward
	}
	message, err := s.takeJSON()
	if err != nil {
		return err
	}
	var parts [4][]byte
	if s.split(message, parts[:]) < 2 || parts[0][0] != '"' {
		return errNotForward
	}
	var room [maxTag]byte // so that a usual tag costs no allocation
	s.tag = append(s.tag[:0], tcpin.Cut(jsonscan.AppendUnquoted(room[:0], parts[0]), maxTag)...)
	option := parts[3]
	switch {
	case parts[1][0] == '[':
		s.chunk.start.size = len(message)
		option, err = parts[2], s.addJSONEntries(parts[1])
	case parts[2] == nil:
		err = errNotForward
	default:
		err = s.addJSON(parts[1], parts[2])
	}
	if err != nil {
		return err
	}
	s.reply = s.reply[:0]
	if id := render.Member(&s.scanner, option, "chunk"); len(id) > maxChunkID {
		return errChunkID
	} else if id != nil && string(id) != "null" {
		s.reply = append(append(append(s.reply, `{"ack":`...), id...), '}')
	}
	return s.acknowledge()
}

// takeJSON finds an array's end by its brackets, since to scan it anew after each
// read would take time that grows as the square. It is valid until the next read.
func (s *session) takeJSON() ([]byte, error) {
	depth, inString := 0, false
	for i := 0; i < s.MaxEvent; i++ {
		b, err := s.Peek(i + 1)
		if err != nil {
			return nil, err
		}
		switch c := b[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case !inString && c == '[':
			depth++
		case !inString && c == ']':
			if depth--; depth == 0 {
				s.Discard(i + 1)
				return b[:i+1], nil
			}
		}
	}
	return nil, errLongJSON
}

// split fills parts with an array's elements, and returns their number. That is 0
// if it is no array or has too many.
func (s *session) split(list []byte, parts [][]byte) (n int) {
	_, err := s.scanner.Elements(list, func(element []byte) bool {
		if n++; n <= len(parts) {
			parts[n-1] = element
		}
		return n <= len(parts)
	})
	if err != nil || n > len(parts) {
		return 0
	}
	return n
}

func (s *session) addJSONEntries(entries []byte) (err error) {
	_, _ = s.scanner.Elements(entries, func(entry []byte) bool { // it was checked as part of its message
		var parts [2][]byte
		if s.split(entry, parts[:]) != len(parts) {
			if parts = [2][]byte{nil, entry}; string(entry) != "null" {
				s.Report(gateway.Malformed, errOddEntry)
			}
		}
		err = s.addJSON(parts[0], parts[1])
		return err == nil
	})
	return err
}

func (s *session) addJSON(at, record []byte) error {
	if string(record) == "null" {
		return nil
	}
	seconds, _ := strconv.ParseFloat(string(at), 64) // what is no number is no time
	kind, flags, data := s.Classify(&s.scanner, record)
	s.GrowScratch(len(data))
	s.Scratch, s.flags = append(s.Scratch, data...), flags
	return s.add(kind, fromSeconds(seconds))
}
