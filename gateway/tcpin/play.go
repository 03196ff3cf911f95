package tcpin

import (
	"bytes"
	"io"
	"net"
	"net/netip"

	"spillway/internal/access"
)

// Play serves a sender that writes the pieces, pausing after each, and returns the replies.
// It has no socket, so a fuzzer is quick and each cut is exact. The source must have
// neither tls nor proxy_protocol.
func (s *Server) Play(pieces ...[]byte) []byte {
	visitor, _ := new(access.Settings).Meet(net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:1"))) // all are allowed
	// Each call on this socket fails, and does nothing else.
	c := newConn(s, new(net.TCPConn), visitor)
	sender := &script{socket: &c.socket, pieces: pieces}
	c.stream = sender
	c.run()
	return sender.replies.Bytes()
}

type script struct {
	socket  *socket
	piece   []byte
	pieces  [][]byte
	replies bytes.Buffer
}

func (s *script) Read(p []byte) (int, error) {
	for len(s.piece) == 0 {
		switch {
		case s.socket.noWait:
			return 0, errDrained
		case len(s.pieces) == 0:
			return 0, io.EOF
		}
		s.piece, s.pieces = s.pieces[0], s.pieces[1:]
	}
	n := copy(p, s.piece)
	s.piece = s.piece[n:]
	return n, nil
}

func (s *script) Write(p []byte) (int, error) { return s.replies.Write(p) }

func (*script) CloseWrite() error { return nil }
