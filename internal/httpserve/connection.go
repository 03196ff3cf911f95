package httpserve

import (
	"bytes"
	"container/list"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// maxHeaderLines exists because net/http limits only the bytes of a request's
// head, and a head of tiny lines costs it ten times its size.
const maxHeaderLines = 100

// listener hands out connections that count header lines, inside TLS if any.
type listener struct {
	net.Listener
	options     *Options
	connections *connections
	log         *log.Logger
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		socket := &socket{TCPConn: accepted.(*net.TCPConn)}
		if socket.visitor, err = l.options.Access.Meet(socket.RemoteAddr()); err != nil {
			l.options.Refused(socket.visitor.Addr.String(), err)
			socket.Close()
			continue
		}
		c := &connection{Conn: socket, socket: socket, listener: l, unknown: socket.visitor.MustIntroduce()}
		if l.options.TLS != nil {
			c.unshaken = tls.Server(socket, l.options.TLS)
			c.Conn = c.unshaken
		}
		if l.connections.admit(c) {
			return c, nil
		}
	}
}

type connection struct {
	net.Conn
	// socket closes without TLS's farewell, which a stalled peer can block.
	socket   *socket
	listener *listener
	unknown  bool      // until a PROXY header has been looked for
	unshaken *tls.Conn // until the handshake
	early    []byte    // read before or during a rest
	mayRest  bool
	place    places // where it has its token

	// inHead is set from the end of one request to the end of the next one's head.
	inHead                 atomic.Bool
	lines, width, headSize int
	longHead               atomic.Int64 // its part of longHeads
	// multiplexed is set once the peer has begun with HTTP/2's preface.
	multiplexed atomic.Bool
	prefaced    int // how much of that has come, or -1 after anything else

	// Guarded by the mutex of connections.
	excess  bool
	since   time.Time
	queue   *list.List
	waiting *list.Element // in queue
}

func (c *connection) Read(p []byte) (int, error) {
	if c.unknown {
		c.unknown = false
		c.socket.introduce(c.listener.options.Refused)
	}
	if c.socket.turnedAway != nil {
		return 0, c.socket.turnedAway
	}
	if c.unshaken != nil {
		c.handshake()
	}
	n, err := readAfter(&c.early, c.Conn, p)
	if c.listener.options.HTTP2 && c.prefaced >= 0 {
		c.matchPreface(p[:n])
	}
	if c.inHead.Load() && !c.scanHead(p[:n]) {
		return 0, refuse(c.Conn, http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("a request may have at most %d header lines", maxHeaderLines))
	}
	if c.listener.options.MaxHeadSize > 0 && c.inHead.Load() && !c.affordHead(n) {
		return 0, refuse(c.Conn, http.StatusServiceUnavailable, "too many requests with long headers are under way; try again")
	}
	return n, err
}

// affordHead reports whether the server has room for n more bytes of a head.
func (c *connection) affordHead(n int) bool {
	c.headSize += n
	more := int64(min(n, c.headSize-usualHeadSize))
	if more <= 0 {
		return true
	}
	c.longHead.Add(more)
	return c.listener.connections.longHeads.Add(more) <= maxLongHeads
}

// handshake tells both sides why it failed. Reads then repeat its error.
func (c *connection) handshake() {
	err := c.unshaken.Handshake()
	c.unshaken = nil
	// A load balancer's health check connects and says nothing.
	if err != nil && !errors.Is(err, io.EOF) {
		c.listener.log.Printf("TLS handshake with %s: %v", c.socket.visitor.Addr, err)
	}
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		_ = refuse(plain.Conn, http.StatusBadRequest, "this port needs TLS; use https://")
	}
}

// refuse replies past net/http, and returns an error to which that adds no reply.
func refuse(conn net.Conn, status int, why string) error {
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n{\"error\":\"%s\"}",
		status, http.StatusText(status), len(`{"error":""}`)+len(why), why)
	return &net.OpError{Op: "read", Err: errors.New(why)}
}

// scanHead reports whether the head is still within the limit.
func (c *connection) scanHead(b []byte) bool {
	for c.lines <= 1+maxHeaderLines {
		end := bytes.IndexByte(b, '\n')
		if end < 0 {
			c.width += len(b)
			return true
		}
		if c.width+end > len("\r") {
			c.lines++
		} else if c.lines > 0 {
			c.inHead.Store(false)
			return true
		}
		b, c.width = b[end+1:], 0
	}
	return false
}

func (c *connection) expectHead() {
	if c.multiplexed.Load() {
		return // its heads have no lines, and net/http counts their fields
	}
	c.lines, c.width, c.headSize = 0, 0, 0
	c.inHead.Store(true)
}

// CloseWrite lets net/http end a connection without losing its last reply.
func (c *connection) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}
