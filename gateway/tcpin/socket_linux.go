package tcpin

import "golang.org/x/sys/unix"

// hasHungUp reports whether the sender has closed, even behind unread bytes.
func (s *socket) hasHungUp() bool { return poll(s, unix.POLLRDHUP) }
