package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"spillway/internal/config"
	"spillway/internal/probe"
)

const unsafeFix = "a node publishes nothing until that is changed; see docs/cluster.md"

// Probe tries each server, and vets the streams of destinations as a node would. It creates and changes nothing.
func (s *Settings) Probe(ctx context.Context, destinations []config.Name) []probe.Finding {
	reached := make(chan *nats.Conn, len(s.URLs))
	findings := probe.Each(s.URLs, func(u config.URL) []probe.Finding {
		conn, err := s.connectTo(ctx, u)
		if err != nil {
			fix := "check nats.urls, that the server runs, and any firewall between"
			if strings.Contains(strings.ToLower(err.Error()), "auth") {
				fix = "check the user and password, token, credentials or nkey_seed"
			}
			return probe.About(u.String(), probe.Unreachable(err, fix))
		}
		reached <- conn
		return probe.About(u.String(), s.probeServer(conn)...)
	})
	close(reached)
	conn := <-reached
	for other := range reached {
		other.Close()
	}
	if conn == nil {
		return append(findings, probe.Skip("JetStream and the streams, since no server was reached"))
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err == nil {
		_, err = js.AccountInfo(ctx)
	}
	if err != nil {
		return append(findings, probe.Fail("JetStream does not answer: "+err.Error(), "enable it for the account, let the user use $JS.API.>, and check that most of the servers run"))
	}
	findings = append(findings, probe.Each(destinations, func(destination config.Name) []probe.Finding {
		stream := (&Broker{log: slog.New(slog.DiscardHandler)}).newStream(string(s.Prefix), string(destination))
		return probe.About("stream "+stream.name, s.probeStream(ctx, js, stream))
	})...)
	return append(findings, probe.Skip("sync_interval: always, which every server needs and no client can see"))
}

func (s *Settings) connectTo(ctx context.Context, u config.URL) (*nats.Conn, error) {
	alone, timeout := *s, nats.DefaultTimeout
	alone.URLs = []config.URL{u}
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline) / 2 // the rest is for the servers that do answer
	}
	options := nats.GetDefaultOptions()
	options.Name, options.AllowReconnect, options.Timeout = "spillway doctor", false, timeout
	options.AsyncErrorCB = func(*nats.Conn, *nats.Subscription, error) {} // or the client prints them
	if err := alone.access(&options); err != nil {
		return nil, err
	}
	return options.Connect()
}

func (s *Settings) probeServer(conn *nats.Conn) (findings []probe.Finding) {
	version := conn.ConnectedServerVersion()
	switch err := vetServer(version); {
	case err != nil:
		findings = append(findings, probe.Fail(err.Error(), unsafeFix))
	case s.Replicas > 1 && conn.ConnectedClusterName() == "":
		findings = append(findings, probe.Fail(fmt.Sprintf("it is in no cluster, and nats.replicas is %d", s.Replicas), "join it to one, or set nats.replicas: 1"))
	default:
		findings = append(findings, probe.OK(fmt.Sprintf("nats-server %s lets this user in; its max_payload is %s", version, config.Size(conn.MaxPayload()))))
	}
	if state, err := conn.TLSConnectionState(); err == nil {
		findings = append(findings, probe.Expiry(state.PeerCertificates[0]))
	}
	return findings
}

func (s *Settings) probeStream(ctx context.Context, js jetstream.JetStream, wanted *Stream) probe.Finding {
	stream, err := js.Stream(ctx, wanted.name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return probe.Skip("it does not exist yet; whether a node may create it, and the servers have room for it, shows at its start")
	}
	info, err := infoFromLeader(stream, err)
	if err == nil {
		err = vetStream(info.Config, wanted.subject, s.Replicas)
		if leader, known := info.Config.Metadata[server.JSServerVersionMetadataKey]; known && err == nil {
			err = vetServer(leader)
		}
	}
	if err == nil {
		err = s.vetConsumerOf(ctx, stream, wanted.name)
	}
	switch {
	case errors.Is(err, ErrRefused):
		return probe.Fail(err.Error(), unsafeFix)
	case err != nil:
		return probe.Fail(err.Error(), "check that most of the servers run, and that the user may use $JS.API.>")
	}
	return probe.OK("its settings are safe")
}

func (s *Settings) vetConsumerOf(ctx context.Context, stream jetstream.Stream, name string) error {
	consumer, err := stream.Consumer(ctx, consumerName)
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		return nil // a node creates it
	case errors.Is(err, jetstream.ErrNotPullConsumer):
		return refuseConsumer(name, []rule{{true, "deliver_subject must not be set"}})
	case err != nil:
		return err
	}
	return vetConsumer(name, consumer.CachedInfo().Config, s.Replicas)
}
