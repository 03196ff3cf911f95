// Package beatssource takes Lumberjack v2, which Beats speak to Logstash.
//
// A frame is '2', a type, and big-endian uint32 fields:
//
//	2W count              opens a window of that many events
//	2J seq length json    is an event
//	2C length zlib        wraps whole frames
//	2A seq                is our ack of all up to seq; 0 only keeps the sender waiting
//
// There is no refusal. Each sequence number is acknowledged at most once, since a
// second ack would be taken for that of the next window.
package beatssource

import (
	"encoding/binary"
	"errors"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/inflate"
	"spillway/internal/jsonscan"
)

// Settings describe a source of type beats.
type Settings struct {
	Address config.Listen `yaml:"listen" default:"127.0.0.1:5044"`

	tcpin.Settings  `yaml:",inline"`
	tcpin.Inflation `yaml:",inline"`
}

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	return tcpin.Listen(s.Address, &s.Settings, intake, tcpin.Protocol{Serve: s.serve, Sender: tcpin.Resends, KeepAlive: appendAck(nil, 0)})
}

const (
	typeSize   = 2
	headerSize = typeSize + 4
	eventHead  = headerSize + 4
)

var (
	errNotLumberjack = errors.New("it does not speak Lumberjack v2; use a Beat's output.logstash")
	errVersion1      = errors.New("it speaks Lumberjack v1, and only v2 is supported")
	errFrameType     = errors.New("it sent a frame that is no window, JSON event or compressed frame")
	errNested        = errors.New("it sent a compressed frame inside another")
)

type session struct {
	*tcpin.Conn
	settings *Settings
	scanner  jsonscan.Scanner
	metadata metadata

	left    uint32 // of the window's events
	last    uint32 // the newest event's number
	unacked bool
	ack     [headerSize]byte
}

func (s *Settings) serve(c *tcpin.Conn) error {
	session := &session{Conn: c, settings: s}
	// Part of a window is acknowledged too, so that only the rest is ever sent again.
	c.LastReply = session.takeAck
	for {
		if session.left == 0 {
			if err := c.Next(); err != nil {
				return err
			}
		}
		if err := session.readFrame(&c.Reader); err != nil {
			return err
		}
	}
}

func appendAck(dst []byte, seq uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, '2', 'A'), seq)
}

// takeAck returns the ack that is due, if any.
func (s *session) takeAck() []byte {
	if !s.unacked {
		return nil
	}
	s.unacked = false
	return appendAck(s.ack[:0], s.last)
}

func (s *session) readFrame(r *tcpin.Reader) error {
	head, err := r.Peek(typeSize)
	switch {
	case err != nil:
		return err
	case head[0] == '1':
		return errVersion1
	case head[0] != '2':
		return errNotLumberjack
	case head[1] == 'J':
		return s.readEvent(r)
	case head[1] != 'W' && head[1] != 'C':
		return errFrameType
	}
	if head, err = r.Peek(headerSize); err != nil {
		return err
	}
	number := binary.BigEndian.Uint32(head[typeSize:])
	r.Discard(headerSize)
	switch {
	case head[1] == 'W':
		s.left = number
		return s.Reply(s.takeAck())
	case r != &s.Reader:
		return errNested
	}
	return s.Inflate(inflate.Zlib, int(number), s.settings.Inflation, s.readFrame)
}

func (s *session) readEvent(r *tcpin.Reader) error {
	frame, err := r.Peek(eventHead)
	if err != nil {
		return err
	}
	seq, size := binary.BigEndian.Uint32(frame[typeSize:]), int(binary.BigEndian.Uint32(frame[headerSize:]))
	end := eventHead + min(size, s.MaxEvent+1)
	if frame, err = r.Peek(end); err != nil {
		return err
	}
	s.last, s.unacked = seq, true
	if kind, flags, data := s.Classify(&s.scanner, frame[eventHead:end]); len(data) > 0 {
		var fields []byte
		if kind == event.Object || flags == event.Truncated {
			fields = s.metadata.of(data, &s.scanner)
		}
		if err := s.Add(kind, flags, data, fields); err != nil {
			return err
		}
	}
	if err := r.Skip(eventHead + size); err != nil {
		return err
	}
	if s.left = max(s.left, 1) - 1; s.left == 0 {
		return s.Reply(s.takeAck())
	}
	return nil
}
