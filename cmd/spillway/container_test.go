package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"spillway/internal/testkit"

	"github.com/stretchr/testify/require"
)

func TestMemoryFollowsACgroupsLimit(t *testing.T) {
	const mib = 1 << 20
	for limit, want := range map[int64][2]int64{0: {96, 172}, 1024: {96, 172}, 200: {92, 168}, 128: {20, 96}, 48: {16, 24}} {
		inFlight, softLimit := memoryPlan(96*mib, 1, limit*mib)
		require.Equal(t, want, [2]int64{inFlight / mib, softLimit / mib}, "with %d MiB", limit)
	}
}

func TestHealthSaysWhetherANodeIsReady(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	health := func() (string, error) {
		said, err := exec.Command(binary, "health", "--admin", s.admin).CombinedOutput()
		return string(said), err
	}
	said, err := health()
	require.Error(t, err)
	require.Contains(t, said, "no node answers")

	node := s.start(usualAdmin + usualSources + toFile + "shutdown: {delay: 1m}")
	said, err = health()
	require.NoError(t, err, said)

	require.NoError(t, node.Signal(syscall.SIGTERM))
	testkit.Eventually(t, "it is stopping", func() bool { return !s.status().Ready })
	said, err = health()
	require.Error(t, err)
	require.Contains(t, said, "the node is stopping")
}

func TestTheConfigsOfTheImageAndTheDemoValidate(t *testing.T) {
	configs, err := filepath.Glob("../../infra/*/spillway*.yaml")
	require.NoError(t, err)
	require.Subset(t, configs, []string{"../../infra/image/spillway.yaml", "../../infra/compose/spillway.yaml"})
	for _, config := range configs {
		validate := exec.Command(binary, "validate", "-c", config)
		validate.Env = append(os.Environ(), "SPILLWAY_TOKEN=a", "SPILLWAY_ADMIN_TOKEN=b")
		said, err := validate.CombinedOutput()
		require.NoError(t, err, "%s", said)
	}
}
