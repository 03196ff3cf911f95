package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/forwarder/esdest"
	"spillway/forwarder/forwardertest"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/testkit"
	"spillway/internal/testkit/opensearch"
)

// searchCluster is the real server, as one test sees it.
type searchCluster struct {
	opensearch.Server
	t *testing.T
}

func realSearch(t *testing.T) searchCluster {
	t.Parallel()
	return searchCluster{opensearch.Shared(t), t}
}

func (c searchCluster) put(path, body string) { c.Call(c.t, http.MethodPut, path, body) }

// documents returns each as it is stored.
func (c searchCluster) documents(index string) (sources []string) {
	c.Call(c.t, http.MethodPost, "/"+index+"/_refresh", "")
	var reply struct {
		Hits struct {
			Total struct{ Value int }
			Hits  []struct {
				Source json.RawMessage `json:"_source"`
			}
		}
	}
	require.NoError(c.t, json.Unmarshal([]byte(c.Call(c.t, http.MethodGet, "/"+index+"/_search?size=10000&track_total_hits=true", "")), &reply))
	require.Len(c.t, reply.Hits.Hits, reply.Hits.Total.Value)
	for _, hit := range reply.Hits.Hits {
		sources = append(sources, string(hit.Source))
	}
	return sources
}

// rig runs the destination with no node around it.
func (c searchCluster) rig(settings string) *forwardertest.Rig {
	return forwardertest.Start(c.t, testkit.Settings[esdest.Settings](c.t, fmt.Sprintf("{endpoints: [{url: %q}], %s}", c.URL, settings)))
}

func toSearch(url, settings string) string {
	return usualAdmin + usualSources + fmt.Sprintf("destinations: {out: {type: elasticsearch, endpoints: [{url: %q}], %s}}\n", url, settings)
}

func jsonEvent(data string, m event.Meta) event.Event {
	return event.Event{Kind: event.Object, Data: []byte(data), Fields: frame.AppendMeta(nil, &m)}
}

func TestOpenSearchTakesEveryKindOfEventIntoADataStream(t *testing.T) {
	c, s := realSearch(t), newSite(t)
	c.put("/_index_template/stream", `{"index_patterns":["stream"],"data_stream":{}}`)
	c.put("/_ingest/pipeline/mark%20&%20go", `{"processors":[{"set":{"field":"piped","value":true}}]}`)
	s.start(toSearch(c.URL, "index: stream, data_stream: true, pipeline: 'mark & go', compression: gzip"))
	s.post(`{"@timestamp":"2020-01-02T03:04:05Z","a":1} {"a":2}`)
	s.post("not UTF-8: \xff\n", "Content-Type: text/plain")
	testkit.Eventually(t, "all is delivered", func() bool { return s.out().Delivered == 3 })

	require.Contains(t, c.Call(t, http.MethodGet, "/_data_stream/stream", ""), ".ds-stream-000001")
	all := strings.Join(c.documents("stream"), "\n")
	for text, count := range map[string]int{`"piped":true`: 3, `"@timestamp"`: 3, `"@timestamp":"2020-01-02T03:04:05Z"`: 1, `"raw_base64"`: 1} {
		require.Equal(t, count, strings.Count(all, text), all)
	}
}

