package main

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/admin"
	"spillway/internal/testkit"
	"spillway/loadtest"
)

// notices returns the config of a webhook, and what it has heard, as "STATUS KIND".
func notices(t *testing.T) (config string, heard func() []string) {
	var said output
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var m struct{ Status, Kind string }
		_ = json.NewDecoder(r.Body).Decode(&m)
		fmt.Fprintln(&said, m.Status, m.Kind)
	}))
	t.Cleanup(hook.Close)
	return "notifications: {after: 0s, webhooks: {ops: {url: '" + hook.URL + "/s3cret-path'}}}\n", said.lines
}

func TestStatusAndNotificationsFollowAnOutageAndItsEnd(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	webhook, heard := notices(t)
	node := s.start(usualAdmin + usualSources + webhook + "destinations: {out: {type: http, endpoints: [{url: 'http://me:s3cret@$SINK/s3cret?key=s3cret'}]}}")
	require.Contains(t, s.operate("status", "--check"), "Nothing is being lost, and nothing is stuck.")

	tally := loadtest.NewTally(loadtest.Events{Seed: 1})
	require.NoError(t, loadtest.Send(t.Context(), tally, loadtest.Load{Target: "http://" + s.http, Batch: 100, Events: 1200}))
	testkit.Eventually(t, "the outage is told", func() bool { return len(heard()) >= 2 })
	require.ElementsMatch(t, []string{"firing destination_down", "firing queue_engaged"}, heard())
	said := s.fails("status", "--check")
	require.Regexp(t, `CRITICAL .* out is down: http://\S+: nothing listens at its address`, said)
	require.Regexp(t, `\nout +queueing .* 1,200 `, said)
	require.Regexp(t, `web hears from +127.0.0.1 `, said)
	require.Positive(t, s.out().OldestSeconds)
	_, metrics := s.get(s.admin, "/metrics")
	require.Contains(t, metrics, `spillway_destination_state{destination="out",state="queueing"} 1`)
	require.NotContains(t, said+metrics+s.operate("status", "--json")+node.Output(), "s3cret")

	s.listen(tally)
	s.arrived(tally)
	testkit.Eventually(t, "its end is told", func() bool { return len(heard()) >= 4 })
	require.ElementsMatch(t, []string{"resolved destination_down", "resolved queue_engaged"}, heard()[2:])
	require.Regexp(t, `last error +\d+ s ago: .*nothing listens`, s.operate("status", "--check"))
	_, metrics = s.get(s.admin, "/metrics")
	for _, histogram := range []string{"sync", "send", "delivery_lag"} {
		require.Regexp(t, `spillway_`+histogram+`_seconds_bucket\{destination="out",le="300"\} [1-9]`, metrics)
	}
}

func TestAFailedHandOverIsToldAndClearsAtTheNextStart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	webhook, heard := notices(t)
	config := usualAdmin + usualSources + toSink + webhook + "shutdown: {timeout: 1s}\nbucket: {url: 's3://logs', region: us-east-1, endpoint: 'http://$SINK'}"
	node := s.start(config)
	s.post(`{}`)
	require.Error(t, node.Stop())
	require.Contains(t, heard(), "firing hand_over_failed")
	s.start(config)
	testkit.Eventually(t, "it clears", func() bool { return slices.Contains(heard(), "resolved hand_over_failed") })
}

func TestDeadLettersAreCountedByReasonAcrossARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	config := usualAdmin + usualSources + "destinations: {out: " + newPicky(t).destination("") + "}"
	node := s.start(config)
	s.postAll(eventsOfKind("huge", 3), eventsOfKind("fine", 1))
	s.untilDead(3)
	require.NoError(t, node.Stop())
	s.start(config)
	s.untilLedger("out", "they are counted", func(d admin.Destination) bool { return len(d.DeadLetters.ByReason) > 0 })
	require.Equal(t, map[string]int64{"HTTP 413 Request Entity Too Large": 3}, s.out().DeadLetters.ByReason)
	require.Contains(t, s.operate("status"), "out has 3 dead letters; the usual reason is: HTTP 413")
}

// openTap returns once the tap is open, with a function that waits for what it prints.
func (s *site) openTap(args ...string) (printed func() []string) {
	var out output
	cmd := s.verb(append([]string{"tap"}, args...)...)
	cmd.Stdout = &out
	notes, err := cmd.StderrPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, cmd.Start())
	first, _ := bufio.NewReader(notes).ReadString('\n')
	require.Equal(s.t, "watching for events\n", first)
	return func() []string {
		require.NoError(s.t, cmd.Wait())
		return out.lines()
	}
}

