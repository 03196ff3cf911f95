// Package access decides who a connection comes from, whether it is let in, and
// for how long. It does no I/O, so each listener waits for a header in its own way.
package access

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"spillway/internal/config"
)

// Settings are inlined in those of every listener.
type Settings struct {
	ProxyProtocol    Networks        `yaml:"proxy_protocol"`
	Allow            Networks        `yaml:"allow"`
	MaxConnectionAge config.Duration `yaml:"max_connection_age" min:"1s"`
}

// CheckAccess is for the Check of the listener's settings.
func (s *Settings) CheckAccess(c *config.Check) {
	if s.Allow != nil && len(s.Allow) == 0 {
		c.Fault("allow", "is empty, which would shut everyone out; leave it out to let everyone in")
	}
}

// Network is a range of addresses.
type Network struct{ netip.Prefix }

// UnmarshalText reads a CIDR, or one address.
func (n *Network) UnmarshalText(text []byte) error {
	prefix, err := netip.ParsePrefix(string(text))
	if addr, addrErr := netip.ParseAddr(string(text)); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return errors.New("must be a CIDR, such as 192.0.2.0/24 or 192.0.2.7/32")
	}
	if mapping := 128 - 32; prefix.Addr().Is4In6() && prefix.Bits() >= mapping {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mapping)
	}
	n.Prefix = prefix
	return nil
}

// Networks is a list of ranges.
type Networks []Network

func (networks Networks) hold(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(networks, func(n Network) bool { return n.Contains(addr) })
}

// ErrNotAllowed is why a sender outside allow is turned away.
var ErrNotAllowed = errors.New("its address is not in allow")

// Allows reports whether sender may send events.
func (s *Settings) Allows(sender netip.Addr) bool { return len(s.Allow) == 0 || s.Allow.hold(sender) }

// Visitor is the other end of one connection.
type Visitor struct {
	// Addr is the sender's, or its proxy's until Introduce has said otherwise.
	Addr netip.AddrPort
	// ProbeOnly marks a proxy's own connection that allow does not cover. It may ask
	// about health, and send no events.
	ProbeOnly bool
	// Leaves is when the connection is too old, or zero.
	Leaves time.Time

	settings *Settings
	isProxy  bool
}

// Meet is for a connection that has just been accepted. After an error, close it.
func (s *Settings) Meet(remote net.Addr) (Visitor, error) {
	v := Visitor{Addr: addrOf(remote), settings: s}
	if age := s.MaxConnectionAge.Std(); age > 0 {
		// Senders that came together must not all leave together.
		v.Leaves = time.Now().Add(age - rand.N(age/4))
	}
	if v.isProxy = s.ProxyProtocol.hold(v.Addr.Addr()); !v.isProxy && !s.Allows(v.Addr.Addr()) {
		return v, ErrNotAllowed
	}
	return v, nil
}

func addrOf(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

// IsOld reports whether the connection should be closed at the next safe moment.
func (v *Visitor) IsOld() bool { return !v.Leaves.IsZero() && time.Until(v.Leaves) <= 0 }