func TestOpenSearchGetsTheSendersOwnActions(t *testing.T) {
	c := realSearch(t)
	c.put("/_ingest/pipeline/refuse", `{"processors":[{"fail":{"message":"never"}}]}`)
	r := c.rig("index: dated-%Y.%m, workers: 1")
	act := func(action, id, data string) event.Event {
		return jsonEvent(data, event.Meta{Index: []byte("own"), Action: []byte(action), DocumentID: []byte(id)})
	}
	dated := jsonEvent(`{"z": 1.50,"a":9007199254740993}`, event.Meta{})
	dated.ID, dated.Envelope = event.NewID(), &event.Envelope{Received: time.Date(2021, 2, 3, 0, 0, 0, 0, time.UTC)}
	r.WriteEvents(
		dated, dated,
		act("create", `a"`, `{"n":1}`), act("create", `a"`, `{"n":2}`), act("update", `a"`, `{"doc":{"m":3}}`),
		act("index", "b", `{"n":4}`), act("delete", "b", `{}`), act("delete", "absent", `{}`), act("update", "absent", `{"doc":{}}`),
		jsonEvent(`{}`, event.Meta{Index: []byte("No Name")}), jsonEvent(`{}`, event.Meta{Index: []byte("own"), Pipeline: []byte("refuse")}),
	)
	r.Drained()
	require.Equal(t, []string{string(dated.Data)}, c.documents("dated-2021.02"))
	require.Equal(t, []string{`{"n":1,"m":3}`}, c.documents("own"))
	var reasons []string
	for _, letter := range testkit.NewTap(t, r.Dead).TakeAll() {
		reasons = append(reasons, letter.Refusal.Reason)
	}
	require.Equal(t, []string{"version_conflict_engine_exception", "document_missing_exception", "invalid_index_name_exception", "fail_processor_exception"}, reasons)
}

func TestOpenSearchThatIsSetUpWrongHoldsEventsUntilItIsMended(t *testing.T) {
	c := realSearch(t)
	c.put("/blocked", `{"settings":{"index.blocks.write":true}}`)
	c.put("/closed", "")
	c.Call(t, http.MethodPost, "/closed/_close", "")
	c.put("/unwritten", `{"aliases":{"alias":{"is_write_index":false}}}`)
	c.put("/_cluster/settings", `{"transient":{"action.auto_create_index":"-missing,+*"}}`)
	c.put("/_index_template/unstamped", `{"index_patterns":["unstamped"],"data_stream":{}}`)
	for _, fault := range []struct{ index, more, alarm, method, path, body string }{
		{"blocked", "", "cluster_block_exception", "PUT", "/blocked/_settings", `{"index.blocks.write":false}`},
		{"closed", "", "the index is closed", "POST", "/closed/_open", ""},
		{"alias", "", "no write index", "PUT", "/written", `{"aliases":{"alias":{"is_write_index":true}}}`},
		{"missing", "", `index_not_found_exception in index "missing"`, "PUT", "/missing", ""},
		{"piped", "pipeline: late", "pipeline does not exist", "PUT", "/_ingest/pipeline/late", `{"processors":[]}`},
		{index: "unstamped", alarm: "set data_stream: true"},
	} {
		r := c.rig("index: " + fault.index + ", " + fault.more)
		r.WriteEvents(jsonEvent(`{"a":1}`, event.Meta{}))
		testkit.Eventually(t, "the alarm says "+fault.alarm, func() bool {
			endpoints := r.Endpoints()
			return len(endpoints) > 0 && !endpoints[0].Healthy && strings.Contains(endpoints[0].LastError, fault.alarm)
		})
		require.EqualValues(t, 1, r.Queue.Stats().Queued)
		if fault.method != "" {
			c.Call(t, fault.method, fault.path, fault.body)
			r.Drained()
			require.Equal(t, []string{`{"a":1}`}, c.documents(fault.index))
		}
		r.Close(t.Context())
	}
}

