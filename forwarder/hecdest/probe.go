package hecdest

import (
	"context"
	"slices"
	"strings"

	"spillway/forwarder/httpsend"
	"spillway/internal/probe"
)

var tokenCodes = []int{1, 2, 3, 4, 21, 22}

// Probe implements probe.Prober.
func (s *Settings) Probe(ctx context.Context) []probe.Finding {
	findings := s.ProbeSenders(ctx, s)
	if s.Index != "" {
		findings = append(findings, probe.Skip("whether the token may write to index: only an event would show"))
	}
	return findings
}

// Probe polls for an acknowledgement, which tries the token and holds no event.
func (c *collector) Probe(ctx context.Context) []probe.Finding {
	return []probe.Finding{c.judgePoll(c.probe(ctx))}
}

func (c *collector) judgePoll(r reply) probe.Finding {
	switch {
	case r.code == ackDisabled && c.settings.Acks == "true":
		return probe.Fail(errNoAcks.Error(), "turn it on for the token in Splunk, or set acks: auto")
	case r.code == ackDisabled:
		return probe.OK("it accepts the token, which has no indexer acknowledgement")
	case r.err == nil:
		return probe.OK("it accepts the token, which has indexer acknowledgement")
	case slices.Contains(tokenCodes, r.code):
		return probe.Fail(r.err.Error(), "check token, and that it is enabled on this indexer")
	case r.code != noCode:
		return probe.Fail(r.err.Error(), "look at the collector's health in Splunk")
	case strings.HasPrefix(r.err.Error(), "HTTP "):
		return probe.Fail("a poll for acknowledgements got "+r.err.Error(), "check token, and that the URL is the collector's, usually on port 8088")
	}
	return probe.Unreachable(r.err, httpsend.ReachFix)
}
