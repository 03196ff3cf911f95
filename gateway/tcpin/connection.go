package tcpin

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"spillway/gateway"
	"spillway/internal/access"
)

const (
	// connectionMemory is about what a quiet connection takes, its stack included.
	connectionMemory = 10 << 10
	// lingerTime bounds the wait for a sender to take its last replies.
	lingerTime = time.Second
)

var (
	errStalled   = Refuse(gateway.Timeout, errors.New("a message was not finished within read_timeout"))
	errCutOff    = Refuse(gateway.Timeout, errors.New("the node stopped while it was still sending"))
	errUnended   = errors.New("the connection ended inside a message")
	errQuiet     = errors.New("the sender has gone quiet without closing")
	errDismissed = errors.New("the node has closed the connection")
)

// Conn is one sender's connection. Only the goroutine that runs Serve may use it.
type Conn struct {
	Reader
	// Peer is the sender's address.
	Peer netip.Addr
	// Greeting is what Protocol.Greeting returned.
	Greeting []byte
	// Zone is the time zone in the envelope of its events.
	Zone string
	// Sender may be changed once the protocol knows more.
	Sender Sender
	// MaxEvent is the size of the largest event that may be added.
	MaxEvent int
	// Hold is patient, so it never fails. What a quiet connection keeps does not
	// belong in it, but in Protocol.Memory.
	Hold *gateway.Hold
	// Urgent gives the sender read_timeout, not idle_timeout, for each 4 KiB. It
	// is for a handshake, and for a wait during which the protocol uses the Hold.
	Urgent bool
	// OnQuiet, if set, runs inside a read once the sender has been silent for
	// QuietAfter, or at once if others need the memory. What it adds is committed. It
	// must give back all that the protocol has in the Hold, unless that is Urgent.
	OnQuiet    func()
	QuietAfter time.Duration
	// LastReply, if set, gives a reply with which to end each turn, or nil.
	LastReply func() []byte
	// Scratch is where a protocol can build an event, after GrowScratch. A read that
	// has to wait keeps its bytes, but may take its spare room away.
	Scratch []byte

	server  *Server
	visitor access.Visitor
	socket  socket
	stream  interface {
		io.ReadWriter
		CloseWrite() error
	}
	ended error // why nothing more will be read

	own             []byte // the Reader's buffer, unless that is borrowed
	borrowed        bool
	scratchBorrowed bool
	between         bool          // waiting in Next
	arrived         bool          // the last read brought bytes
	reads           int           // in this turn
	stalled         time.Duration // spent waiting since the last progress
	progress        int

	batch       *gateway.Batch
	replies     []byte
	failed      error // why nothing more will be committed or written
	overfill    int
	unconfirmed bool // some events were kept in a way that earns no reply

	// wanted ends when it is no longer worth waiting for room.
	wanted   context.Context
	giveUp   context.CancelFunc
	watchdog *time.Timer
	writing  sync.Mutex
	watched  bool // changed only under writing

	replied       bool
	dismissed     bool // we have closed our side
	idle, evicted atomic.Bool
}

func newConn(s *Server, conn *net.TCPConn, visitor access.Visitor) *Conn {
	c := &Conn{server: s, socket: socket{TCPConn: conn}, Sender: s.protocol.Sender, MaxEvent: s.maxEvent, Hold: s.intake.NewPatientHold()}
	c.visitor, c.Peer = visitor, visitor.Addr.Addr()
	c.stream, c.own = &c.socket, make([]byte, 0, firstOwnBuffer)
	c.Reader = Reader{buf: c.own, fill: c.readMore}
	c.wanted, c.giveUp = context.WithCancel(s.stopping)
	return c
}

// Report counts and logs a fault of the sender's that does not end the connection.
func (c *Conn) Report(reason gateway.Reason, cause error) {
	c.server.intake.Refused(reason, c.Peer.String(), cause)
}

// IsOpen reports whether reads and commits still work, so that an error is the sender's.
func (c *Conn) IsOpen() bool { return c.ended == nil && c.failed == nil }

func (c *Conn) run() {
	defer c.socket.Close()
	defer c.Hold.Release()
	defer c.giveUp()
	defer c.stopWatching()
	if err := c.open(); err != nil {
		c.explain(err)
		return
	}
	err := c.server.protocol.Serve(c)
	_ = c.Flush() // it reports its own failure
	c.stopWatching()
	c.explain(err)
	if c.replied {
		c.linger()
	}
}

// explain logs why Serve returned, if the operator should know.
func (c *Conn) explain(err error) {
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case isRefusal:
		c.Report(refused.reason, refused.error)
	case err == nil, errors.Is(err, errProbe), errors.Is(err, c.ended), errors.Is(err, c.failed):
	case errors.Is(err, io.ErrUnexpectedEOF) && c.ended != nil:
		c.Report(gateway.Malformed, errUnended)
	case c.server.tlsConfig == nil && c.Offset() == 0 && bytes.HasPrefix(c.Buffered(), []byte("\x16\x03")):
		c.Report(gateway.Malformed, errors.New("it speaks TLS, but this source has no tls"))
	default:
		c.Report(gateway.Malformed, err)
	}
}

// linger reads on for a moment, since to close a socket with unread bytes resets
// it, and a reset can overtake the last replies.
func (c *Conn) linger() {
	c.Hold.Release()
	_ = c.write(c.server.protocol.Farewell)
	c.dismiss()
	if c.server.stopped.Err() == nil && !errors.Is(c.ended, errQuiet) {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, c.socket.TCPConn)
	}
}

// dismiss asks the sender to go, by closing our side only. One that checks its
// socket connects again; one that does not would lose its next message to a full
// close, so it is still heard until its slot is needed.
func (c *Conn) dismiss() {
	if !c.dismissed {
		c.dismissed = true
		_ = c.stream.CloseWrite()
		_ = c.socket.CloseWrite()
	}
}

// interrupt makes a waiting connection look at its state again.
func (c *Conn) interrupt() { _ = c.socket.SetReadDeadline(time.Now()) }

func (c *Conn) evictIfIdle() bool {
	if !c.idle.Load() {
		return false
	}
	c.evicted.Store(true)
	c.interrupt()
	return true
}

func (c *Conn) isEnding() bool { return c.server.stopping.Err() != nil || c.evicted.Load() }
