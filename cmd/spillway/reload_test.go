package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/admin"
	"spillway/internal/testkit"
	"spillway/loadtest"
)

func (s *site) reload(config string) string {
	s.t.Helper()
	s.configure(config)
	return s.operate("reload")
}

func (s *site) dial(addr string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

func TestAReloadKeepsConnectionsAndTheBacklog(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	sources := "sources: {web: {type: http, listen: $HTTP, tokens: [%s]}, net: {type: syslog, listen: $SYSLOG}}\n"
	node := s.start(usualAdmin + fmt.Sprintf(sources, "old") + toSink)
	syslog, web := s.dial(s.syslog), s.dial(s.http)
	replies := bufio.NewReader(web)
	send := func(token, event string) int {
		fmt.Fprintf(web, "POST /v1/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", token, len(event), event)
		reply, err := http.ReadResponse(replies, nil)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		return reply.StatusCode
	}
	require.Equal(t, http.StatusOK, send("old", `{"n":1,"secret":1}`))
	s.untilLedger("out", "it is down", func(d admin.Destination) bool { return d.Down })

	s.configure(usualAdmin + fmt.Sprintf(sources, "new") + toFile + "routes: [{to: [out], steps: [{remove: [secret]}]}]")
	require.NoError(t, node.Signal(syscall.SIGHUP))
	testkit.Eventually(t, "it has reloaded", func() bool { return strings.Contains(node.Output(), "reload") })
	require.Contains(t, node.Output(), "reloaded; changed source web; changed destination out; changed routes")
	require.Equal(t, http.StatusOK, send("new", `{"n":2,"secret":1}`))
	require.Equal(t, http.StatusUnauthorized, send("old", `{"n":3}`))
	require.ElementsMatch(t, []string{`{"n":1,"secret":1}`, `{"n":2}`}, s.fileLines(2))
	fmt.Fprintln(syslog, "<13>still connected")
	require.Contains(t, s.fileLines(3)[2], "still connected")
	require.Equal(t, "file", s.out().Type)
	require.Equal(t, "reloaded\n", s.operate("reload"))
}

func TestABadConfigIsRefusedWholeAndTheOldOneKeepsRunning(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start(usualAdmin + usualSources + toFile)
	require.NoError(t, os.MkdirAll(filepath.Join(s.dir, "data/destinations"), 0o700))
	s.write("data/destinations/new", "in the place of a directory")
	dropsAll := "routes: [{to: []}]\n"
	events := 0
	for config, want := range map[string]string{
		usualAdmin + usualSources + toFile + dropsAll + "nonsense: 1":                                                                                     "nonsense: unknown key",
		usualAdmin + usualSources + toFile + dropsAll + "max_in_flight: 1GB\nshutdown: {delay: 1s}":                                                       "a restart is needed to change max_in_flight, shutdown.delay",
		usualAdmin + strings.Replace(usualSources, "$HTTP", "$HTTP, allow: [127.0.0.1]", 1) + toFile + dropsAll:                                           "a restart is needed to change sources.web.allow[0]",
		usualAdmin + strings.Replace(usualSources, "$SYSLOG", "$SYSLOG, timezone: Asia/Tokyo", 1) + toFile:                                                "a restart is needed to change sources.net.timezone",
		usualAdmin + usualSources + strings.Replace(toFile, "type:", "queue: {max_size: 1MB}, type:", 1):                                                  "destinations.out.queue.max_size",
		usualAdmin + strings.Replace(usualSources, "{web", "{more: {type: http, listen: $ADMIN}, web", 1) + toFile + dropsAll:                             "address already in use",
		usualAdmin + strings.Replace(usualSources, "{web", "{a: {type: http, listen: $SINK}, b: {type: http, listen: $SINK}, web", 1) + toFile + dropsAll: "source b: listen tcp",
		usualAdmin + "sources: {a: {type: http, listen: $HTTP}, b: {type: http, listen: $HTTP}}\n" + toFile + dropsAll:                                    "source b: listen tcp",
		usualAdmin + usualSources + dropsAll + "destinations: {out: {type: stdout}, new: {type: stdout}}":                                                 "destination new",
	} {
		s.configure(config)
		said := s.fails("reload")
		require.Contains(t, said, "the old config stays in force")
		require.Contains(t, said, want)
		events++
		s.post(`{"still":"running"}`)
		require.Len(t, s.fileLines(events), events)
		status := s.status()
		require.Len(t, status.Destinations, 1)
		require.Equal(t, admin.ReloadFailed, status.Problems[0].Kind)
	}
	require.Equal(t, "reloaded\n", s.reload(usualAdmin+usualSources+toFile+"max_in_flight: 98304KiB"), "a default that is written out is no change")
	require.Empty(t, s.status().Problems)
}

func TestAReloadAddsAndRemovesPartsAndTakesUpAnOrphan(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start(usualAdmin + "sources: {web: {type: http, listen: $HTTP}}\n" + toSink)
	s.post(`{"n":1}`)
	renamed := "sources: {apps: {type: http, listen: $HTTP}, net: {type: syslog, listen: $SYSLOG}}\n"
	require.Equal(t, "reloaded; added source apps; added source net; removed source web; added destination other; removed destination out\n",
		s.reload(usualAdmin+renamed+"destinations: {other: {type: file, path: $DIR/other.ndjson}}"))
	s.post(`{"n":2}`)
	require.EqualValues(t, 1, s.status().Orphans["out"].Events)
	require.Equal(t, admin.OrphanedBacklog, s.status().Problems[0].Kind)

	s.reload(usualAdmin + renamed + toFile)
	require.Equal(t, []string{`{"n":1}`}, s.fileLines(1))
	other, err := os.ReadFile(filepath.Join(s.dir, "other.ndjson"))
	require.NoError(t, err)
	require.Equal(t, "{\"n\":2}\n", string(other))
	require.Empty(t, s.status().Orphans)
}

func TestALargerMaxSizeUnblocksSendersAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	sized := func(size string) string {
		return usualAdmin + usualSources + "destinations: {out: {type: http, endpoints: [{url: 'http://$SINK/'}], queue: {compression: none, max_size: " + size + "}}}"
	}
	s.start(sized("1MB"))
	big := `{"pad":"` + strings.Repeat("x", 600_000) + `"}`
	s.post(big)
	status, _, err := call(t.Context(), http.MethodPost, "http://"+s.http+"/v1/events", strings.NewReader(big))
	require.NoError(t, err)
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Equal(t, admin.Blocked, s.out().State)
	s.reload(sized("10MB"))
	s.post(big)
	require.NotEqual(t, admin.Blocked, s.out().State)
}

func TestReloadsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	tally := loadtest.NewTally(loadtest.Events{Seed: 8})
	s.listen(tally)
	config := func(turn int) string {
		more := [...]string{"", ", more: {type: file, path: $DIR/more.ndjson}"}[turn%2]
		return usualAdmin + usualSources + fmt.Sprintf("destinations: {out: {type: http, endpoints: [{url: 'http://$SINK/%d'}], queue: {compression: %s, order: %s}}%s}",
			turn, [...]string{"s2", "zstd", "none"}[turn%3], [...]string{"fifo", "live_first", "strict", "fifo"}[turn%4], more)
	}
	s.start(config(0))
	sent := make(chan error)
	go func() {
		sent <- loadtest.Send(t.Context(), tally, loadtest.Load{Target: "http://" + s.http, Connections: 4, Batch: 50, Rate: 20_000, Duration: 2 * time.Second})
	}()
	for turn := 1; ; turn++ {
		before := s.out()
		require.Contains(t, s.reload(config(turn)), "changed destination out")
		require.GreaterOrEqual(t, s.out().SentBatches, before.SentBatches)
		select {
		case err := <-sent:
			require.NoError(t, err)
			report := s.arrived(tally)
			require.Zero(t, report.Repeated+report.Retries)
			s.reload(config(turn + 1))
			_, metrics := s.get(s.admin, "/metrics")
			require.Regexp(t, `spillway_send_seconds_count\{destination="out"\} [1-9]`, metrics)
			require.Regexp(t, `spillway_delivery_lag_seconds_count\{destination="out"\} [1-9]`, metrics)
			return
		default:
		}
	}
}
