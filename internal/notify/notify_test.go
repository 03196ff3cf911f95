package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/admin"
	"spillway/internal/config"
	"spillway/internal/testkit"
)

type hook struct {
	*httptest.Server
	failing atomic.Bool
	mu      sync.Mutex
	bodies  []string
}

func newHook(t *testing.T) *hook {
	h := &hook{}
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.failing.Load() {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		body, _ := io.ReadAll(r.Body)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.bodies = append(h.bodies, string(body))
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *hook) take() (bodies []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	bodies, h.bodies = h.bodies, nil
	return bodies
}

// heard returns the plain messages since the last call, as "STATUS KEY".
func (h *hook) heard(t *testing.T) (said []string) {
	for _, body := range h.take() {
		var m message
		require.NoError(t, json.Unmarshal([]byte(body), &m))
		said = append(said, m.Status+" "+strings.TrimPrefix(m.Key, "spillway/n1/"))
	}
	return said
}

func start(t *testing.T, dir, settings string) *Notifier {
	n := New(*testkit.Settings[Settings](t, settings), Options{Host: "web1", Node: "n1", RecordFile: filepath.Join(dir, "notified.json"), Log: testkit.Log})
	t.Cleanup(func() { n.Close(context.Background()) })
	return n
}

func (n *Notifier) settle(problems ...admin.Problem) {
	n.Update(problems)
	n.posting.Wait()
}

var down = admin.Problem{Kind: admin.DestinationDown, Critical: true, Subject: "out", Summary: "out is down", Since: time.Date(2017, 1, 4, 3, 0, 0, 0, time.UTC)}

func TestOneMessageWhenItStartsAndOneWhenItClearsAcrossARestart(t *testing.T) {
	h, dir := newHook(t), t.TempDir()
	settings := "{after: 0s, webhooks: {ops: {url: " + h.URL + "}}}"
	n := start(t, dir, settings)
	for range 3 {
		n.settle(down)
	}
	require.Equal(t, []string{"firing destination_down/out"}, h.heard(t))
	n.Close(t.Context())

	n = start(t, dir, settings)
	n.settle(down)
	require.Empty(t, h.heard(t))
	for range 3 {
		n.settle()
	}
	require.Equal(t, []string{"resolved destination_down/out"}, h.heard(t))
	start(t, dir, settings).settle()
	require.Empty(t, h.heard(t))
}

func TestAFlickerIsNotToldButALossIsAtOnce(t *testing.T) {
	h := newHook(t)
	n := start(t, t.TempDir(), "{after: 1h, webhooks: {ops: {url: "+h.URL+"}}}")
	fresh := down
	fresh.Since = time.Now()
	n.settle(fresh, admin.Problem{Kind: admin.EventsLost, Subject: "out", Since: time.Now()})
	require.Equal(t, []string{"firing events_lost/out"}, h.heard(t))
	n.settle(down)
	n.settle()
	n.settle(down)
	require.Equal(t, []string{"firing destination_down/out"}, h.heard(t))
}

func TestAWarningThatTurnsCriticalIsToldAgainAndFiltersApply(t *testing.T) {
	all, critical, only := newHook(t), newHook(t), newHook(t)
	n := start(t, t.TempDir(), "{after: 0s, webhooks: {a: {url: "+all.URL+"}, b: {url: "+critical.URL+", severity: critical}, c: {url: "+only.URL+", only: [Queue_Full]}}}")
	n.settle(admin.Problem{Kind: admin.LowDisk})
	n.settle(admin.Problem{Kind: admin.LowDisk, Critical: true})
	require.Equal(t, []string{"firing low_disk", "firing low_disk"}, all.heard(t))
	require.Equal(t, []string{"firing low_disk"}, critical.heard(t))
	require.Empty(t, only.heard(t))

	n.settle(admin.Problem{Kind: admin.LowDisk})
	require.Empty(t, all.heard(t))
	require.Equal(t, []string{"resolved low_disk"}, critical.heard(t))
}

func TestATurnForTheWorseDuringAPostIsTold(t *testing.T) {
	severities := make(chan string)
	slow := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var m message
		_ = json.NewDecoder(r.Body).Decode(&m)
		severities <- "arrived"
		severities <- m.Severity
	}))
	defer slow.Close()
	n := start(t, t.TempDir(), "{after: 0s, webhooks: {ops: {url: "+slow.URL+"}}}")
	n.Update([]admin.Problem{{Kind: admin.LowDisk}})
	<-severities
	worse := []admin.Problem{{Kind: admin.LowDisk, Critical: true}}
	n.Update(worse)
	require.Equal(t, "warning", <-severities)
	n.posting.Wait()
	require.Len(t, n.receivers["ops"].due(), 1)
	n.Update(worse)
	<-severities
	require.Equal(t, "critical", <-severities)
}

