package doctor

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"spillway/forwarder/esdest"
	"spillway/forwarder/filedest"
	"spillway/forwarder/hecdest"
	"spillway/forwarder/httpdest"
	"spillway/forwarder/otlpdest"
	"spillway/forwarder/syslogdest"
	"spillway/internal/probe"
	"spillway/internal/testkit"
	"spillway/internal/testkit/dnsserver"
	"spillway/loadtest"
	"spillway/loadtest/splunkmock"
)

// try probes the settings of type T that a flow mapping's keys give.
func try[T any](t *testing.T, format string, args ...any) string {
	t.Helper()
	return examine(t, Check{"out", any(testkit.Settings[T](t, "{"+fmt.Sprintf(format, args...)+"}")).(probe.Prober).Probe})
}

// guarded answers with status and body to the secret, with 401 otherwise, and wants no body itself.
func guarded(t *testing.T, status int, body string) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, _ := io.ReadAll(r.Body)
		assert.Empty(t, sent)
		if _, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); token != secret {
			http.Error(w, "unknown token "+token, http.StatusUnauthorized)
			return
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func started(server *httptest.Server) string {
	server.Start()
	return server.URL
}

func TestRepliesOfHTTPDestinations(t *testing.T) {
	t.Parallel()
	const keys = "token: %s, endpoints: [{url: '%s/" + secret + "'}]"
	ok, page := started(guarded(t, http.StatusOK, "")), started(guarded(t, http.StatusOK, "<html>"))
	require.Regexp(t, "ok .* it answers .* not checked .* only an event would show", try[httpdest.Settings](t, keys, secret, ok))
	require.Regexp(t, "FAILED .* refuses the credentials .* fix: check token", try[httpdest.Settings](t, keys, secret+"x", ok))
	require.Contains(t, try[httpdest.Settings](t, keys, secret, started(guarded(t, http.StatusMethodNotAllowed, ""))), "0 warnings, 0 failed")
	require.Regexp(t, "WARNING .* redirects", try[httpdest.Settings](t, keys, secret, started(guarded(t, http.StatusFound, ""))))
	require.Regexp(t, "FAILED .* not working", try[httpdest.Settings](t, keys, secret, started(guarded(t, http.StatusBadGateway, ""))))

	require.Regexp(t, "ok .* accepts an export", try[otlpdest.Settings](t, keys, secret, ok))
	require.Regexp(t, "FAILED .* refuses the credentials", try[otlpdest.Settings](t, keys, secret+"x", ok))
	require.Regexp(t, "FAILED .* not that of this type", try[otlpdest.Settings](t, keys, secret, page))

	const esKeys = "index: logs, api_key: %s, endpoints: [{url: '%s'}]"
	bulk := started(guarded(t, http.StatusBadRequest, `{"error": {"type": "parse_exception"}}`))
	require.Regexp(t, "ok .* _bulk answers", try[esdest.Settings](t, esKeys, secret, bulk))
	require.Regexp(t, "FAILED .* refuses the credentials .* api_key", try[esdest.Settings](t, esKeys, secret+"x", bulk))
	require.Regexp(t, "FAILED .* not that of this type", try[esdest.Settings](t, esKeys, secret, page))
}

func TestCertificatesOfEndpoints(t *testing.T) {
	t.Parallel()
	ours, other, server := testkit.NewCertificate(t), testkit.NewCertificate(t), guarded(t, http.StatusOK, "")
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ours.Pair}}
	server.StartTLS()
	const keys = "token: " + secret + ", endpoints: [{url: '%s'}], tls: {ca: %s, server_name: %s}"
	require.Regexp(t, "valid until .* 0 failed", try[httpdest.Settings](t, keys, server.URL, ours.CertFile, "localhost"))
	require.Regexp(t, "FAILED .* not trusted.* fix: set tls.ca", try[httpdest.Settings](t, keys, server.URL, other.CertFile, "localhost"))
	require.Regexp(t, "FAILED .* for another name", try[hecdest.Settings](t, keys, server.URL, ours.CertFile, "other.test"))
}

func TestEachAddressOfANameIsTried(t *testing.T) {
	t.Parallel()
	dns := dnsserver.Start(t)
	dns.SetAddresses("pair.test", "127.0.0.1", "127.0.0.2")
	url := strings.Replace(started(guarded(t, http.StatusOK, "")), "127.0.0.1", "pair.test", 1)
	report := try[otlpdest.Settings](t, "token: %s, dns_server: '%s', endpoints: [{url: '%s'}, {url: 'http://gone.test'}, {url: 'http://drained.test', weight: 0}]", secret, dns.Addr, url)
	require.Regexp(t, `ok \S+ \(127.0.0.1\): it accepts`, report)
	require.Regexp(t, `FAILED \S+ \(127.0.0.2\): nothing listens`, report)
	require.Contains(t, report, "FAILED gone.test: DNS does not know its name")
	require.Contains(t, report, "not checked http://drained.test")
}

