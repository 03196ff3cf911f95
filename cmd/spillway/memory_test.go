package main

import (
	"bytes"
	"encoding/hex"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type oversized struct {
	body    []byte
	headers []string
	// status is the reply, unless it is 503 for the others' bytes in flight.
	status int
}

func oversizedRequests(t *testing.T) []oversized {
	random := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	largest := hex.AppendEncode(nil, random)
	for at := 4 << 20; at < len(largest); at += 4<<20 + 1 {
		largest[at] = '\n'
	}
	inflated := bytes.Repeat([]byte("{}\n"), 40<<20)
	var gzipped bytes.Buffer
	w := gzip.NewWriter(&gzipped)
	_, _ = w.Write(inflated)
	require.NoError(t, w.Close())
	z, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	controls := bytes.Repeat(append(bytes.Repeat([]byte("\x01\xff"), 2<<20), '\n'), 4)

	const text = "Content-Type: text/plain"
	return []oversized{
		{largest, []string{text}, http.StatusOK},
		{controls, []string{text}, http.StatusOK}, // six times as long as JSON
		{append(largest[:60<<20:60<<20], largest[:4<<20]...), nil, http.StatusBadRequest},
		{gzipped.Bytes(), []string{"Content-Encoding: gzip"}, http.StatusRequestEntityTooLarge},
		{z.EncodeAll(inflated, nil), []string{"Content-Encoding: zstd"}, http.StatusRequestEntityTooLarge},
		{snappy.Encode(nil, bytes.Repeat([]byte{'x'}, 60<<20)), []string{"Content-Encoding: snappy", text}, http.StatusRequestEntityTooLarge},
		{bytes.Repeat([]byte{'['}, 8<<20), nil, http.StatusBadRequest},
	}
}

// stall opens connections that each send start and then nothing.
func stall(t *testing.T, addr string, count int, start string) {
	for range count {
		conn, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		_, _ = io.WriteString(conn, start) // past the cap, the node hangs up
	}
}

func TestMemoryStaysUnder256MBWhateverIsSent(t *testing.T) {
	s := newSite(t)
	node := s.start(usualAdmin + usualSources + toSink)
	stall(t, s.http, 1000, "POST /v1/events HTTP/1.1\r\nHost: x\r\nContent-Length: 60000000\r\n\r\n{\"a\":")
	stall(t, s.http, 1000, "POST /v1/events HTTP/1.1\r\nHost: x\r\n"+strings.Repeat("X: "+strings.Repeat("x", 70)+"\r\n", 98))
	stall(t, s.syslog, 8000, "<13>"+strings.Repeat("x", 4000))

	var senders sync.WaitGroup
	for _, request := range oversizedRequests(t) {
		for range 4 {
			senders.Go(func() {
				status, reply, err := call(t.Context(), http.MethodPost, "http://"+s.http+"/v1/events", bytes.NewReader(request.body), request.headers...)
				assert.NoError(t, err)
				assert.Contains(t, []int{request.status, http.StatusServiceUnavailable}, status, reply)
			})
		}
	}
	endless := bytes.Repeat([]byte{'x'}, 16<<20)
	for range 32 {
		senders.Go(func() {
			conn, err := net.Dial("tcp", s.syslog)
			if assert.NoError(t, err) {
				defer conn.Close()
				_, err = conn.Write(endless)
				assert.NoError(t, err)
			}
		})
	}
	senders.Wait()
	s.post(`{"well":"behaved"}`)
	requirePeakUnder256MB(t, node)
}
