package httpserve

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"spillway/internal/testkit"
)

// echoer returns each request's body.
type echoer struct {
	*Server
	t    *testing.T
	open atomic.Int64
	body chan io.Reader // of a request to /unread
}

func startEchoer(t *testing.T, o Options) *echoer {
	e := &echoer{t: t, body: make(chan io.Reader, 1)}
	o.Listen, o.Log, o.ReadTimeout, o.MaxConnections = "127.0.0.1:0", testkit.Log, testkit.Patience, leastPlaces+1
	o.Connected = func(change int) { e.open.Add(int64(change)) }
	var err error
	e.Server, err = Listen(o, func(router *echo.Echo) {
		router.POST("/", func(c echo.Context) error {
			body, _ := io.ReadAll(c.Request().Body)
			c.Response().Header().Set(echo.HeaderContentLength, fmt.Sprint(len(body)))
			MayRest(c.Request())
			return c.Blob(http.StatusOK, "text/plain", body)
		})
		router.POST("/unread", func(c echo.Context) error {
			e.body <- c.Request().Body
			return c.String(http.StatusUnauthorized, "no")
		})
	})
	require.NoError(t, err)
	t.Cleanup(func() { e.Shutdown(t.Context()) })
	return e
}

// withOnePlace makes any connection a crowd.
func (e *echoer) withOnePlace() *echoer {
	e.connections.mu.Lock()
	defer e.connections.mu.Unlock()
	e.connections.dormitory.places = make(places, 1)
	return e
}

type peer struct {
	net.Conn
	replies *bufio.Reader
}

func (e *echoer) dial(secured *tls.Config) peer {
	conn, err := net.Dial("tcp", e.Addr())
	require.NoError(e.t, err)
	e.t.Cleanup(func() { conn.Close() })
	require.NoError(e.t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	if secured != nil {
		conn = tls.Client(conn, secured)
	}
	return peer{conn, bufio.NewReader(conn)}
}

func (e *echoer) exchange(p peer, sent string, want ...string) {
	e.t.Helper()
	_, err := io.WriteString(p, sent)
	require.NoError(e.t, err)
	for _, text := range want {
		reply, err := http.ReadResponse(p.replies, nil)
		require.NoError(e.t, err)
		body, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		require.Equal(e.t, text, string(body))
	}
}

func (e *echoer) awaitResting(n int) {
	testkit.Eventually(e.t, "they rest", func() bool {
		e.connections.mu.Lock()
		defer e.connections.mu.Unlock()
		return e.connections.resting.Len() == n
	})
}

func post(body string) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

func TestAConnectionLosesNoByteByResting(t *testing.T) {
	certificate := testkit.NewCertificate(t)
	trusting := certificate.Client()
	trusting.ServerName = "localhost"
	for client, server := range map[*tls.Config]*tls.Config{nil: nil, trusting: {Certificates: []tls.Certificate{certificate.Pair}}} {
		e := startEchoer(t, Options{TLS: server, IdleTimeout: time.Hour}).withOnePlace()
		a, b, long := e.dial(client), e.dial(client), strings.Repeat("long", 3000)
		e.exchange(a, post("a"), "a")
		e.exchange(b, post("b")+post(long)+post("c"), "b", long, "c")
		for _, cut := range []int{1, 3, len("POST / HTTP/1.1\r\n")} {
			e.exchange(a, post("d")+post("e")[:cut], "d")
			e.exchange(a, post("e")[cut:], "e")
		}
		e.exchange(a, post("f")+"\r\n", "f") // as some old clients end a body
		e.exchange(a, post("g"), "g")
		e.awaitResting(2)
		require.EqualValues(t, 2, e.open.Load())

		e.Shutdown(t.Context())
		testkit.Eventually(t, "a stop closes them", func() bool { return e.open.Load() == 0 })
	}
}

func TestARestEndsAtTheIdleTimeout(t *testing.T) {
	e := startEchoer(t, Options{IdleTimeout: time.Millisecond}).withOnePlace()
	p := e.dial(nil)
	e.exchange(p, post("a"), "a")
	_, err := p.replies.ReadByte()
	require.ErrorIs(t, err, io.EOF)
	testkit.Eventually(t, "it is forgotten", func() bool { return e.open.Load() == 0 })
}

func TestAStalledHeadGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	e := startEchoer(t, Options{IdleTimeout: time.Hour}).withOnePlace()
	stalled := e.dial(nil)
	e.exchange(stalled, "POST / HT")
	testkit.Eventually(t, "it has the place", func() bool { return len(e.connections.dormitory.places) == 1 })
	e.exchange(e.dial(nil), post("a"), "a")
	_, err := stalled.replies.ReadByte()
	require.ErrorIs(t, err, io.EOF)
}

func TestLongHeadsShareOneAllowance(t *testing.T) {
	const size = maxLongHeads * 2 / 3
	e := startEchoer(t, Options{MaxHeadSize: maxLongHeads})
	start := "POST / HTTP/1.1\r\nHost: x\r\nLong: " + strings.Repeat("x", size)
	first, second := e.dial(nil), e.dial(nil)
	e.exchange(first, start)
	testkit.Eventually(t, "it is read", func() bool { return e.connections.longHeads.Load() == int64(len(start)-usualHeadSize) })
	_, _ = io.WriteString(second, start) // it may be closed before the end
	reply, _ := second.replies.ReadString('\n')
	require.Equal(t, "HTTP/1.1 503 Service Unavailable\r\n", reply)
	e.exchange(e.dial(nil), post("a"), "a")
	e.exchange(first, "\r\nContent-Length: 1\r\n\r\nb", "b")
	testkit.Eventually(t, "all is given back", func() bool { return e.connections.longHeads.Load() == 0 })
}

func TestAnHTTP2BodyIsDroppedThoughItsReplyIsNotTaken(t *testing.T) {
	e := startEchoer(t, Options{HTTP2: true})
	p := e.dial(nil)
	e.exchange(p, http2.ClientPreface)
	var head strings.Builder
	encoder, frames := hpack.NewEncoder(&head), http2.NewFramer(p, p.replies)
	for name, value := range map[string]string{":method": "POST", ":scheme": "http", ":authority": "x", ":path": "/unread"} {
		require.NoError(t, encoder.WriteField(hpack.HeaderField{Name: name, Value: value}))
	}
	require.NoError(t, frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize}))
	require.NoError(t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte(head.String()), EndHeaders: true}))
	require.NoError(t, frames.WriteData(1, false, []byte("unread")))
	for replied := false; !replied; {
		frame, err := frames.ReadFrame()
		require.NoError(t, err)
		_, replied = frame.(*http2.HeadersFrame)
	}
	n, err := (<-e.body).Read(make([]byte, 1))
	require.Zero(t, n)
	require.Error(t, err)
}
