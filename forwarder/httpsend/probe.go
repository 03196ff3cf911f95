package httpsend

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"

	"spillway/forwarder"
	"spillway/internal/dial"
	"spillway/internal/probe"
)

// ReachFix is the advice for an endpoint that gives no reply.
const ReachFix = "check the URL's scheme, host and port, that the server runs, and any firewall or proxy between"

// ProbeSenders is the Probe of a destination that embeds s, and whose senders are a
// probe.Prober. They are the ones that a node would use, with its TLS, proxy and headers.
func (s *Settings) ProbeSenders(ctx context.Context, d forwarder.Destination) []probe.Finding {
	output, err := d.Open(forwarder.Env{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return []probe.Finding{probe.Fail(err.Error(), "a node cannot start until this is set right")}
	}
	proxy, protocol := dial.Proxy(), protocol
	protocol.Proxied = func(u *url.URL) bool {
		via, err := proxy(&http.Request{URL: u})
		return via != nil || err != nil
	}
	return s.Survey(ctx, protocol, func(target forwarder.Target) []probe.Finding {
		sender := output.Connect(target)
		defer sender.Close(ctx)
		var certificate atomic.Pointer[x509.Certificate]
		findings := sender.(probe.Prober).Probe(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			TLSHandshakeDone: func(state tls.ConnectionState, err error) {
				if err == nil {
					certificate.Store(state.PeerCertificates[0])
				}
			},
		}))
		if certificate := certificate.Load(); certificate != nil {
			findings = append(findings, probe.Expiry(certificate))
		}
		return findings
	})
}

// Ask makes a request with no body, which can carry no event, and has judge read the reply.
func (s *Endpoint) Ask(ctx context.Context, method string, r Request, judge func(*http.Response) probe.Finding) []probe.Finding {
	request, err := http.NewRequestWithContext(ctx, method, r.URL, nil)
	if err == nil {
		request.Header.Set("User-Agent", "spillway")
		maps.Copy(request.Header, s.header)
		maps.Copy(request.Header, r.Header)
		if request.Host = cmp.Or(s.header.Get("Host"), request.Host); r.Sign != nil {
			if err := r.Sign(request, nil); err != nil {
				return []probe.Finding{probe.Fail(err.Error(), "give this user credentials to sign requests with")}
			}
		}
		var reply *http.Response
		if reply, err = s.Client.Do(request); err == nil {
			defer reply.Body.Close()
			return []probe.Finding{judge(reply)}
		}
	}
	return []probe.Finding{probe.Unreachable(dial.WithoutURL(err), ReachFix)}
}

// Unexpected is the finding for a reply that is not the one hoped for. Credentials names their keys.
func Unexpected(reply *http.Response, credentials string) probe.Finding {
	switch status, summary := reply.StatusCode, Summary(reply); {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return probe.Fail("it refuses the credentials ("+summary+")", "check "+credentials+", and what the server allows them")
	case status/100 == 3:
		return probe.Fail("it redirects ("+summary+"), and a node follows no redirect", "use the URL that it redirects to")
	case status == http.StatusTooManyRequests:
		return probe.Warn("it is busy ("+summary+")", "try again; a node would queue events meanwhile")
	case status/100 == 5:
		return probe.Fail("it is not working ("+summary+")", "look at the server's log, or at the load balancer before it")
	default:
		return probe.Fail("its reply ("+summary+") is not that of this type of destination", "check the URL's scheme, port and path")
	}
}
