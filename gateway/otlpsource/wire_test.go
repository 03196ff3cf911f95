package otlpsource

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/internal/httpserve"
	"spillway/internal/otlp"
	"spillway/internal/testkit"
)

func start(t *testing.T, settings string) *testkit.Source {
	return testkit.StartSource(t, testkit.Settings[Settings](t, "listen: 127.0.0.1:0\n"+settings), "{}", 96<<20)
}

func newClient(http2 bool) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	return &http.Client{Transport: &http.Transport{Protocols: &protocols}}
}

type reply struct {
	status        int
	body          string
	code, message string // gRPC's
}

func post(ctx context.Context, client *http.Client, addr, contentType string, body io.Reader) (reply, error) {
	path := "/v1/logs"
	if contentType == grpcType {
		path = exportMethod
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+path, body)
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(text), response.Trailer.Get("Grpc-Status"), response.Trailer.Get("Grpc-Message")}, err
}

func send(t *testing.T, s *testkit.Source, contentType string, body io.Reader) reply {
	client := newClient(contentType == grpcType)
	defer client.CloseIdleConnections()
	got, err := post(t.Context(), client, s.Addr(), contentType, body)
	require.NoError(t, err)
	return got
}

func prefixed(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

func withBodies(bodies ...string) string {
	return `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"` + strings.Join(bodies, `"}},{"body":{"stringValue":"`) + `"}}]}]}]}`
}

func protobuf(t testing.TB, json string) []byte {
	request, err := otlp.FromJSON(nil, []byte(json))
	require.NoError(t, err)
	return request
}

func TestReplies(t *testing.T) {
	t.Parallel()
	s := start(t, "max_event_size: 1KB\nmax_expanded_size: 10KB\nmax_depth: 4")
	one := protobuf(t, withBodies("a"))
	call := string(prefixed(one))
	for name, c := range map[string]struct {
		contentType, body string
		status, kept      int
		code, says        string
	}{
		"JSON":                 {"Application/JSON; charset=utf-8", withBodies("a", "b"), 200, 2, "", "{}"},
		"JSON as files have":   {otlp.JSON, "\uFEFF" + withBodies("a") + "\r\n\r\n" + withBodies("b") + "\r\n", 200, 2, "", "{}"},
		"empty JSON":           {otlp.JSON, "{}", 200, 0, "", "{}"},
		"empty protobuf":       {otlp.Protobuf, "", 200, 0, "", ""},
		"a large record":       {otlp.JSON, withBodies("a", strings.Repeat("x", 1000)), 200, 1, "", `{"partialSuccess":{"rejectedLogRecords":"1","errorMessage":"a record is too large (max_event_size is 1.0 kB`},
		"cut-off JSON":         {otlp.JSON, withBodies("a") + "\n{", 400, 0, "", `{"code":3,"message":"line 2: the JSON is cut off"}`},
		"JSON that is no OTLP": {otlp.JSON, `{"message":"a"}`, 400, 0, "", "has no resourceLogs"},
		"deep JSON":            {otlp.JSON, strings.Repeat("[", 100), 400, 0, "", "max_depth is 4"},
		"cut-off protobuf":     {otlp.Protobuf, string(one) + "\x0a\x05", 400, 0, "", "protobuf is damaged"},
		"another type":         {"text/plain", "a", 415, 0, "", "Content-Type must be"},
		"expansion":            {otlp.JSON, withBodies(make([]string, 1000)...), 413, 0, "", "max_expanded_size is 10 kB"},
		"gRPC":                 {grpcType, call, 200, 1, "0", ""},
		"no message":           {grpcType, "", 200, 0, "3", "no message"},
		"two messages":         {grpcType, call + call, 200, 0, "3", "more follows"},
		"a cut-off message":    {grpcType, call[:len(call)-1], 200, 0, "3", "cut off"},
		"a false flag":         {grpcType, "\x01" + call[1:], 200, 0, "3", "grpc-encoding"},
		"a huge length":        {grpcType, "\x00\xff\xff\xff\xff", 200, 0, "8", "max_body_size"},
	} {
		t.Run(name, func(t *testing.T) {
			got := send(t, s, c.contentType, strings.NewReader(c.body))
			require.Equal(t, c.status, got.status)
			require.Equal(t, c.code, got.code)
			require.Contains(t, got.body+got.message, c.says)
			require.Len(t, s.TakeAll(), c.kept)
		})
	}
}

func TestABodyOfTheLargestSizeFitsTheBudget(t *testing.T) {
	t.Parallel()
	const largest = 8 << 20 // as the default is to the default max_in_flight
	s := testkit.StartSource(t, testkit.Settings[Settings](t, "listen: 127.0.0.1:0\nmax_body_size: 8MiB"), "{}", largest*3/2+256<<10)
	part := protobuf(t, withBodies(strings.Repeat("x", 10000)))
	parts := largest / len(part)
	require.Equal(t, 200, send(t, s, otlp.Protobuf, bytes.NewReader(bytes.Repeat(part, parts))).status)
	require.EqualValues(t, parts, s.Lane.Stats().Queued)
}

// stalled sends a beginning, and then nothing until the test ends.
func stalled(t *testing.T, beginning string) io.Reader {
	rest, w := io.Pipe()
	t.Cleanup(func() { w.Close() })
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader(beginning), rest), rest}
}

func TestASlowSenderIsToldToTryAgain(t *testing.T) {
	t.Parallel()
	s := start(t, "read_timeout: 500ms")
	require.Equal(t, 503, send(t, s, otlp.JSON, stalled(t, "{")).status)
	require.Equal(t, "14", send(t, s, grpcType, stalled(t, "\x00\x00\x00\x01\x00")).code)
}

func TestStreamsArePaidForBeforeTheyAreRead(t *testing.T) {
	t.Parallel()
	const fit, streams = 3, 8
	s := testkit.StartSource(t, testkit.Settings[Settings](t, "listen: 127.0.0.1:0"), "{}", fit*(httpserve.StreamWindow+httpserve.StreamMemory)+200<<10)
	ctx, hangUp := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	defer calls.Wait()
	defer hangUp()
	client, codes := newClient(true), make(chan string, streams)
	for range streams {
		body := stalled(t, "\x00\x03")
		calls.Go(func() {
			got, err := post(ctx, client, s.Addr(), grpcType, body)
			if err != nil {
				got.code = err.Error()
			}
			codes <- got.code
		})
	}
	for range streams - fit {
		require.Equal(t, "14", <-codes)
	}
	require.EqualValues(t, streams-fit, s.Intake.Refusals[gateway.Overloaded].Load())
}

func TestAConnectionOfHTTP2CarriesManyCalls(t *testing.T) {
	t.Parallel()
	s := start(t, "max_connections: 1")
	client := newClient(true)
	defer client.CloseIdleConnections()
	// These would be too many header lines, if the frames were taken for HTTP/1.
	call := prefixed(protobuf(t, withBodies(strings.Repeat(`line\n`, 500))))
	for range 20 {
		got, err := post(t.Context(), client, s.Addr(), grpcType, bytes.NewReader(call))
		require.NoError(t, err)
		require.Equal(t, "0", got.code)
	}
	require.Len(t, s.TakeAll(), 20)
	require.EqualValues(t, 1, s.Intake.Connections.Load())
}
