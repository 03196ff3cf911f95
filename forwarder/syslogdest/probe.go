package syslogdest

import (
	"context"
	"crypto/tls"
	"errors"
	"os"
	"time"

	"spillway/forwarder"
	"spillway/internal/probe"
)

// Probe implements probe.Prober. It connects, and writes nothing.
func (s *Settings) Probe(ctx context.Context) []probe.Finding {
	protocol := protocol
	protocol.Proxied = isProxied
	return s.Survey(ctx, protocol, func(target forwarder.Target) []probe.Finding { return newSender(s, target).probe(ctx) })
}

func (s *sender) probe(ctx context.Context) []probe.Finding {
	const fix = "check the URL's scheme, host and port, that the receiver runs and allows this machine, and any firewall between"
	if s.framer.framing == datagram {
		return []probe.Finding{probe.Skip("whether anything listens: UDP has no connection to try")}
	}
	opened, err := s.connect(ctx)
	if err != nil {
		return []probe.Finding{probe.Unreachable(s.DNSServer.Correct(err), fix)}
	}
	defer opened.close()
	// A receiver that turns a client or its certificate away does so after the handshake.
	conn := opened.(*stream).conn
	_ = conn.SetReadDeadline(time.Now().Add(quietPolls * pollInterval))
	if err := opened.listen(); !errors.Is(err, os.ErrDeadlineExceeded) {
		return []probe.Finding{probe.Unreachable(err, fix)}
	}
	findings := []probe.Finding{probe.OK("it takes a connection and keeps it")}
	if secure, ok := conn.(*tls.Conn); ok {
		findings = append(findings, probe.Expiry(secure.ConnectionState().PeerCertificates[0]))
	}
	return findings
}
