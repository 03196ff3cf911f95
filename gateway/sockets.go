package gateway

import (
	"errors"
	"io"
	"net"
	"reflect"
	"syscall"

	"spillway/internal/config"
)

// Renewable is a Listener whose socket and connections pass to the source's next
// settings, if their Listen finds it as the intake's Predecessor.
type Renewable interface {
	// SocketKeys are the settings that it cannot change in this way.
	SocketKeys() []string
}

// Sockets are where a source listens.
type Sockets struct {
	Address  config.Listen
	TCP, UDP bool
}

// SocketsOf goes by a source's `listen`, which is for TCP unless it has a method Sockets.
func SocketsOf(source Source) Sockets {
	if own, ok := source.(interface{ Sockets() Sockets }); ok {
		return own.Sockets()
	}
	for field, value := range reflect.ValueOf(source).Elem().Fields() {
		if field.Tag.Get("yaml") == "listen" {
			return Sockets{Address: value.Interface().(config.Listen), TCP: true}
		}
	}
	return Sockets{}
}

// SharesPort reports whether addr has the same port.
func (s Sockets) SharesPort(addr string) bool {
	_, ours, _ := net.SplitHostPort(string(s.Address))
	_, theirs, _ := net.SplitHostPort(addr)
	return ours == theirs
}

// Try opens the sockets and closes them again.
func (s Sockets) Try() error {
	var trial Trial
	defer trial.Close()
	return trial.Open(s)
}

// Trial finds out whether several sources could listen side by side. The zero value is ready.
type Trial struct {
	open    []io.Closer
	closing []Sockets
}

// WillFree tells of sockets that are in use now, and will be closed first.
func (t *Trial) WillFree(s Sockets) { t.closing = append(t.closing, s) }

// Open holds the sockets until Close.
func (t *Trial) Open(s Sockets) (err error) {
	var socket io.Closer
	if s.TCP {
		socket, err = net.Listen("tcp", string(s.Address))
		err = t.take(s, socket, err, func(freed *Sockets) *bool { return &freed.TCP })
	}
	if s.UDP && err == nil {
		socket, err = net.ListenPacket("udp", string(s.Address))
		err = t.take(s, socket, err, func(freed *Sockets) *bool { return &freed.UDP })
	}
	return err
}

// take lets each socket that will be freed make up for one that is in use.
func (t *Trial) take(s Sockets, socket io.Closer, err error, has func(*Sockets) *bool) error {
	if err == nil {
		t.open = append(t.open, socket)
	}
	for i := range t.closing {
		if freed := &t.closing[i]; errors.Is(err, syscall.EADDRINUSE) && *has(freed) && s.SharesPort(string(freed.Address)) {
			*has(freed) = false
			return nil
		}
	}
	return err
}

// Close ends the trial.
func (t *Trial) Close() {
	for _, socket := range t.open {
		socket.Close()
	}
}
