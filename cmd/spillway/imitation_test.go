package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
	"spillway/loadtest/splunkmock"
)

func (s *site) postTo(path, body string, headers ...string) string {
	s.t.Helper()
	status, reply, err := call(s.t.Context(), http.MethodPost, "http://"+s.http+path, strings.NewReader(body), headers...)
	require.NoError(s.t, err)
	require.Equal(s.t, http.StatusOK, status, reply)
	return reply
}

func TestHECInToHECOutKeepsMetadataAndAcksAcrossAKill(t *testing.T) {
	t.Parallel()
	const config = usualAdmin + "sources: {hec: {type: splunk_hec, listen: $HTTP, tokens: [in]}}\n" + toHEC
	const envelope = `{"time":%s,"host":%s,"source":%s,"sourcetype":%s,"index":%s,"fields":%s,"event":%s}`
	sent := fmt.Sprintf(envelope, "1700000000.123456789", `"é"`, `"C:\\a"`, `"a:b"`, `"web"`, `{"z":1.50,"a":["x"]}`, `"two\nlines"`)
	headers := []string{"Authorization: Splunk in", "X-Splunk-Request-Channel: 0aeeac95-ac74-4aa9-b30d-6c4c0ac581ba"}
	s := newSite(t)
	node := s.start(config)
	id := strings.TrimSuffix(strings.TrimPrefix(s.postTo("/services/collector", sent, headers...), `{"text":"Success","code":0,"ackId":`), "}")
	node.Kill()

	var arrived output
	ix, err := splunkmock.ListenIndexer(s.sink, splunkmock.Options{Tokens: map[string]splunkmock.Token{"t": {}}, OnEvent: func(e *splunkmock.Event) {
		_, _ = fmt.Fprintf(&arrived, envelope+"\n", e.Time, e.Host, e.Source, e.Sourcetype, e.Index, e.Fields, e.Event)
	}})
	require.NoError(t, err)
	defer ix.Close()
	s.start(config)
	require.Equal(t, `{"acks":{"0":false,"`+id+`":true}}`, s.postTo("/services/collector/ack", `{"acks":[0,`+id+`]}`, headers...))
	testkit.Eventually(t, "it is delivered", func() bool { return s.out().Delivered == 1 })
	require.Equal(t, []string{sent}, arrived.lines())
}

func TestOpenSearchGetsWhatASenderOfBulkMeant(t *testing.T) {
	c, s := realSearch(t), newSite(t)
	c.put("/_ingest/pipeline/relayed", `{"processors":[{"set":{"field":"piped","value":true}}]}`)
	s.start(usualAdmin + "sources: {bulk: {type: elasticsearch, listen: $HTTP}}\n" +
		fmt.Sprintf("destinations: {out: {type: elasticsearch, index: unnamed, index_grace: 0s, queue: {order: strict}, endpoints: [{url: %q}]}}\n", c.URL))
	for _, action := range []string{
		`{"index":{"_id":"a","routing":"r"}}` + "\n" + `{"n":1}`, `{"index":{"_id":"b"}}` + "\n" + `{"n":2}`,
		`{"index":{"_id":"a","routing":"r","pipeline":"relayed"}}` + "\n" + `{"n":3}`, `{"delete":{"_id":"b"}}`,
		`{"index":{"pipeline":"misspelt"}}` + "\n" + `{"n":4}`, `{"update":{"_id":"c"}}` + "\n" + `{"doc":{"n":5},"doc_as_upsert":true}`,
	} {
		require.Contains(t, s.postTo("/relayed/_bulk", action+"\n"), `"errors":false`)
	}
	s.postTo("/_bulk", `{"index":{}}`+"\n"+`{"n":6}`)
	testkit.Eventually(t, "nothing is queued", func() bool { return s.out().Queued == 0 })
	require.EqualValues(t, 1, s.out().DeadLettered)
	require.ElementsMatch(t, []string{`{"piped":true,"n":3}`, `{"n":5}`}, c.documents("relayed"))
	require.Equal(t, []string{`{"n":6}`}, c.documents("unnamed"))
	overwritten := c.Call(t, http.MethodGet, "/relayed/_doc/a?routing=r", "")
	require.Contains(t, overwritten, `"_version":2`)
	require.Contains(t, overwritten, `"_routing":"r"`)
}