func TestAWebhookThatWasAwayHearsAllAndItsURLStaysSecret(t *testing.T) {
	away, well := newHook(t), newHook(t)
	away.failing.Store(true)
	n := start(t, t.TempDir(), "{after: 0s, webhooks: {away: {url: "+away.URL+"}, well: {url: "+well.URL+"}, gone: {url: 'http://me:hunter2@127.0.0.1:1/T0/hunter2'}}}")
	var log bytes.Buffer
	n.options.Log = slog.New(slog.NewTextHandler(&log, nil))
	n.settle(down)
	n.settle()
	want := []string{"firing destination_down/out", "resolved destination_down/out"}
	require.Equal(t, want, well.heard(t))
	require.Equal(t, "HTTP 429 Too Many Requests", n.Status()["away"].Error)
	require.Contains(t, n.Status()["gone"].Error, "nothing listens")
	require.NotContains(t, n.Status()["gone"].Error+log.String(), "hunter2")

	away.failing.Store(false)
	testkit.Eventually(t, "it is tried again", func() bool { n.settle(); return n.Status()["away"] == admin.Webhook{Sent: 2} })
	require.Equal(t, want, away.heard(t))
}

func TestSlackAndPagerDutyGetTextThatTakesNoEffect(t *testing.T) {
	slack, pager := newHook(t), newHook(t)
	n := start(t, t.TempDir(), "{after: 0s, webhooks: {s: {format: slack, url: "+slack.URL+"}, p: {format: pagerduty, routing_key: k, url: "+pager.URL+"}}}")
	hostile := down
	hostile.Summary = "<!channel> & *b*\x1b[2J\n"
	n.settle(hostile)
	require.JSONEq(t, `{"text": "Critical on web1: &lt;!channel&gt; &amp; *b*\\u001b[2J\\u000a",
		"mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false}`, slack.take()[0])
	require.JSONEq(t, `{"routing_key": "k", "event_action": "trigger", "dedup_key": "spillway/n1/destination_down/out", "payload": {
		"summary": "Critical on web1: <!channel> & *b*\\u001b[2J\\u000a", "source": "web1", "severity": "critical",
		"timestamp": "2017-01-04T03:00:00Z", "component": "out", "class": "destination_down"}}`, pager.take()[0])
	n.settle()
	require.Contains(t, slack.take()[0], "Cleared on web1 after")
	require.JSONEq(t, `{"routing_key": "k", "event_action": "resolve", "dedup_key": "spillway/n1/destination_down/out"}`, pager.take()[0])

	hostile.Summary = strings.Repeat("é", 5000)
	n.settle(hostile)
	var long pagerDutyEvent
	require.NoError(t, json.Unmarshal([]byte(pager.take()[0]), &long))
	require.LessOrEqual(t, len([]rune(long.Payload.Summary)), 1024)
}

func TestARetiringNodeLeavesNoAlertOpen(t *testing.T) {
	h := newHook(t)
	n := start(t, t.TempDir(), "{after: 1h, webhooks: {ops: {url: "+h.URL+"}}}")
	n.settle(down)
	n.Retire()
	n.Close(t.Context())
	require.Equal(t, []string{"firing destination_down/out", "resolved destination_down/out"}, h.heard(t))
}

func TestBadSettingsAreNamed(t *testing.T) {
	for webhook, want := range map[string]string{
		"{format: slack}":                      "url: is required",
		"{format: pagerduty}":                  "routing_key: is required",
		"{url: 'ftp://a'}":                     "must start with http",
		"{url: 'http://a', routing_key: k}":    "has no effect",
		"{url: 'http://a', only: [queue_ful]}": "must be one of: events_lost",
	} {
		require.ErrorContains(t, config.Load([]byte("webhooks: {a: "+webhook+"}"), new(Settings)), want)
	}
}
