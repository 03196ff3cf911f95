package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"spillway/internal/admin"
	"spillway/internal/testkit"
	"spillway/loadtest"
)

// excesses are what one source is sent that is past its limits.
type excesses struct {
	// stalled is the start of something that never goes on.
	stalled string
	streams []string
}

func deflated[W io.WriteCloser](newWriter func(io.Writer) W, start string, unit string, size int) string {
	var out bytes.Buffer
	w := newWriter(&out)
	_, _ = io.WriteString(w, start+strings.Repeat(unit, size/len(unit)))
	_ = w.Close()
	return out.String()
}

func bigEndian(n int) string {
	return string([]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
}

// excessesOfEachSource has inflating bodies, endless lines, huge declared lengths and deep nesting.
func excessesOfEachSource() map[string]excesses {
	const bombSize = 100 << 20
	endless, nested := strings.Repeat("x", 12<<20), strings.Repeat(`{"a":[`, 1<<20)
	zeros := deflated(gzip.NewWriter, "", "\x00", bombSize)
	overHTTP := func(path, contentType string, bodies ...string) (e excesses) {
		head := "POST " + path + " HTTP/1.1\r\nHost: x\r\nX-Amz-Firehose-Request-Id: 1\r\nContent-Type: " + contentType + "\r\n"
		e.stalled = head + "Content-Length: 60000000\r\n\r\n" + bodies[0][:4]
		e.streams = []string{head + "Content-Length: 999999999999\r\n\r\n", fmt.Sprintf("%sContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s", head, len(zeros), zeros)}
		for _, body := range bodies {
			e.streams = append(e.streams, fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", head, len(body), body))
		}
		return e
	}
	const json, window = "application/json", "2W\x00\x00\x00\x01"
	event := window + "2J\x00\x00\x00\x01"
	beatsBomb := deflated(zlib.NewWriter, "2J\x00\x00\x00\x01\x7f\xff\xff\xff", "x", bombSize)
	const relpOpen = "1 open 30 relp_version=0\ncommands=syslog\n"
	greeting := fmt.Sprintf("%s%s", "--splunk-cooked-mode-v2--", make([]byte, 400-len("--splunk-cooked-mode-v2--")))
	return map[string]excesses{
		"http":          overHTTP("/v1/events", json, `{"a":"`+endless, nested),
		"splunk_hec":    overHTTP("/services/collector", json, `{"event":"`+endless, `{"event":`+nested),
		"elasticsearch": overHTTP("/logs/_bulk", json, "{\"create\":{}}\n{\"a\":\""+endless, "{\"create\":{}}\n"+nested),
		"firehose":      overHTTP("/", json, `{"records":[{"data":"`+endless, `{"records":[{"data":"`+base64.StdEncoding.EncodeToString([]byte(zeros))+`"}]}`, `{"x":`+nested),
		"otlp":          overHTTP("/v1/logs", "application/x-protobuf", "\x0a\xff\xff\xff\xff\x07"+endless, strings.Repeat("\x0b", 1<<20)),
		"syslog":        {"<13>half", []string{"<13>" + endless, "999999999 <13>" + endless}},
		"relp":          {relpOpen + "2 syslog 9999 half", []string{relpOpen + "2 syslog 999999999 " + endless, strings.Repeat("1", 1<<20)}},
		"beats": {event + bigEndian(9999) + "half", []string{
			"2W\xff\xff\xff\xff", event + "\xff\xff\xff\xff" + endless, event + bigEndian(len(nested)) + nested, window + "2C" + bigEndian(len(beatsBomb)) + beatsBomb,
		}},
		"fluent_forward": {"\x93\xa1t\x01\x81\xa1a\xda\x27\x00half", []string{
			"\x92\xa1t\xdd\xff\xff\xff\xff", "\x93\xa1t\x01\x81\xa1a\xdb\xff\xff\xff\xff" + endless, "\x93\xa1t\x01\x81\xa1a" + strings.Repeat("\x91", 1<<20),
			"\x93\xa1t\xc6" + bigEndian(len(zeros)) + zeros + "\x81\xaacompressed\xa4gzip", `["t",1,` + nested,
		}},
		"splunk_tcp": {greeting + bigEndian(9999), []string{greeting + "\xff\xff\xff\xff" + endless, greeting + bigEndian(64) + "\xff\xff\xff\xff" + endless}},
	}
}

// keepSending posts an event after another until the test ends, and returns how many were acknowledged.
func (s *site) keepSending() (acknowledged func() int64) {
	tally := loadtest.NewTally(loadtest.Events{})
	sending, stop := context.WithCancel(s.t.Context())
	connected, ended := make(chan struct{}), make(chan error)
	go func() {
		ended <- loadtest.Send(sending, tally, loadtest.Load{
			Target: "http://" + s.http, Rate: 200, Duration: time.Hour, Patience: testkit.Patience, Connected: func() { close(connected) },
		})
	}()
	<-connected
	s.t.Cleanup(func() {
		stop()
		require.ErrorIs(s.t, <-ended, context.Canceled)
	})
	return func() int64 { return tally.Counts().Acknowledged }
}

func requirePeakUnder256MB(t *testing.T, node *loadtest.Process) {
	usage, err := node.Usage()
	if err != nil {
		testkit.Unavailable(t, "peak memory is read from /proc")
	}
	t.Logf("peak %d MB", usage.PeakRSS/1e6)
	require.Less(t, usage.PeakRSS, int64(256e6))
}

func TestEverySourceWithstandsWhatIsPastItsLimits(t *testing.T) {
	all := excessesOfEachSource()
	require.ElementsMatch(t, slices.Collect(maps.Keys(sourceTypes)), slices.Collect(maps.Keys(all)))
	s, addrs := newSite(t), map[string]string{}
	config := usualAdmin + "destinations: {out: {type: file, path: /dev/null}}\nsources:\n  good: {type: http, listen: $HTTP}\n"
	for kind := range all {
		addrs[kind] = newSite(t).http
		config += fmt.Sprintf("  %s: {type: %[1]s, listen: %s}\n", kind, addrs[kind])
	}
	node := s.start(config)
	acknowledged := s.keepSending()
	for kind, e := range all {
		// That is 10,000, of which as many are HTTP requests as one source keeps awake.
		count := 1600
		if strings.HasPrefix(e.stalled, "POST") {
			count = 400
		}
		stall(t, addrs[kind], count, e.stalled)
	}

	var senders sync.WaitGroup
	for kind, e := range all {
		for i, stream := range slices.Repeat(e.streams, 2) {
			conn := s.dial(addrs[kind]).(*net.TCPConn)
			require.NoError(t, conn.SetDeadline(time.Now().Add(2*testkit.Patience)))
			senders.Go(func() {
				_, _ = io.WriteString(conn, stream) // the node may hang up first
				_ = conn.CloseWrite()
				reply, err := io.ReadAll(conn)
				assert.NotErrorIs(t, err, os.ErrDeadlineExceeded, "%s, stream %d", kind, i)
				assert.NotContains(t, string(reply[:min(len(reply), 20)]), " 500 ", "%s, stream %d", kind, i)
			})
		}
	}
	before := acknowledged()
	senders.Wait()
	require.Greater(t, acknowledged(), before, "a sender that behaves goes on meanwhile")
	for kind := range all {
		source := s.status().Sources[kind]
		noticed := source.Truncated
		for _, n := range source.Refusals {
			noticed += n
		}
		require.Positive(t, noticed, kind)
	}
	requirePeakUnder256MB(t, node)
}

func TestANodeOutOfFileDescriptorsRecoversAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	tally := loadtest.NewTally(loadtest.Events{})
	s.listen(tally)
	config := s.configure(usualAdmin + usualSources + "destinations: {out: {type: http, endpoints: [{url: 'http://$SINK/'}], queue: {max_size: 1MB}}}")
	node := s.launch(exec.Command(testkit.Program(t, "prlimit"), "--nofile=100:100", binary, "run", "-c", config))
	connected, sent := make(chan struct{}), make(chan error)
	go func() {
		sent <- loadtest.Send(t.Context(), tally, loadtest.Load{
			Target: "http://" + s.http, Batch: 100, Rate: 10_000, Events: 20_000, Patience: testkit.Patience, Connected: func() { close(connected) },
		})
	}()
	<-connected
	var hoard []net.Conn
	for range 100 {
		hoard = append(hoard, s.dial(s.syslog), s.dial(s.http))
	}
	testkit.Eventually(t, "it says why", func() bool { return strings.Contains(node.Output(), "too many open files") })
	time.Sleep(500 * time.Millisecond) // for a segment to fill meanwhile
	for _, conn := range hoard {
		conn.Close()
	}
	require.NoError(t, <-sent)
	require.EqualValues(t, 20_000, s.arrived(tally).Arrived)
}

func TestEndlessAndMalformedRepliesConfirmNothingAndCostNoMemory(t *testing.T) {
	t.Parallel()
	endless := func(status int, start, unit string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			chunk := []byte(strings.Repeat(unit, 64<<10))
			for _, err := io.WriteString(w, start); err == nil; {
				_, err = w.Write(chunk)
			}
		}
	}
	noHTTP := func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		for _, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\n"); err == nil; {
			_, err = io.WriteString(conn, strings.Repeat("X: y\r\n", 1000))
		}
	}
	destinations := map[string]string{"http": "", "splunk_hec": "token: t,", "elasticsearch": "index: logs,", "otlp": ""}
	config := usualAdmin + usualSources + "destinations:\n"
	var unconfirmed []string
	for i, reply := range []http.HandlerFunc{endless(503, `{"error":"`, "x"), noHTTP, endless(200, `{"items":[{"create":{"error":"`, "x"), endless(200, "", "[")} {
		server := httptest.NewServer(reply)
		t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
		for kind, settings := range destinations {
			// To the others, a 200 is the whole answer.
			if name := fmt.Sprint(kind, i); i < 2 || kind == "elasticsearch" || kind == "splunk_hec" {
				config += fmt.Sprintf("  %s: {type: %s, %s endpoints: [{url: %q}]}\n", name, kind, settings, server.URL)
				unconfirmed = append(unconfirmed, name)
			}
		}
	}
	s := newSite(t)
	node := s.start(config)
	s.post(`{"n":1}`)
	for _, name := range unconfirmed {
		s.untilLedger(name, name+" has failed", func(d admin.Destination) bool { return d.FailedSends > 0 || d.Queued == 0 })
		assert.EqualValues(t, 1, s.status().Destinations[name].Queued, name)
	}
	requirePeakUnder256MB(t, node)
}
