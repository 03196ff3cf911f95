// Package relpsource takes RELP, which is syslog with acknowledgements.
//
//	TXNR SP COMMAND SP DATALEN [SP DATA] LF
//
// Each command gets a rsp with its TXNR, in order. A message is never answered with
// anything but 200, since librelp forgets one that is refused: it is made to wait.
package relpsource

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"spillway/gateway"
	"spillway/gateway/syslogsource"
	"spillway/gateway/tcpin"
	"spillway/internal/config"
	"spillway/internal/event"
)

// Settings describe a source of type relp.
type Settings struct {
	Address config.Listen `yaml:"listen" default:"127.0.0.1:20514"`

	syslogsource.Zones `yaml:",inline"`
	tcpin.Settings     `yaml:",inline"`
}

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	return tcpin.Listen(s.Address, &s.Settings, intake, tcpin.Protocol{Serve: s.serve, Sender: tcpin.Resends, Farewell: []byte("0 serverclose 0\n")})
}

const (
	// maxOffers bounds the data of any command but syslog.
	maxOffers = 4 << 10
	// cleanSlack is more than what is cleaned off a message before it is measured.
	cleanSlack = 8
	accepted   = " rsp 6 200 OK\n"
)

var (
	errNotOpen = errors.New("it sent a command before open")
	errTrailer = errors.New("a frame does not end where its DATALEN says")
	errClosed  = errors.New("the sender has closed the session")
)

type session struct {
	*tcpin.Conn
	isOpen bool
	// rsp begins with the current command's TXNR, which the read buffer may not keep.
	rsp [maxDigits + len(accepted)]byte
}

func (s *Settings) serve(c *tcpin.Conn) error {
	c.Zone = s.ZoneOf(c.Peer)
	session := &session{Conn: c}
	for {
		err := c.Next()
		if err == nil {
			err = session.readFrame()
		}
		if errors.Is(err, errClosed) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s *session) readFrame() error {
	h, err := parseHeader(s.Buffered())
	for errors.Is(err, io.ErrShortBuffer) {
		if _, err := s.Peek(len(s.Buffered()) + 1); err != nil {
			return err
		}
		h, err = parseHeader(s.Buffered())
	}
	switch {
	case err != nil:
		return err
	case !s.isOpen && h.command != open:
		return errNotOpen
	case h.command != syslog && h.size > maxOffers:
		return tcpin.Refuse(gateway.TooLarge, errors.New("a command that is not syslog has over 4 KiB of data"))
	}
	txnr := append(s.rsp[:0], s.Buffered()[:h.txnrLength]...)
	s.Discard(h.length)
	if h.command == syslog {
		if err := s.readMessage(h.size); err != nil {
			return err
		}
		return s.Reply(append(txnr, accepted...))
	}
	data, err := s.readData(h.size)
	if err != nil {
		return err
	}
	switch h.command {
	case open:
		s.isOpen = true
		return s.respond(txnr, "200 OK\nrelp_version="+agreeVersion(data)+"\nrelp_software=spillway\ncommands=syslog")
	case closeSession:
		_ = s.respond(txnr, "200 OK") // the session ends either way
		return errClosed
	}
	return s.respond(txnr, "500 the command is not supported")
}

func (s *session) respond(txnr []byte, data string) error {
	return s.Reply(fmt.Appendf(nil, "%s rsp %d %s\n", txnr, len(data), data))
}

// agreeVersion answers with the lower version. The specification is of 1, and librelp speaks 0.
func agreeVersion(offers []byte) string {
	for offer := range bytes.Lines(offers) {
		if version, ok := bytes.CutPrefix(bytes.TrimSpace(offer), []byte("relp_version=")); ok && string(version) != "0" {
			return "1"
		}
	}
	return "0"
}

func (s *session) readMessage(size int) error {
	longest := s.MaxEvent + cleanSlack
	if size <= longest {
		data, err := s.readData(size)
		if err != nil {
			return err
		}
		return s.add(data, false)
	}
	data, err := s.Peek(longest)
	if err == nil {
		err = s.add(data[:longest], true)
	}
	if err == nil {
		err = s.Skip(size)
	}
	if err == nil {
		_, err = s.readData(0)
	}
	return err
}

// readData takes the rest of a frame. Its result is valid until the next read.
func (s *session) readData(size int) ([]byte, error) {
	end := size + 1
	frame, err := s.Peek(end)
	if err == nil && frame[size] == '\r' {
		end++
		frame, err = s.Peek(end)
	}
	if err != nil {
		return nil, err
	} else if frame[end-1] != '\n' {
		return nil, errTrailer
	}
	s.Discard(end)
	return frame[:size], nil
}

func (s *session) add(data []byte, isCut bool) error {
	if data, flags := syslogsource.Clean(data, isCut, s.MaxEvent); len(data) > 0 {
		return s.Add(event.Syslog, flags, data, nil)
	}
	return nil
}
