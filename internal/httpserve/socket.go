package httpserve

import (
	"errors"
	"io"
	"net"
	"slices"

	"spillway/internal/access"
)

// socket is a connection beneath TLS, less its PROXY header.
type socket struct {
	*net.TCPConn
	visitor    access.Visitor
	early      []byte // read with the header
	turnedAway error  // of a kind to which net/http adds no reply
}

// introduce runs in the connection's first read, under the deadline of a request's head.
func (s *socket) introduce(refused func(sender string, cause error)) {
	const step = 512
	used, err := 0, io.ErrShortBuffer
	for errors.Is(err, io.ErrShortBuffer) {
		s.early = slices.Grow(s.early, step)
		n, readErr := s.TCPConn.Read(s.early[len(s.early):cap(s.early)])
		if readErr != nil {
			s.turnedAway = readErr
			return
		}
		s.early = s.early[:len(s.early)+n]
		used, err = s.visitor.Introduce(s.early)
	}
	if s.early = s.early[used:]; err != nil {
		refused(s.visitor.Addr.String(), err)
		s.turnedAway = &net.OpError{Op: "read", Err: err}
	}
}

func (s *socket) Read(p []byte) (int, error) { return readAfter(&s.early, s.TCPConn, p) }

// readAfter uses up early before it reads from source.
func readAfter(early *[]byte, source io.Reader, p []byte) (int, error) {
	if len(*early) == 0 {
		return source.Read(p)
	}
	n := copy(p, *early)
	if *early = (*early)[n:]; len(*early) == 0 {
		*early = nil
	}
	return n, nil
}
