package tcpin

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"os"
	"time"

	"spillway/gateway"
	"spillway/internal/access"
)

var errProbe = errors.New("a load balancer's health check connects and says nothing")

// open does all that comes before the protocol.
func (c *Conn) open() error {
	steps := []func() error{c.greet, c.introduce}
	if c.server.tlsConfig != nil {
		steps = []func() error{c.introduce, c.handshake, c.greet}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	if c.visitor.ProbeOnly {
		if c.Urgent = true; c.Next() != nil {
			return errProbe
		}
		return Refuse(gateway.Unauthorized, access.ErrNotAllowed)
	}
	return nil
}

func (c *Conn) greet() error {
	if c.server.protocol.Greeting != nil {
		c.Greeting = c.server.protocol.Greeting()
		c.failed = c.write(c.Greeting)
	}
	return c.failed
}

func (c *Conn) introduce() error {
	if !c.visitor.MustIntroduce() {
		return nil
	}
	defer func() { c.Urgent = false }()
	// A balancer may send the header only with the sender's first bytes, and a sender
	// that has no handshake to make may take its time over those.
	c.Urgent = c.server.tlsConfig != nil || c.Greeting != nil
	if err := c.Next(); err != nil {
		return err
	}
	c.Urgent = true
	used, err := c.visitor.Introduce(c.Buffered())
	for errors.Is(err, io.ErrShortBuffer) {
		if _, err := c.Peek(len(c.Buffered()) + 1); err != nil {
			return err
		}
		used, err = c.visitor.Introduce(c.Buffered())
	}
	c.Discard(used)
	if c.Peer = c.visitor.Addr.Addr(); err != nil {
		return Refuse(gateway.Unauthorized, err)
	}
	return nil
}

func (c *Conn) handshake() error {
	// The handshake waits on its own, and must not do so with borrowed memory.
	c.socket.early, c.socket.noWait, c.buf, c.start = bytes.Clone(c.Buffered()), false, c.buf[:0], 0
	c.shrink()
	c.stopWatching()
	_ = c.socket.SetReadDeadline(time.Time{})
	secured := tls.Server(&c.socket, c.server.tlsConfig)
	c.stream = secured
	ctx, cancel := context.WithTimeout(c.server.stopped, c.server.settings.ReadTimeout.Std())
	defer cancel()
	err := secured.HandshakeContext(ctx)
	if _, reset := errors.AsType[*os.SyscallError](err); reset || errors.Is(err, io.EOF) {
		return errProbe
	} else if err != nil {
		return Refuse(gateway.Unauthorized, err)
	}
	return nil
}