func TestOpenSearchHasOneDocumentPerEventAfterKillsUnderLoad(t *testing.T) {
	const kills, rounds, perRequest = 3, 40, 50
	c, s := realSearch(t), newSite(t)
	c.put("/killed", `{"mappings":{"dynamic":false}}`)

	// The node is killed at the worst time: documents are stored, and it has not heard.
	var conflicts atomic.Int64
	var armed atomic.Bool
	stored, killed := make(chan struct{}), make(chan struct{})
	target, err := url.Parse(c.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy.ModifyResponse = func(reply *http.Response) error {
		body, err := io.ReadAll(reply.Body)
		reply.Body = io.NopCloser(bytes.NewReader(body))
		conflicts.Add(int64(bytes.Count(body, []byte(`"status":409`))))
		if armed.CompareAndSwap(true, false) {
			stored <- struct{}{}
			<-killed
			return errors.New("the node is gone")
		}
		return err
	}
	front := httptest.NewServer(proxy)
	defer front.Close()
	config := toSearch(front.URL, "index: killed")

	// A request is never repeated, since its events would get new ids.
	var acknowledged []string
	for life := range kills {
		node := s.start(config)
		ctx, stop := context.WithCancel(t.Context())
		var load sync.WaitGroup
		load.Go(func() {
			for round := 0; round < rounds && ctx.Err() == nil; round++ {
				var events []string
				for i := range perRequest {
					events = append(events, fmt.Sprintf(`{"event":"%d-%d-%d"}`, life, round, i))
				}
				if round == rounds/2 {
					armed.Store(true)
				}
				status, _, _ := call(ctx, http.MethodPost, "http://"+s.http+"/v1/events", strings.NewReader(strings.Join(events, "\n")))
				if status == http.StatusOK {
					acknowledged = append(acknowledged, events...)
				}
			}
		})
		select {
		case <-stored:
		case <-time.After(testkit.Patience):
			t.Fatal("nothing more was stored")
		}
		node.Kill()
		killed <- struct{}{}
		stop()
		load.Wait()
	}
	s.start(config)
	testkit.Eventually(t, "nothing is queued", func() bool { return s.out().Queued == 0 })
	require.Zero(t, s.out().DeadLettered)
	require.Positive(t, conflicts.Load(), "nothing was sent twice, so nothing was shown")

	copies := map[string]int{}
	for _, document := range c.documents("killed") {
		copies[document]++
		require.Equal(t, 1, copies[document], document)
	}
	require.GreaterOrEqual(t, len(acknowledged), kills*rounds/2*perRequest)
	for _, e := range acknowledged {
		require.Equal(t, 1, copies[e], e)
	}
}

func TestOpenSearchTakesDeadLettersOnceTheirMappingIsMended(t *testing.T) {
	c, s := realSearch(t), newSite(t)
	c.put("/mapped-1", `{"aliases":{"mapped":{}},"mappings":{"properties":{"status":{"type":"long"}}}}`)
	s.start(toSearch(c.URL, "index: mapped"))
	s.post(`{"status":200} {"status":"timeout"} {"status":404} {"status":"reset"}`)
	testkit.Eventually(t, "nothing is queued", func() bool { return s.out().Queued == 0 })
	require.EqualValues(t, 2, s.out().DeadLettered)
	require.ElementsMatch(t, []string{`{"status":200}`, `{"status":404}`}, c.documents("mapped"))
	require.Contains(t, run(t, binary, "dlq", "list", "out", "--admin", "http://"+s.admin), "mapper_parsing_exception")

	// A field's type cannot change, so the alias moves on to an index that has it right.
	c.put("/mapped-2", `{"aliases":{"mapped":{"is_write_index":true}},"mappings":{"properties":{"status":{"type":"keyword"}}}}`)
	run(t, binary, "dlq", "replay", "out", "--reason", "mapper_parsing_exception", "--admin", "http://"+s.admin)
	testkit.Eventually(t, "all is delivered", func() bool { return s.out().Delivered == 4 })
	require.ElementsMatch(t, []string{`{"status":"timeout"}`, `{"status":"reset"}`}, c.documents("mapped-2"))
	require.Len(t, c.documents("mapped"), 4)
}

func TestOpenSearchStoresAFingerprintedEventOnceAndAllThatDiffer(t *testing.T) {
	c, s := realSearch(t), newSite(t)
	s.start(toSearch(c.URL, "index: fingerprinted, steps: [{fingerprint: {of: [node, request]}}]"))
	distinct := []string{`{"node":"a","request":"1"}`, `{"node":"a","request":"2"}`, `{"node":"a","n":1}`, `{"node":"a","n":2}`, `{"node":"a","request":"-"}`}
	for round := range int64(2) {
		s.post(strings.Join(distinct, "\n") + `{"node":"a","request":"1","try":2}`)
		testkit.Eventually(t, "all is delivered", func() bool { return s.out().Delivered == 6*(round+1) })
	}
	require.ElementsMatch(t, distinct, c.documents("fingerprinted"))
	require.Zero(t, s.out().DeadLettered)
}
