package tcpin

import "golang.org/x/sys/unix"

// hasHungUp reports whether the sender has closed, even behind unread bytes.
func (s *socket) hasHungUp() (closed bool) {
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
			closed = ready > 0
		})
	}
	return closed
}