func TestATapShowsMaskedEventsWhileTheDestinationIsBlocked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start(usualAdmin + usualSources + "destinations: {out: {type: http, endpoints: [{url: 'http://$SINK/'}], queue: {compression: none, max_size: 1MB}, steps: [{mask: {pattern: card}}]}}")
	big := `{"pad":"` + strings.Repeat("x", 600_000) + `"}` + "\n"
	s.post(big)

	atSource, atDestination := s.openTap("web", "-n", "1", "-w", "level != nil", "--envelope"), s.openTap("out", "-n", "1", "-w", `level == "error"`)
	status, _, err := call(t.Context(), http.MethodPost, "http://"+s.http+"/v1/events",
		strings.NewReader(big+`{"level":"info"}`+"\n"+`{"level":"error","card":"4111111111111111"}`))
	require.NoError(t, err)
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Equal(t, admin.Blocked, s.out().State)
	require.Regexp(t, `^\{"source":"web","received":"[^"]+","peer":"127.0.0.1","event":\{"level":"info"\}\}$`, atSource()[0])
	masked := atDestination()
	require.Len(t, masked, 1)
	require.Contains(t, masked[0], `{"level":"error","card":"`)
	require.NotContains(t, masked[0], "4111")

	require.Contains(t, s.fails("tap", "nowhere"), "the sources [net, web] and the destinations [out]")
	require.Contains(t, s.fails("tap", "web", "-w", "level =="), "the filter")
}

func TestTheAdminPortRefusesAForeignHostAndOtherOrigins(t *testing.T) {
	t.Parallel()
	ask := func(s *site, method, path, host string, headers ...string) int {
		conn := s.dial(s.admin)
		fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: 2\r\n%s\r\n{}", method, path, host, strings.Join(append(headers, ""), "\r\n"))
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		defer reply.Body.Close()
		return reply.StatusCode
	}
	open, locked := newSite(t), newSite(t)
	open.start(usualAdmin + usualSources + toFile)
	locked.start("admin: {listen: $ADMIN, token: sesame}\n" + usualSources + toFile)
	bearer, basic := "Authorization: Bearer sesame", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("anyone:sesame"))
	for _, path := range []string{"/api/status", "/api/history", "/metrics", "/debug/pprof/heap"} {
		require.Equal(t, []int{200, 200, 403, 401, 401, 200, 200}, []int{
			ask(open, "GET", path, open.admin), ask(open, "GET", path, "LocalHost:1"), ask(open, "GET", path, "rebound.example"),
			ask(locked, "GET", path, locked.admin), ask(locked, "GET", path, "node.example", "Authorization: Basic YTpi"),
			ask(locked, "GET", path, "node.example", bearer), ask(locked, "GET", path, "node.example", basic),
		}, path)
	}
	require.Equal(t, 200, ask(open, "GET", "/readyz", "balancer.example"))
	for _, s := range []*site{open, locked} {
		require.Equal(t, []int{200, 403, 403}, []int{
			ask(s, "POST", "/api/operations/reload", s.admin, basic, "Sec-Fetch-Site: same-origin"),
			ask(s, "POST", "/api/operations/reload", s.admin, basic, "Sec-Fetch-Site: same-site"),
			ask(s, "POST", "/api/operations/reload", s.admin, basic, "Origin: http://other.example"),
		})
	}
}

func TestTopFollowsTheNodeOnATerminalAndRestoresIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	node := s.start(usualAdmin + usualSources + toSink)
	require.Contains(t, s.fails("top"), "needs a terminal")

	var screen output
	top := exec.CommandContext(t.Context(), testkit.Program(t, "script"), "-qec", "stty rows 50 cols 150; "+binary+" top --admin "+s.admin, "/dev/null")
	top.Stdout = &screen
	keys, err := top.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, top.Start())
	shows := func(text string) {
		testkit.Eventually(t, "top shows "+text, func() bool { return strings.Contains(strings.Join(screen.lines(), "\n"), text) })
	}
	shows("nothing is stuck")
	s.post(`{}`)
	shows("out is down")
	require.NoError(t, node.Signal(syscall.SIGKILL))
	shows("STALE for")
	fmt.Fprint(keys, "q")
	require.NoError(t, top.Wait())
	shows(leaveFullScreen)
}

func TestProfilesNameTheStages(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start(usualAdmin + usualSources + toFile)
	_, goroutines := s.get(s.admin, "/debug/pprof/goroutine?debug=1")
	for _, part := range []string{"source web", "source net", "spool", "broker", "relay out", "destination out"} {
		require.Contains(t, goroutines, `"part":"`+part+`"`)
	}
}
