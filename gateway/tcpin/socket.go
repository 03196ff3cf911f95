package tcpin

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// errDrained is a timeout to crypto/tls, which keeps its state after one.
var errDrained error = &net.OpError{Op: "read", Err: syscall.EAGAIN}

// IsReadable reports whether a datagram or a connection is waiting. A deadline that
// has passed does not say: a starved goroutine can miss it without having looked.
func IsReadable(conn syscall.Conn) bool { return poll(conn, unix.POLLIN) }

func poll(conn syscall.Conn, events int16) (happened bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0)
			happened = ready > 0 && err == nil
		})
	}
	return happened
}

// socket is a TCP connection that can be read without waiting, also from beneath
// TLS. That lets a batch hold all that has arrived, with no timer.
type socket struct {
	*net.TCPConn
	noWait bool
	early  []byte // read with a PROXY header, and meant for TLS
}

func (s *socket) Read(p []byte) (n int, err error) {
	if len(s.early) > 0 {
		n = copy(p, s.early)
		s.early = s.early[n:]
		return n, nil
	}
	if !s.noWait {
		return s.TCPConn.Read(p)
	}
	raw, err := s.SyscallConn()
	if err != nil {
		return 0, err
	}
	// Control, unlike Read, ignores the deadline. The socket is non-blocking.
	if closed := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), p) }); closed != nil {
		return 0, closed
	}
	switch {
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.EINTR):
		return 0, errDrained
	case err != nil:
		return 0, os.NewSyscallError("read", err)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}
