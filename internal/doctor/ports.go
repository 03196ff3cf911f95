package doctor

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"spillway/gateway"
	"spillway/internal/probe"
)

// Port is where the listener at Key would listen.
type Port struct {
	Key string
	gateway.Sockets
}

// Ports returns a check for each. Running says that a node uses the config's data directory.
func Ports(ports []Port, running bool) (checks []Check) {
	for i, port := range ports {
		checks = append(checks, Check{port.Key, func(context.Context) []probe.Finding {
			return probe.About(string(port.Address), port.try(ports[:i], running))
		}})
	}
	return checks
}

func (p Port) try(earlier []Port, running bool) probe.Finding {
	for _, other := range earlier {
		if p.collides(other) {
			return probe.Fail(other.Key+" listens there too", "give each its own port")
		}
	}
	switch err := p.Try(); {
	case err == nil:
		return probe.OK("it is free to listen on")
	case errors.Is(err, syscall.EADDRINUSE) && running:
		return probe.Skip("it is in use, presumably by the node that is running on data_dir")
	case errors.Is(err, syscall.EADDRINUSE):
		return probe.Fail("another program listens there", "stop it, or change listen")
	case errors.Is(err, syscall.EACCES):
		return probe.Fail("this user may not listen there", "give the node CAP_NET_BIND_SERVICE, or use a port from 1024 up")
	default:
		return probe.Fail(err.Error(), "set listen to an address of this machine")
	}
}

func (p Port) collides(other Port) bool {
	host, port, _ := net.SplitHostPort(string(p.Address))
	otherHost, _, _ := net.SplitHostPort(string(other.Address))
	return port != "0" && p.SharesPort(string(other.Address)) && (p.TCP && other.TCP || p.UDP && other.UDP) &&
		(host == otherHost || isWildcard(host) || isWildcard(otherHost))
}

func isWildcard(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "" || err == nil && addr.IsUnspecified()
}
