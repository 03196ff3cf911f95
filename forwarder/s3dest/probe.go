package s3dest

import (
	"context"

	"spillway/internal/probe"
)

// Probe implements probe.Prober.
func (s *Settings) Probe(ctx context.Context) []probe.Finding { return s.ProbeArchive(ctx) }
