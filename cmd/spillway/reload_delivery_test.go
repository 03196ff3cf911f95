package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/admin"
	"spillway/internal/testkit"
	"spillway/internal/testkit/natscluster"
	"spillway/internal/testkit/s3server"
	"spillway/loadtest"
)

// edit changes the node's config file, and has it reloaded.
func (s *site) edit(old, replacement string) string {
	s.t.Helper()
	config, err := os.ReadFile(filepath.Join(s.dir, "spillway.yaml"))
	require.NoError(s.t, err)
	require.Contains(s.t, string(config), old)
	s.write("spillway.yaml", strings.Replace(string(config), old, replacement, 1))
	return s.operate("reload")
}

func TestAReloadWaitsForSplunksAcks(t *testing.T) {
	t.Parallel()
	s, tally := newSite(t), jsonEvents()
	ix := s.acknowledgingIndexer(tally)
	s.start(usualAdmin + usualSources + toHEC)
	s.sendUnconfirmed(tally, ix, 1000)
	s.configure(usualAdmin + usualSources + strings.Replace(toHEC, "token:", "timeout: 1m, token:", 1))
	reload, polls := s.verb("reload"), ix.Counts().Polls
	require.NoError(t, reload.Start())
	testkit.Eventually(t, "it goes on polling", func() bool { return ix.Counts().Polls > polls+5 })
	require.EqualValues(t, 1000, s.out().Queued, "status answers meanwhile")
	ix.HoldAcks(false)
	require.NoError(t, reload.Wait())
	require.Zero(t, s.arrived(tally).Repeated)
}

func TestAReloadStoresAnOpenObjectAndKeepsABacklogInTheBucket(t *testing.T) {
	t.Parallel()
	s3server.Each(t, func(t *testing.T, place s3server.Place) {
		s, tally := newSite(t), jsonEvents()
		s.start(archiving(place, "object: {max_idle: 1h}, ", "type: http, endpoints: [{url: 'http://$SINK/a'}], queue: {max_size: 1MB, compression: none}") +
			"bucket: {" + place.Settings(place.Endpoint) + "}")
		s.sendInBackground(tally, loadtest.Load{Events: 6000, Batch: 200})()
		s.untilLedger("out", "it overflows", func(d admin.Destination) bool { return d.BucketBytes > 0 })
		s.untilLedger("archive", "the object has it all", func(d admin.Destination) bool { return d.Delivered+d.Unconfirmed == 6000 })
		require.Positive(t, s.status().Destinations["archive"].Unconfirmed)
		s.edit("max_idle: 1h", "max_idle: 2h")
		require.EqualValues(t, 6000, s.status().Destinations["archive"].Delivered)

		s.edit("out: {", "other: {")
		require.EqualValues(t, 6000, s.status().Orphans["out"].Events)
		s.edit("other: {", "out: {")
		s.edit("/a'", "/b'")
		s.listen(tally)
		require.Zero(t, s.arrived(tally).Repeated)
	})
}

func TestGatewaysAndForwardersReloadWithACluster(t *testing.T) {
	t.Parallel()
	cluster := natscluster.New(t, "").StartAll()
	in := newInstallation(t, cluster)
	in.js = cluster.Client()
	gateway, forwarder := in.start(roleGateway, in.sink, "timeout: 60s").connected(), in.start(roleForwarder, in.sink, "timeout: 60s").connected()
	require.NoError(t, in.js.DeleteStream(t.Context(), in.streamName()))
	for _, m := range []member{gateway, forwarder} {
		m.until("it knows", func(d admin.Destination) bool { return d.Cluster.StreamsLost == 1 && d.Cluster.Fault == "" })
	}

	tapped := forwarder.openTap("out", "-n", "1")
	sent := gateway.sendInBackground(in.tally, loadtest.Load{Events: 20_000, Batch: 100, Connections: 2, Rate: 20_000})
	for turn := range 3 {
		for _, m := range []member{gateway, forwarder} {
			require.Equal(t, "reloaded; changed destination out\n", m.edit(fmt.Sprintf("timeout: 6%ds", turn), fmt.Sprintf("timeout: 6%ds", turn+1)))
			require.EqualValues(t, 1, m.out().Cluster.StreamsLost)
		}
	}
	sent()
	require.Zero(t, forwarder.arrived(in.tally).Repeated)
	require.EqualValues(t, 20_000, forwarder.out().Delivered)
	gateway.until("all is handed over", func(d admin.Destination) bool { return d.HandedOver == 20_000 })
	require.Len(t, tapped(), 1)
}

func TestARefusedReloadNeverAppliesItsPolicy(t *testing.T) {
	t.Parallel()
	s, tally := newSite(t), jsonEvents()
	config := func(queue, more string) string {
		return usualAdmin + usualSources + "destinations: {small: {type: file, path: $DIR/small, queue: {max_size: 1MB}}, " + more +
			"out: {type: http, endpoints: [{url: 'http://$SINK/'}], queue: {compression: none, " + queue + "}}}"
	}
	s.start(config("", ""))
	s.sendInBackground(tally, loadtest.Load{Events: 6000, Batch: 200})()
	require.NoError(t, os.MkdirAll(filepath.Join(s.dir, "data/destinations"), 0o700))
	s.write("data/destinations/new", "in the place of a directory")
	s.configure(config("max_size: 1MB, when_full: drop_oldest", "fine: {type: stdout}, new: {type: stdout}, "))
	sent := s.sendInBackground(tally, loadtest.Load{Events: 2000, Batch: 2, Connections: 4, Rate: 4000})
	for range 5 {
		require.Contains(t, s.fails("reload"), "destination new")
	}
	sent()
	require.Zero(t, s.out().Dropped)
}

func TestASIGHUPDuringTheStartIsAReload(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pipe := filepath.Join(s.dir, "token")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	var log output
	node := exec.CommandContext(t.Context(), binary, "run", "-c", s.configure(usualAdmin+usualSources+strings.Replace(toHEC, "token: t", "token: '${file:$DIR/token}'", 1)))
	node.Stderr = &log
	require.NoError(t, node.Start())
	token, err := os.OpenFile(pipe, os.O_WRONLY, 0) // returns once the node is reading its config
	require.NoError(t, err)
	require.NoError(t, node.Process.Signal(syscall.SIGHUP))
	require.NoError(t, os.Rename(s.write("next", "new"), pipe))
	fmt.Fprint(token, "old")
	require.NoError(t, token.Close())
	testkit.Eventually(t, "it has reloaded", func() bool {
		return strings.Contains(strings.Join(log.lines(), "\n"), "reloaded; changed destination out")
	})
	require.NoError(t, node.Process.Signal(syscall.SIGTERM))
	require.NoError(t, node.Wait())
}
