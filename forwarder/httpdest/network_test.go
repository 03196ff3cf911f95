package httpdest

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"spillway/forwarder"
	"spillway/forwarder/forwardertest"
	"spillway/internal/config"
	"spillway/internal/testkit"
	"spillway/internal/testkit/dnsserver"
)

func start(t *testing.T, format string, args ...any) *forwardertest.Rig {
	return forwardertest.Start(t, testkit.Settings[Settings](t, fmt.Sprintf(format, args...)))
}

func serveAt(t *testing.T, address string, handler http.HandlerFunc) *httptest.Server {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		testkit.Unavailable(t, "cannot listen on "+address)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	t.Cleanup(server.Close)
	return server
}

func discard(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

func TestHeadersAndCredentials(t *testing.T) {
	got := make(chan *http.Request, 1)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		discard(w, r)
		got <- r
	})
	send := func(settings string) *http.Request {
		require.NoError(t, open(t, url, settings).Send(t.Context(), []byte("{}\n")))
		return <-got
	}
	r := send("token: t0ken\nheaders: {x-api-key: k, content-type: text/plain, Host: logs.test, User-Agent: us}")
	require.Equal(t, []string{"Bearer t0ken", "k", "text/plain", "logs.test", "us"},
		[]string{r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"), r.Header.Get("Content-Type"), r.Host, r.UserAgent()})
	user, password, _ := send("username: me\npassword: 'pä:ss'").BasicAuth()
	require.Equal(t, []string{"me", "pä:ss"}, []string{user, password})

	for settings, want := range map[string]string{
		`headers: {"a b": c}`:                   "headers: has a key that is not the name of a header",
		`headers: {a: "hunter2\r\nb: c"}`:       "headers.a: must not hold a line break or another control character",
		`headers: {content-length: 1}`:          "headers.content-length: is set by spillway",
		`headers: {A: 1, a: 2}`:                 "headers.a: is given twice",
		`headers: {authorization: a}, token: b`: "headers: cannot set Authorization beside token or username",
		`token: a, username: b`:                 "token: cannot go with username and password",
		`password: a`:                           "username: is required with password",
	} {
		require.EqualError(t, config.Load([]byte("{endpoints: [{url: 'http://a'}], "+settings+"}"), new(Settings)), "line 1: "+want)
	}
}

func TestEveryPieceOfASplitBatchIsAnArray(t *testing.T) {
	var delivered atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var events []struct{ Message string }
		assert.NoError(t, json.Unmarshal(body, &events))
		assert.Equal(t, "application/json", r.Header.Get("Content-Type"))
		if strings.Contains(string(body), "poison") {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else {
			delivered.Add(int32(len(events)))
		}
	})
	r := start(t, "{endpoints: [{url: %q}], format: json_array}", url)
	r.Write("a", "b", "poison", "c", "d")
	require.EqualValues(t, 1, r.Drained().DeadLettered)
	require.EqualValues(t, 4, delivered.Load())
}

func TestEveryAddressOfANameIsUsedUnderThatName(t *testing.T) {
	dns, certificate := dnsserver.Start(t), testkit.NewCertificate(t)
	dns.SetAddresses("logs.test", "127.0.0.1", "127.0.0.2", "::1")
	var requests [2]atomic.Int32
	port := "0"
	for i := range requests {
		server := serveAt(t, fmt.Sprintf("127.0.0.%d:%s", i+1, port), func(w http.ResponseWriter, r *http.Request) {
			discard(w, r)
			assert.True(t, strings.HasPrefix(r.Host, "logs.test:"))
			requests[i].Add(1)
		})
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Pair}}
		server.StartTLS()
		_, port, _ = net.SplitHostPort(server.Listener.Addr().String())
	}
	const settings = "{endpoints: [{url: 'https://logs.test:%s'}], dns_server: %q, batch: {max_events: 1}, tls: {ca: %s, %s}}"
	r := start(t, settings, port, dns.Addr, certificate.CertFile, "server_name: localhost")
	require.Zero(t, dns.Queries(), "there is nothing to send yet")
	testkit.Eventually(t, "both are used", func() bool {
		r.Write("a", "b", "c")
		r.Drained()
		return requests[0].Load() > 10 && requests[1].Load() > 10 && r.Report().Failures > 0
	})
	for _, e := range r.Endpoints() {
		require.NotEqual(t, forwarder.Failing, e.State, "nothing listens on ::1, which is no alarm")
	}

	r = start(t, settings, port, dns.Addr, certificate.CertFile, "")
	r.Write("a")
	testkit.Eventually(t, "the certificate is checked against the name", func() bool { return strings.Contains(r.Endpoints()[0].LastError, "not logs.test") })
}

