package httpserve_test

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/require"

	"spillway/internal/access"
	"spillway/internal/httpserve"
	"spillway/internal/testkit"
)

const (
	behindProxy = "{proxy_protocol: [127.0.0.1], allow: [192.0.2.0/24]}"
	header      = "PROXY TCP4 192.0.2.7 192.0.2.1 5 6\r\n"
	probe       = "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00"
)

// start serves the sender's address at /, and returns a way to connect and send a first text.
func start(t *testing.T, settings string, secured *tls.Config) (dial func(first string) net.Conn, refusals chan string) {
	refusals = make(chan string, 10)
	server, err := httpserve.Listen(httpserve.Options{
		Listen: "127.0.0.1:0", TLS: secured, Access: *testkit.Settings[access.Settings](t, settings),
		MaxConnections: 10, ReadTimeout: testkit.Patience, Connected: func(int) {}, Log: testkit.Log,
		Refused: func(sender string, cause error) { refusals <- sender + " " + cause.Error() },
	}, func(router *echo.Echo) {
		router.GET("/", func(c echo.Context) error { return c.String(http.StatusOK, c.Request().RemoteAddr) })
	})
	require.NoError(t, err)
	t.Cleanup(func() { server.Shutdown(t.Context()) })
	return func(first string) net.Conn {
		conn, err := net.Dial("tcp", server.Addr())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		require.NoError(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
		_, _ = io.WriteString(conn, first) // it may be closed already
		return conn
	}, refusals
}

// get returns the reply's body, which is empty if there is no reply.
func get(conn net.Conn, before, path string) (body string, closes bool) {
	_, _ = io.WriteString(conn, before+"GET "+path+" HTTP/1.1\r\nHost: x\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "", true
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text), response.Close
}

func expect(t *testing.T, want string, conn net.Conn, before, path string) {
	t.Helper()
	body, _ := get(conn, before, path)
	require.Equal(t, want, body)
}

func TestTheHeaderNamesTheSenderAndASlowOneHoldsUpNobody(t *testing.T) {
	dial, _ := start(t, behindProxy, nil)
	slow := dial(header[:9])
	expect(t, "192.0.2.7:5", dial(""), header, "/")
	expect(t, "192.0.2.7:5", slow, header[9:], "/")
	expect(t, "192.0.2.7:5", slow, "", "/")

	certificate := testkit.NewCertificate(t)
	dial, _ = start(t, behindProxy, &tls.Config{Certificates: []tls.Certificate{certificate.Pair}})
	options := certificate.Client()
	options.ServerName = "localhost"
	expect(t, "192.0.2.7:5", tls.Client(dial(header), options), "", "/")
}

func TestStrangersGetNoReplyButAProxyMayCheckHealth(t *testing.T) {
	for _, c := range []struct{ settings, before, refusal string }{
		{"allow: [192.0.2.7]", "", "not in allow"},
		{behindProxy, "", "it sent no PROXY header"},
		{behindProxy, "PROXY TCP4 198.51.100.7 192.0.2.1 5 6\r\n", "198.51.100.7:5 its address is not in allow"},
		{behindProxy, probe, "not in allow"},
		{"proxy_protocol: [192.0.2.1]", header, "not in proxy_protocol"},
	} {
		dial, refusals := start(t, c.settings, nil)
		expect(t, "", dial(""), c.before, "/")
		require.Contains(t, <-refusals, c.refusal)
	}
	dial, _ := start(t, behindProxy, nil)
	expect(t, "ok\n", dial(""), probe, "/healthz")
}

func TestAnOldConnectionIsClosedWithAReply(t *testing.T) {
	dial, _ := start(t, "max_connection_age: 1s", nil)
	began := time.Now()
	conn := dial("")
	testkit.Eventually(t, "the reply says close", func() bool {
		body, closes := get(conn, "", "/healthz")
		require.Equal(t, "ok\n", body)
		return closes
	})
	require.GreaterOrEqual(t, time.Since(began), 750*time.Millisecond)
}
