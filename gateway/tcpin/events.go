package tcpin

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"spillway/gateway"
	"spillway/internal/event"
	"spillway/internal/jsonscan"
)

// MaxDepth is how deep an event may nest.
const MaxDepth = 512

// Cut returns at most limit bytes of text, and never half a character.
func Cut(text []byte, limit int) []byte {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > limit-utf8.UTFMax+1 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// Classify says how to add what should be one JSON value. What is too long or is not
// JSON is kept as text, because a sender that is refused sends it again for ever.
func (c *Conn) Classify(scanner *jsonscan.Scanner, sent []byte) (_ event.Kind, _ event.Flags, data []byte) {
	if len(sent) > c.MaxEvent {
		return event.Text, event.Truncated, Cut(sent, c.MaxEvent)
	}
	if data = sent; len(data) == 0 || data[0] != '{' || data[len(data)-1] != '}' {
		data = bytes.Trim(bytes.TrimPrefix(data, []byte("\uFEFF")), " \t\r\n")
	}
	n, rough, err := scanner.Value(data, MaxDepth)
	if err == nil && n < len(data) {
		err = jsonscan.ErrSyntax
	}
	var flags event.Flags
	if rough {
		flags = event.Rough
	}
	switch {
	case err == nil && data[0] == '{':
		return event.Object, flags, data
	case err == nil:
		return event.Value, flags, data
	case errors.Is(err, jsonscan.ErrIncomplete) && len(data) > 0 && data[len(data)-1]-'0' <= 9 && (data[0] == '-' || data[0]-'0' <= 9):
		return event.Value, 0, data // the scanner cannot know that a number has ended
	}
	c.Report(gateway.Malformed, fmt.Errorf("an event is kept as text: %w", err))
	return event.Text, 0, data
}

// GrowScratch gives Scratch room for n more bytes.
func (c *Conn) GrowScratch(n int) {
	if needed := len(c.Scratch) + n; needed > cap(c.Scratch) {
		grown, _ := c.Hold.Buffer(max(needed, min(2*needed, c.MaxEvent+2*n))) // a patient hold never fails
		if grown = append(grown, c.Scratch...); c.scratchBorrowed {
			c.Hold.Free(c.Scratch)
		}
		c.Scratch, c.scratchBorrowed = grown, true
	}
}
