package httpin

import (
	"bytes"

	"spillway/gateway"
	"spillway/internal/jsonscan"
)

// Scratch is a buffer that a request's hold pays for, until the reply is written.
type Scratch struct {
	Bytes []byte
	hold  *gateway.Hold
}

// NewScratch returns an empty one, which takes no memory yet.
func (r *Request) NewScratch() *Scratch {
	s := &Scratch{hold: r.Hold}
	r.scratches = append(r.scratches, s)
	return s
}

// Reserve makes room to append n bytes.
func (s *Scratch) Reserve(n int) (err error) {
	if needed := len(s.Bytes) + n; needed > cap(s.Bytes) {
		s.Bytes, err = s.hold.Resize(s.Bytes, max(needed, 2*cap(s.Bytes)))
	}
	return err
}

// Renew empties the buffer, and makes room for n bytes.
func (s *Scratch) Renew(n int) error {
	s.Bytes = s.Bytes[:0]
	return s.Reserve(n)
}

// Unquote returns the content of a checked JSON string, valid until the buffer's next use.
func (s *Scratch) Unquote(quoted []byte) ([]byte, error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	if err := s.Renew(len(quoted)); err != nil {
		return nil, err
	}
	return jsonscan.AppendUnquoted(s.Bytes, quoted), nil
}

// Unquoted is Unquote for a name, which is short and seldom has an escape.
func Unquoted(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	return jsonscan.AppendUnquoted(nil, quoted)
}
