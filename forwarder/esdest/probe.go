package esdest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"spillway/forwarder/httpsend"
	"spillway/internal/probe"
)

const maxProbeReply = 64 << 10

// Probe implements probe.Prober.
func (s *Settings) Probe(ctx context.Context) []probe.Finding {
	return append(s.ProbeSenders(ctx, s), probe.Skip("the right to write to the index, and the pipeline if any: only a document would show"))
}

// Probe sends an empty _bulk. Credentials are checked before the body is missed, and
// unlike GET / it needs no privilege that a writer lacks.
func (s *sender) Probe(ctx context.Context) []probe.Finding {
	return s.Ask(ctx, http.MethodPost, s.request, func(reply *http.Response) probe.Finding {
		var said struct {
			Errors *bool
			Error  struct{ Type string }
		}
		_ = json.NewDecoder(io.LimitReader(reply.Body, maxProbeReply)).Decode(&said) // another server's reply sets neither
		if reply.StatusCode == http.StatusBadRequest && strings.HasSuffix(said.Error.Type, "_exception") || reply.StatusCode == http.StatusOK && said.Errors != nil {
			return probe.OK("_bulk answers, and does not refuse the credentials")
		}
		return httpsend.Unexpected(reply, "username and password, api_key or sigv4")
	})
}