func TestANameThatDoesNotResolveIsAFailureUntilItDoes(t *testing.T) {
	dns := dnsserver.Start(t)
	r := start(t, "{endpoints: [{url: %q}], dns_server: %q}", strings.Replace(serve(t, discard), "127.0.0.1", "logs.test", 1), dns.Addr)
	r.Write("a")
	testkit.Eventually(t, "the alarm is raised", r.Failing)
	require.Contains(t, r.Endpoints()[0].LastError, dns.Addr+": no such host")
	dns.SetAddresses("logs.test", "127.0.0.1")
	require.EqualValues(t, 1, r.Drained().Delivered)
}

func TestWithNoEndpointYetEventsQueueAndStatusSaysWhy(t *testing.T) {
	dns := dnsserver.Start(t)
	u, _ := url.Parse(serve(t, discard))
	r := start(t, "{discovery: {type: dns, name: logs.test, scheme: http, port: %s, refresh: 100ms}, dns_server: %q}", u.Port(), dns.Addr)
	r.Write("a")
	testkit.Eventually(t, "the alarm is raised", r.Failing)
	require.Regexp(t, `^DNS does not know its name \(no endpoint has been discovered yet: .*no such host`, r.Endpoints()[0].LastError)
	dns.SetAddresses("logs.test", "127.0.0.1")
	require.EqualValues(t, 1, r.Drained().Delivered)
	require.Len(t, r.Endpoints(), 1)
}

func TestTheProxyVariables(t *testing.T) {
	dns, asked := dnsserver.Start(t), make(chan string, 100)
	t.Setenv("HTTP_PROXY", serve(t, func(w http.ResponseWriter, r *http.Request) {
		discard(w, r)
		asked <- r.RequestURI
	}))
	t.Setenv("HTTPS_PROXY", strings.Replace(serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked <- fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Header.Get("Proxy-Authorization"))
		w.WriteHeader(http.StatusForbidden)
	}), "//", "//me:pw@", 1))
	t.Setenv("NO_PROXY", "direct.test")
	send := func(url string) *forwardertest.Rig {
		r := start(t, "{endpoints: [{url: %q}], dns_server: %q}", url, dns.Addr)
		r.Write("a")
		return r
	}
	dns.SetAddresses("direct.test", "127.0.0.1")
	send(strings.Replace(serve(t, discard), "127.0.0.1", "direct.test", 1)).Drained()
	require.Empty(t, asked)

	lookups := dns.Queries()
	send("http://logs.test/in").Drained()
	require.Equal(t, "http://logs.test/in", <-asked)
	send("https://logs.test/in")
	require.Equal(t, "CONNECT logs.test:443 Basic bWU6cHc=", <-asked)
	require.Equal(t, lookups, dns.Queries(), "the proxy resolves the name")
}

func TestSpareConnectionsAreBoundedOverAllEndpoints(t *testing.T) {
	const endpoints, workers = 30, 4
	output, err := testkit.Settings[Settings](t, fmt.Sprint("endpoints: [{url: 'http://127.0.0.1'}]\nworkers: ", workers)).Open(forwarder.Env{})
	require.NoError(t, err)
	var open atomic.Int32
	for range endpoints {
		// Each endpoint in turn has all the workers at once.
		var arrived sync.WaitGroup
		var requests atomic.Int32
		arrived.Add(workers)
		server := serveAt(t, "127.0.0.1:0", func(w http.ResponseWriter, r *http.Request) {
			if discard(w, r); requests.Add(1) <= workers {
				arrived.Done()
				arrived.Wait()
			}
		})
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			open.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1}[state])
		}
		server.Start()
		u, _ := url.Parse(server.URL)
		sender := endpoint{Sender: output.Connect(forwarder.Target{URL: u})}
		var sending sync.WaitGroup
		for range workers {
			sending.Go(func() { assert.NoError(t, sender.Send(t.Context(), []byte("{}\n"))) })
		}
		sending.Wait()
		for range workers {
			require.NoError(t, sender.Send(t.Context(), []byte("{}\n")))
		}
	}
	require.Eventually(t, func() bool { return open.Load() <= endpoints+2*workers }, 10*time.Second, 5*time.Millisecond)
}
