package syslogsource

import (
	"errors"
	"io"

	"spillway/gateway/tcpin"
	"spillway/internal/event"
)

func (src *source) listenTCP() error {
	server, err := tcpin.Listen(src.Address, &src.Settings.Settings, src.intake, tcpin.Protocol{Serve: src.serve, Sender: tcpin.NeverResends})
	if err == nil {
		src.addr, src.halves = server.Addr(), append(src.halves, server)
	}
	return err
}

type stream struct {
	*tcpin.Conn
	framer framer
}

func (src *source) serve(c *tcpin.Conn) error {
	s := &stream{c, framer{maxEvent: c.MaxEvent}}
	c.Zone, c.OnQuiet, c.QuietAfter = src.ZoneOf(c.Peer), s.endLine, src.IdleTimeout.Std()
	for ended := c.Next(); ; ended = c.Fill() {
		if s.split(ended); ended != nil {
			return ended
		}
	}
}

// split adds the messages that are whole, and the rest too if the stream has ended.
func (s *stream) split(ended error) {
	for rest := s.Buffered(); len(rest) > 0; rest = s.Buffered() {
		m, used := s.framer.next(rest, false)
		if used == 0 && ended != nil {
			m, used = s.framer.next(rest, true)
			m.cut = m.cut || !errors.Is(ended, io.EOF)
		}
		if used == 0 {
			return
		}
		s.add(m)
		s.Discard(used)
	}
}

// endLine is for a sender with no terminator, which has finished its message by now.
func (s *stream) endLine() {
	if s.framer.isInLine() {
		s.split(io.EOF)
		s.framer.skipLine = false
	}
}

func (s *stream) add(m message) {
	if data, flags := Clean(m.data, m.cut, s.MaxEvent); len(data) > 0 {
		_ = s.Add(event.Syslog, flags, data, nil) // it fails only for a sender that resends
	}
}
