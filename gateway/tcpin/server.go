package tcpin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"spillway/gateway"
	"spillway/internal/config"
)

// acceptRetry is the pause when no connection can be taken, for lack of a slot
// or a file descriptor. Senders wait in the kernel's backlog and lose nothing.
const acceptRetry = 20 * time.Millisecond

// DrainTime bounds how long a stop goes on reading from senders that keep sending.
const DrainTime = 5 * time.Second

// Server is a listening source. It implements gateway.Listener.
type Server struct {
	settings            *Settings
	protocol            Protocol
	intake              *gateway.Intake
	batchSize, maxEvent int

	listener  *net.TCPListener
	tlsConfig *tls.Config
	connected func(change int)
	running   sync.WaitGroup

	// stopping ends when a stop begins, and stopped when nothing more may be read.
	stopping, stopped context.Context
	beginStop, cutOff context.CancelFunc
	isStopping        atomic.Bool // cheap enough to ask for each message

	mu   sync.Mutex
	open map[*Conn]struct{}
}

// Listen runs the protocol for each connection to address.
func Listen(address config.Listen, settings *Settings, intake *gateway.Intake, protocol Protocol) (*Server, error) {
	listener, err := net.Listen("tcp", string(address))
	if err != nil {
		return nil, err
	}
	s := &Server{
		settings: settings, protocol: protocol, intake: intake,
		listener: listener.(*net.TCPListener), tlsConfig: settings.TLS.Config(), open: map[*Conn]struct{}{},
	}
	s.batchSize, s.maxEvent = settings.Limits(intake)
	s.connected = intake.ConnectionCounter(connectionMemory+protocol.Memory, settings.TLS != nil)
	s.stopped, s.cutOff = context.WithCancel(context.Background())
	s.stopping, s.beginStop = context.WithCancel(s.stopped)
	s.running.Go(s.accept)
	return s, nil
}

// Addr is the address that the server listens on.
func (s *Server) Addr() string { return s.listener.Addr().String() }

func (s *Server) accept() {
	defer s.listener.Close()
	for s.stopped.Err() == nil {
		// A sender in the backlog may have written already, so a stop empties it.
		draining := s.stopping.Err() != nil
		if draining {
			_ = s.listener.SetDeadline(time.Now().Add(acceptRetry))
		}
		conn, err := s.listener.AcceptTCP()
		switch {
		case err == nil:
			s.admit(conn)
		case !errors.Is(err, os.ErrDeadlineExceeded):
			s.intake.Refused(gateway.Overloaded, "", err)
			time.Sleep(acceptRetry)
		case draining && !IsReadable(s.listener):
			return
		}
	}
}

func (s *Server) waitForSlot(conn net.Conn) {
	for first := true; s.stopped.Err() == nil && !s.hasSlot(); first = false {
		if first {
			s.intake.Refused(gateway.Overloaded, conn.RemoteAddr().String(),
				fmt.Errorf("it must wait, since max_connections (%d) are open", s.settings.MaxConnections))
		}
		time.Sleep(acceptRetry)
	}
}

// hasSlot makes room, if it has to, by ending a connection that timed out.
func (s *Server) hasSlot() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) < s.settings.MaxConnections {
		return true
	}
	for c := range s.open {
		if c.evictIfIdle() {
			delete(s.open, c)
			return true
		}
	}
	return false
}

func (s *Server) admit(socket *net.TCPConn) {
	visitor, err := s.settings.Meet(socket.RemoteAddr())
	if err != nil {
		s.intake.Refused(gateway.Unauthorized, visitor.Addr.Addr().String(), err)
		socket.Close()
		return
	}
	s.waitForSlot(socket)
	c := newConn(s, socket, visitor)
	s.mu.Lock()
	s.open[c] = struct{}{}
	s.mu.Unlock()
	s.connected(1)
	s.running.Go(func() {
		c.run()
		s.connected(-1)
		s.mu.Lock()
		delete(s.open, c)
		s.mu.Unlock()
	})
}

// Shutdown implements gateway.Listener.
func (s *Server) Shutdown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, DrainTime)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		s.cutOff()
		s.forEach(func(c *Conn) { _ = c.socket.SetDeadline(time.Now().Add(quietTime)) })
	})()
	s.isStopping.Store(true)
	s.beginStop()
	_ = s.listener.SetDeadline(time.Now().Add(acceptRetry))
	s.forEach((*Conn).interrupt)
	s.running.Wait()
	s.cutOff()
}

func (s *Server) forEach(do func(*Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.open {
		do(c)
	}
}