func TestASilentEndpointIsNamed(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	findings := testkit.Settings[httpdest.Settings](t, "endpoints: [{url: 'http://"+silent.Addr().String()+"'}]").Probe(ctx)
	require.Len(t, findings, 1)
	require.Equal(t, "http://"+silent.Addr().String(), findings[0].Subject)
	require.Contains(t, findings[0].Detail, "did not answer in time")
}

func TestSplunkTokensAndDiscovery(t *testing.T) {
	t.Parallel()
	indexer, err := splunkmock.ListenIndexer("127.0.0.1:0", splunkmock.Options{Tokens: map[string]splunkmock.Token{
		secret: {Acks: true}, secret + "-plain": {}, secret + "-off": {Disabled: true},
	}})
	require.NoError(t, err)
	defer indexer.Close()
	for token, want := range map[string]string{
		secret: "ok .* which has indexer ack", secret + "-plain": "ok .* which has no indexer ack", secret + "-plain, acks: true": "FAILED .* acks is true",
		secret + "-off": "FAILED .* the token is disabled", secret + "-wrong": "FAILED .* invalid token fix: check token",
	} {
		require.Regexp(t, want, try[hecdest.Settings](t, "token: %s, endpoints: [{url: '%s'}]", token, indexer.URL()))
	}

	manager, err := splunkmock.ListenManager("127.0.0.1:0", splunkmock.ManagerOptions{Token: secret})
	require.NoError(t, err)
	defer manager.Close()
	manager.Put(splunkmock.Peer{Label: "idx1", Host: "127.0.0.1"})
	_, port, _ := net.SplitHostPort(indexer.Addr())
	const keys = "token: " + secret + ", discovery: {type: splunk, manager: '%s', token: %s, scheme: http, port: %s}"
	require.Regexp(t, "ok discovery: it names 1 endpoint ok .* accepts the token", try[hecdest.Settings](t, keys, manager.URL(), secret, port))
	require.Regexp(t, "FAILED discovery: .* 401", try[hecdest.Settings](t, keys, manager.URL(), secret+"x", port))
	require.Regexp(t, "FAILED .* HTTP 404 .* port 8088", try[hecdest.Settings](t, "token: a, endpoints: [{url: '%s'}]", manager.URL()))
	require.Zero(t, indexer.Counts().Requests, "to the event endpoint")
	require.NoFileExists(t, "discovered.json")
}

func TestSyslogConnectsAndWritesNothing(t *testing.T) {
	t.Parallel()
	ours := testkit.NewCertificate(t)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{ours.Pair}, ClientCAs: ours.Pool, ClientAuth: tls.RequireAndVerifyClientCert})
	require.NoError(t, err)
	defer listener.Close()
	received := make(chan []byte, 1)
	receive := func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			sent, _ := io.ReadAll(conn)
			received <- sent
		}
	}
	const keys = "endpoints: [{url: 'tls://%s'}], tls: {ca: %s%s}"
	go receive()
	require.Regexp(t, "ok .* takes a connection .* valid until", try[syslogdest.Settings](t, keys, listener.Addr(), ours.CertFile, ", cert: "+ours.CertFile+", key: "+ours.KeyFile))
	require.Empty(t, <-received)
	go receive()
	require.Regexp(t, "FAILED .* not trusted", try[syslogdest.Settings](t, keys, listener.Addr(), testkit.NewCertificate(t).CertFile, ""))
	require.Empty(t, <-received)

	closed, err := loadtest.FreeAddr()
	require.NoError(t, err)
	require.Regexp(t, "FAILED tcp:.* nothing listens .* not checked udp:", try[syslogdest.Settings](t, "endpoints: [{url: 'tcp://%s'}, {url: 'udp://%[1]s'}]", closed))
}

func TestAFileIsNotCreated(t *testing.T) {
	dir := t.TempDir()
	require.Contains(t, try[filedest.Settings](t, "path: %s/new/out.ndjson", dir), "1 ok")
	require.NoDirExists(t, filepath.Join(dir, "new"))
	require.Regexp(t, "FAILED .* is a directory", try[filedest.Settings](t, "path: %s", dir))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	require.Regexp(t, "FAILED .* not a directory", try[filedest.Settings](t, "path: %s/file/out.ndjson", dir))
}
