// Package syslogsource takes syslog over TCP, TLS and UDP. It only finds where
// messages begin and end; they are parsed when a destination needs their fields.
//
// Syslog has no acknowledgement, so a sender never sends anything twice. What
// has been read is therefore held until it is durable, and a TCP sender is made
// to wait by not reading more.
package syslogsource

import (
	"context"
	"net/netip"
	"sync"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/access"
	"spillway/internal/config"
)

// Settings describe a source of type syslog.
type Settings struct {
	Address  config.Listen `yaml:"listen" default:"127.0.0.1:5514"`
	Protocol string        `yaml:"protocol" oneof:"both tcp udp"`

	ReceiveBuffer config.Size `yaml:"receive_buffer" default:"16MiB" min:"4KB" max:"1GB"`

	Zones          `yaml:",inline"`
	tcpin.Settings `yaml:",inline"`
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) {
	s.Settings.Check(c)
	if s.TLS != nil && s.Protocol == "udp" {
		c.Fault("tls", "has no effect on UDP")
	}
	if len(s.ProxyProtocol) > 0 && s.Protocol == "udp" {
		c.Fault("proxy_protocol", "has no effect on UDP")
	}
	if s.MaxConnectionAge != 0 {
		c.Fault("max_connection_age", "would lose messages, since syslog has no acknowledgements; use a relp source")
	}
}

// Zones give the time zone of timestamps that name none.
type Zones struct {
	Timezone  config.Zone                    `yaml:"timezone"`
	Timezones map[access.Network]config.Zone `yaml:"timezones"`
}

// ZoneOf returns the zone of the narrowest network that holds peer.
func (s *Zones) ZoneOf(peer netip.Addr) string {
	peer = peer.Unmap().WithZone("")
	zone, bits := s.Timezone, -1
	for network, candidate := range s.Timezones {
		if network.Bits() > bits && network.Contains(peer) {
			zone, bits = candidate, network.Bits()
		}
	}
	return string(zone)
}

// source is what the TCP and UDP halves share.
type source struct {
	*Settings
	intake              *gateway.Intake
	batchSize, maxEvent int

	addr   string
	halves []interface{ Shutdown(context.Context) }
}

// Sockets is for gateway.SocketsOf.
func (s *Settings) Sockets() gateway.Sockets {
	// Beside TLS, UDP would be a way around it, so it must be asked for.
	return gateway.Sockets{Address: s.Address, TCP: s.Protocol != "udp", UDP: s.Protocol != "tcp" && (s.TLS == nil || s.Protocol == "both")}
}

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	src := &source{Settings: s, intake: intake, addr: string(s.Address)}
	src.batchSize, src.maxEvent = s.Limits(intake)
	if s.Sockets().TCP {
		if err := src.listenTCP(); err != nil {
			return nil, err
		}
	}
	if s.Sockets().UDP {
		if err := src.listenUDP(); err != nil {
			src.Shutdown(context.Background())
			return nil, err
		}
	}
	return src, nil
}

func (src *source) Addr() string { return src.addr }

func (src *source) Shutdown(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, tcpin.DrainTime)
	defer cancel()
	var halves sync.WaitGroup
	for _, half := range src.halves {
		halves.Go(func() { half.Shutdown(ctx) })
	}
	halves.Wait()
}
