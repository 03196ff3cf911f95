package gateway

import (
	"io"
	"net"
	"reflect"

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
func (s Sockets) Try() (err error) {
	var socket io.Closer
	if s.TCP {
		if socket, err = net.Listen("tcp", string(s.Address)); err != nil {
			return err
		}
		socket.Close()
	}
	if s.UDP {
		if socket, err = net.ListenPacket("udp", string(s.Address)); err != nil {
			return err
		}
		socket.Close()
	}
	return nil
}
