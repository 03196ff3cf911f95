package otlpdest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	"google.golang.org/protobuf/proto"

	"spillway/forwarder"
	"spillway/forwarder/forwardertest"
	"spillway/internal/otlp"
	"spillway/internal/testkit"
)

func bodies(t *testing.T, request []byte) (texts []string) {
	var logs logspb.LogsData
	assert.NoError(t, proto.Unmarshal(request, &logs))
	assert.Len(t, logs.ResourceLogs, 1, "the records share a resource")
	for _, record := range logs.ResourceLogs[0].ScopeLogs[0].LogRecords {
		texts = append(texts, record.Body.GetStringValue())
	}
	return texts
}

func TestContract(t *testing.T) {
	t.Parallel()
	forwardertest.Contract{Start: func(t *testing.T) forwardertest.Server {
		var record forwardertest.Record
		var limited, throttled, revoked, picky atomic.Bool
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			refuse := func(status int) {
				w.WriteHeader(status)
				_, _ = w.Write(otlp.Status{Code: 3, Message: "refused " + r.Header.Get("Authorization")}.Encode(otlp.Protobuf))
			}
			switch {
			case err != nil:
				panic(http.ErrAbortHandler)
			case r.URL.Path != "/v1/logs" || r.Header.Get("Content-Type") != "application/x-protobuf":
				refuse(http.StatusNotFound)
			case revoked.Load() || r.Header.Get("Authorization") != "Bearer "+forwardertest.Token:
				refuse(http.StatusUnauthorized)
			case throttled.Load():
				w.Header().Set("Retry-After", "1")
				refuse(http.StatusTooManyRequests)
			case limited.Load() && len(body) > forwardertest.SizeLimit:
				refuse(http.StatusRequestEntityTooLarge)
			case picky.Load() && bytes.Contains(body, []byte(forwardertest.PoisonText)):
				refuse(http.StatusBadRequest)
			default:
				record.Keep(bodies(t, body)...)
			}
		}))
		t.Cleanup(server.Close)
		return forwardertest.Server{
			Addr: server.Listener.Addr().String(), Arrived: record.Arrived,
			Destination: func(addr string, timeout time.Duration) forwarder.Destination {
				return testkit.Settings[Settings](t, fmt.Sprintf("{endpoints: [{url: 'http://%s'}], token: %s, timeout: %s}", addr, forwardertest.Token, timeout))
			},
			Faults: map[forwardertest.Case]func(bool){
				forwardertest.TooLarge: limited.Store, forwardertest.Throttled: throttled.Store,
				forwardertest.WrongToken: revoked.Store, forwardertest.Poison: picky.Store,
			},
		}
	}}.Run(t)
}

func answering(t *testing.T, reply, settings string) (*forwardertest.Rig, *atomic.Int64) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		assert.Equal(t, "/otlp/logs", r.URL.Path)
		requests.Add(1)
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	rig := forwardertest.Start(t, testkit.Settings[Settings](t, fmt.Sprintf("{endpoints: [{url: '%s/otlp/logs'}], %s}", server.URL, settings)))
	rig.Write("a", "b", "c")
	return rig, &requests
}

func TestAPartialSuccessIsNeverSentAgainAndLosesNothing(t *testing.T) {
	t.Parallel()
	const oneRejected = "\x0a\x0b\x08\x01\x12\x07too old"
	for name, c := range map[string]struct {
		reply, settings string
		deadLetters     int64
		detail          string
	}{
		"protobuf":     {oneRejected, "", 3, "1 of 3: too old"},
		"JSON":         {`{"partialSuccess":{"rejectedLogRecords":"3","errorMessage":"too old"}}`, "", 3, "too old"},
		"accepted":     {oneRejected, "partial_success: accept", 0, ""},
		"a warning":    {"\x0a\x06\x12\x04note", "", 0, ""},
		"empty JSON":   {`{"partialSuccess":{}}`, "", 0, ""},
		"a plain word": {"OK", "", 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			rig, requests := answering(t, c.reply, c.settings)
			stats := rig.Drained()
			require.Equal(t, []int64{c.deadLetters, 3 - c.deadLetters, 1}, []int64{stats.DeadLettered, stats.Delivered, requests.Load()})
			for _, letter := range testkit.NewTap(t, rig.Dead).TakeAll() {
				require.Equal(t, c.detail, letter.Refusal.Detail)
			}
		})
	}
}

func TestAWebPageIsNoSuccess(t *testing.T) {
	t.Parallel()
	rig, _ := answering(t, "<!doctype html><title>Sign in</title>", "")
	testkit.Eventually(t, "the alarm is raised", rig.Failing)
	require.EqualValues(t, 3, rig.Queue.Stats().Queued)
}

func BenchmarkEncoder(b *testing.B) { forwardertest.BenchmarkEncoder(b, newEncoder) }
