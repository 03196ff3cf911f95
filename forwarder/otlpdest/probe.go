package otlpdest

import (
	"context"
	"net/http"

	"spillway/forwarder/httpsend"
	"spillway/internal/probe"
)

// Probe implements probe.Prober.
func (s *Settings) Probe(ctx context.Context) []probe.Finding { return s.ProbeSenders(ctx, s) }

// Probe exports no records, which in protobuf is an empty body.
func (s *sender) Probe(ctx context.Context) []probe.Finding {
	return s.Ask(ctx, http.MethodPost, httpsend.Request{URL: s.url, Header: s.header}, func(reply *http.Response) probe.Finding {
		switch {
		case reply.StatusCode == http.StatusBadRequest:
			return probe.Warn("it answers, but refuses an export of no records ("+httpsend.Summary(reply)+")", "check the URL's scheme; some receivers only take exports that hold records")
		case reply.StatusCode/100 == 2 && s.judge.read(reply, 0) == nil:
			return probe.OK("it accepts an export of no records")
		}
		return httpsend.Unexpected(reply, "token or headers")
	})
}
