package filedest

import (
	"context"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"spillway/internal/probe"
)

// Probe implements probe.Prober. It neither opens nor creates the file.
func (s *Settings) Probe(context.Context) []probe.Finding {
	const fix = "change path, or let the node's user write there"
	path := filepath.Clean(s.Path)
	existing, info, err := probe.Existing(path)
	if err != nil {
		return probe.About(path, probe.Fail(err.Error(), fix))
	}
	if existing == path && info.IsDir() {
		return probe.About(path, probe.Fail("it is a directory", "name a file in it"))
	}
	if err := unix.Access(existing, unix.W_OK); err != nil {
		return probe.About(path, probe.Fail(fmt.Sprintf("%s cannot be written: %v", existing, err), fix))
	}
	return probe.About(path, probe.OK("it can be written"))
}

// Probe implements probe.Prober.
func (*StdoutSettings) Probe(context.Context) []probe.Finding {
	return []probe.Finding{probe.OK("standard output needs no setup")}
}
