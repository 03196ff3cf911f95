package s2ssource

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/httpserve"
)

const (
	// The greeting is three fields padded with NUL: a signature, a name and a port.
	signatureSize, nameSize, greetingSize = 128, 256, 400
	signatureStart                        = "--splunk-cooked-mode"
	signatureV2                           = signatureStart + "-v2--"
	signatureV3                           = signatureStart + "-v3--" // for v4 too

	// maxHandshake bounds a frame until the sender is known.
	maxHandshake = 64 << 10

	useV3 = "set negotiateProtocolLevel = 0, enableOldS2SProtocol = true and useACK = false in its outputs.conf, or have it use HEC"
)

var (
	errUncooked  = errors.New("it does not greet like a Splunk forwarder; set sendCookedData = true in its outputs.conf")
	errLegacy    = errors.New("it speaks a protocol older than v2, or v2 compressed; set compressed = false in its outputs.conf, or upgrade it")
	errAcksInV3  = errors.New("it asks for acknowledgements in protocol v3, whose form is not public; remove negotiateProtocolLevel from its outputs.conf, or set useACK = false")
	errBadToken  = tcpin.Refuse(gateway.Unauthorized, errors.New("its token is missing or wrong; set token in its outputs.conf"))
	errAnonymous = errors.New("it sent no ForwarderInfo; " + useV3)
)

// notUnderstood is for v4, from which a forwarder can be moved to the simpler v3.
func notUnderstood(format string, args ...any) error {
	return fmt.Errorf("%s is not understood; %s", fmt.Sprintf(format, args...), useV3)
}

// session is one forwarder's connection.
type session struct {
	*source
	conn *tcpin.Conn
	name []byte // from the greeting

	acks, admitted bool
	channels       channels
	streams        streams
}

func (s *source) serve(conn *tcpin.Conn) error {
	c := &session{source: s, conn: conn, admitted: len(s.Tokens) == 0}
	c.channels = channels{hold: conn.Hold, shared: &s.channelMemory, limit: s.MaxChannelMemory}
	c.streams.conn, c.streams.flushAfter = conn, s.FlushAfter.Std()
	if s.AutoExtractTimestamp {
		c.streams.stamper = &stamper{zone: string(s.Timezone)}
	}
	defer c.channels.closeAll()
	err := c.converse()
	// What awaits an acknowledgement will come again, and then with its end.
	c.streams.endAll(func(t *tail) bool { return len(t.held) == 0 })
	return err
}

func (c *session) converse() error {
	c.conn.Urgent = true
	if err := c.readGreeting(); err != nil {
		return err
	}
	for frames := 0; ; frames++ {
		if err := c.conn.Next(); err != nil {
			return err
		}
		if first := c.conn.Buffered()[0]; first >= opClone {
			if frames == 0 {
				return errAnonymous
			}
			return c.readRecords(first)
		}
		if err := c.readFrame(frames == 0); err != nil {
			return err
		}
	}
}

func (c *session) readGreeting() error {
	if err := c.conn.Next(); err != nil {
		return err
	}
	// Anything else may never send as much as a greeting, so it is told apart early.
	for n := 1; n <= len(signatureStart); n++ {
		switch start, err := c.conn.Peek(n); {
		case err != nil:
			return err
		case start[n-1] != signatureStart[n-1]:
			return errUncooked
		}
	}
	greeting, err := c.conn.Peek(greetingSize)
	if err != nil {
		return err
	}
	if signature := string(padded(greeting[:signatureSize])); signature != signatureV2 && signature != signatureV3 {
		return errLegacy
	}
	c.name = bytes.Clone(padded(greeting[signatureSize:][:nameSize]))
	c.conn.Discard(greetingSize)
	return nil
}

func padded(field []byte) []byte {
	text, _, _ := bytes.Cut(field, []byte{0})
	return text
}

// answer offers only what is known well enough to be done.
func (c *session) answer(capabilities []byte) error {
	c.acks = hasCapability(capabilities, "ack")
	offer := fmt.Sprintf("cap_response=success;cap_flush_key=true;idx_can_send_hb=false;idx_can_recv_token=%t;request_certificate=false;v4=true;channel_limit=%d;pl=7",
		len(c.Tokens) > 0, maxChannels)
	body := binary.BigEndian.AppendUint32(nil, 1)
	body = appendString(appendString(body, "__s2s_control_msg"), offer)
	body = appendString(binary.BigEndian.AppendUint32(body, 0), keyRaw)
	return c.conn.Reply(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
}

func hasCapability(list []byte, name string) bool {
	for item := range strings.SplitSeq(string(list), ";") {
		if item == name+"=1" || item == name+"=true" {
			return true
		}
	}
	return false
}

// admit ends the handshake, at the first frame that is not only capabilities.
func (c *session) admit(token []byte) error {
	if !c.admitted && httpserve.Tokens(c.Tokens).Index(string(token)) < 0 {
		return errBadToken
	}
	if c.admitted, c.conn.Urgent = true, false; !c.acks {
		c.conn.Sender = tcpin.NeverResends
	}
	return nil
}

// input is the connection, or what is inflated from it.
type input interface {
	Next() error
	Buffered() []byte
	Discard(n int)
	Fill() error
}

// peek returns all that is buffered, once that is at least n bytes.
func peek(in input, n int) ([]byte, error) {
	for len(in.Buffered()) < n {
		if err := in.Fill(); errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
	}
	return in.Buffered(), nil
}
