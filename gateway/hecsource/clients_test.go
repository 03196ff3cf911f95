package hecsource

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/forwarder/forwardertest"
	"spillway/forwarder/hecdest"
	"spillway/gateway/httpin/httpintest"
	"spillway/internal/testkit"
	"spillway/loadtest/splunkmock"
)

const nodeScript = `
const { Logger } = require("splunk-logging");
const send = (token, events) => new Promise(done => {
  const logger = new Logger({ token, url: process.argv[2], maxBatchCount: 0 });
  logger.error = () => {};
  events.forEach(event => logger.send(event));
  logger.flush((error, response, body) => done(console.log(response.statusCode, body.code)));
});
const metadata = { time: 1700000000.123, host: "h", source: "s", sourcetype: "t", index: "web" };
send("secret", [{ message: { n: "é" }, metadata }, { message: "two\nlines", severity: "warn", metadata }])
  .then(() => send("secret", [{ message: "a", metadata: { index: "other" } }]))
  .then(() => send("wrong", [{ message: "a" }]));
`

func TestSplunksClientForNode(t *testing.T) {
	t.Parallel()
	node, npm, dir := testkit.Program(t, "node"), testkit.Program(t, "npm"), t.TempDir()
	said, err := exec.CommandContext(t.Context(), npm, "install", "--prefix", dir, "--prefer-offline", "--ignore-scripts",
		"--no-package-lock", "--no-audit", "--no-fund", "splunk-logging@0.11.1", "needle@2.9.1").CombinedOutput()
	if err != nil {
		testkit.Unavailable(t, "npm cannot install the client: "+string(said))
	}
	script := filepath.Join(dir, "send.js")
	require.NoError(t, os.WriteFile(script, []byte(nodeScript), 0o600))

	r := start(t, "scoped_tokens: [{token: secret, index: web, indexes: []}]")
	cmd := exec.CommandContext(t.Context(), node, script, r.URL)
	cmd.Env = []string{} // and so no proxy
	said, err = cmd.Output()
	require.NoError(t, err)
	require.Equal(t, "200 0\n400 7\n403 4\n", string(said))
	const metadata = " time=1700000000.123000000 index=web host=h source=s sourcetype=t"
	require.Equal(t, []string{`{"message":{"n":"é"},"severity":"info"}` + metadata, `{"message":"two\nlines","severity":"warn"}` + metadata}, r.Kept())
}

func destination(t *testing.T, url, more string) *forwardertest.Rig {
	return forwardertest.Start(t, testkit.Settings[hecdest.Settings](t, fmt.Sprintf("{token: t, endpoints: [{url: %q}], %s}", url, more)))
}

func TestMetadataReachesSplunkExactly(t *testing.T) {
	var mu sync.Mutex
	var arrived []string
	indexer, err := splunkmock.ListenIndexer("127.0.0.1:0", splunkmock.Options{
		Tokens: map[string]splunkmock.Token{"t": {Acks: true}},
		OnEvent: func(e *splunkmock.Event) {
			mu.Lock()
			defer mu.Unlock()
			arrived = append(arrived, fmt.Sprintf(`{"time":%s,"host":%s,"source":%s,"sourcetype":%s,"index":%s,"fields":%s,"event":%s}`,
				e.Time, e.Host, e.Source, e.Sourcetype, e.Index, e.Fields, e.Event))
		},
	})
	require.NoError(t, err)
	defer indexer.Close()
	sent := []string{
		`{"time":1700000000.123456789,"host":"é\"","source":"C:\\logs\\a b","sourcetype":"a:b","index":"_x","fields":{"z":1.50, "a":["x",null],"z":"\u0041"},"event":"a\n\tb 😀"}`,
		`{"time":0.000,"host":"h","source":"s","sourcetype":"t","index":"i","fields":{},"event":{"z": 1.10,"a":9007199254740993}}`,
		`{"time":1700000000.001,"host":"h","source":"s","sourcetype":"t","index":"i","fields":{"metric_name:cpu":1e-3},"event":"metric"}`,
		`{"time":1700000000.002,"host":"h","source":"s","sourcetype":"t","index":"i","fields":{"a":true},"event":[1,{}]}`,
	}
	r, out := start(t, ""), destination(t, indexer.URL(), "index: main, source: ours, sourcetype: ours")
	require.Equal(t, ok, r.Post(events, strings.Join(sent, "")).Body)
	out.WriteEvents(r.TakeAll()...)
	require.EqualValues(t, len(sent), out.Drained().Delivered)
	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, sent, arrived)
}

func TestOurDestinationRepeatsNothingThroughABalancerThatIsNotSticky(t *testing.T) {
	nodes := []*httpintest.Rig{start(t, "tokens: [t]"), start(t, "tokens: [t]")}
	var turn atomic.Int64
	balancer := httptest.NewServer(&httputil.ReverseProxy{Transport: &http.Transport{}, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", nodes[turn.Add(1)%2].Addr()
	}})
	t.Cleanup(balancer.Close)
	out, lines := destination(t, balancer.URL, "acks: true, batch: {max_events: 1}"), strings.Fields("a b c d e f g h i j k l")
	out.Write(lines...)
	require.EqualValues(t, len(lines), out.Drained().Delivered)
	require.ElementsMatch(t, lines, testkit.Data(append(nodes[0].TakeAll(), nodes[1].TakeAll()...)))
}
