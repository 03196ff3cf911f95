package httpdest

import (
	"context"
	"net/http"

	"spillway/forwarder/httpsend"
	"spillway/internal/probe"
)

// Probe implements probe.Prober.
func (s *Settings) Probe(ctx context.Context) []probe.Finding { return s.ProbeSenders(ctx, s) }

// Probe uses HEAD, since a receiver may take even an empty POST for an event. Many
// refuse that method in their own way, so few replies prove anything.
func (s sender) Probe(ctx context.Context) []probe.Finding {
	const credentials = "token, username and password, or headers"
	findings := s.Ask(ctx, http.MethodHead, httpsend.Request{URL: s.URL.String(), Header: s.header}, func(reply *http.Response) probe.Finding {
		finding := httpsend.Unexpected(reply, credentials)
		switch status := reply.StatusCode; {
		case status == http.StatusUnauthorized, status == http.StatusTooManyRequests, status >= http.StatusBadGateway:
		case status == http.StatusForbidden, status/100 == 3:
			finding.Result, finding.Detail = probe.Warned, finding.Detail+"; that was for HEAD, and a POST may fare better"
		default:
			return probe.OK("it answers (" + httpsend.Summary(reply) + " to HEAD)")
		}
		return finding
	})
	if findings[0].Result == probe.Passed {
		findings = append(findings, probe.Skip("whether it takes a POST at this path with these credentials: only an event would show"))
	}
	return findings
}
