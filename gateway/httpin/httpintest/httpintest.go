// Package httpintest holds the sources that are built on httpin to the limits they share.
package httpintest

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/gateway/sourcetest"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/testkit"
	"spillway/spool"
	"spillway/spool/disk/memdisk"
)

// Rig is a running source, and a client of it.
type Rig struct {
	*testkit.Source
	T      testing.TB
	URL    string
	Client *http.Client
}

// Reply is a whole response.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Start runs a source whose settings are an S, on a free port. Both settings are YAML.
func Start[S any](t testing.TB, settings, laneSettings string) *Rig {
	source := any(testkit.Settings[S](t, "listen: 127.0.0.1:0\n"+settings)).(gateway.Source)
	r := &Rig{Source: testkit.StartSource(t, source, laneSettings, 96<<20), T: t, Client: &http.Client{Transport: &http.Transport{}}}
	r.URL = "http://" + r.Addr()
	t.Cleanup(r.Client.CloseIdleConnections)
	return r
}

// Fuzzed starts one source for all of a fuzz target's inputs, and returns how each gets at it.
func Fuzzed[S any](f *testing.F, settings string) func(*testing.T) *Rig {
	current := &relay{f}
	r := Start[S](current, settings, "")
	return func(t *testing.T) *Rig {
		current.TB = t
		t.Cleanup(func() { current.TB = f })
		return r
	}
}

// relay stands for one test after another.
type relay struct{ testing.TB }

// Call takes headers as "Name: value".
func (r *Rig) Call(method, path, body string, headers ...string) Reply {
	r.T.Helper()
	request, err := http.NewRequestWithContext(r.T.Context(), method, r.URL+path, strings.NewReader(body))
	require.NoError(r.T, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	return r.read(r.Client.Do(request))
}

// Post is Call with POST.
func (r *Rig) Post(path, body string, headers ...string) Reply {
	r.T.Helper()
	return r.Call(http.MethodPost, path, body, headers...)
}

func (r *Rig) read(response *http.Response, err error) Reply {
	r.T.Helper()
	require.NoError(r.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(r.T, err)
	return Reply{response.StatusCode, response.Header, string(body)}
}

// postCutOff declares more than it sends, and then closes its side.
func (r *Rig) postCutOff(path, body string, declared int64) Reply {
	conn, err := net.Dial("tcp", r.Addr())
	require.NoError(r.T, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", path, declared, body)
	require.NoError(r.T, err)
	require.NoError(r.T, conn.(*net.TCPConn).CloseWrite())
	return r.read(http.ReadResponse(bufio.NewReader(conn), nil))
}

// Kept takes all that is queued, and returns each event's bytes and then its metadata.
func (r *Rig) Kept() (described []string) {
	r.T.Helper()
	for _, e := range r.TakeAll() {
		var m event.Meta
		frame.ParseMeta(&m, e.Fields)
		require.Equal(r.T, len(m.Index) > 0, len(m.IndexOf) > 0, "an index says whose it is")
		text := string(e.Data)
		if !m.Time.IsZero() {
			text += fmt.Sprintf(" time=%d.%09d", m.Time.Unix(), m.Time.Nanosecond())
		}
		names := strings.Fields("action index id pipeline routing host source sourcetype fields")
		for i, value := range [][]byte{m.Action, m.Index, m.DocumentID, m.Pipeline, m.Routing, m.Host, m.Source, m.Sourcetype, m.Indexed} {
			if len(value) > 0 {
				text += fmt.Sprintf(" %s=%s", names[i], value)
			}
		}
		described = append(described, text)
	}
	return described
}

// Gzip compresses text.
func Gzip(text string) string {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // a level that exists
	_, _ = io.WriteString(w, text)
	w.Close()
	return packed.String()
}

// Wire is how a protocol sends events.
type Wire struct {
	Type, Path string
	// Encode returns the body for events that are JSON objects.
	Encode func(events [][]byte) []byte
	// Success is part of every reply that acknowledges all events, and of no other.
	Success string
	// TooLarge is the status of a request that can never pass.
	TooLarge int
}

// Protocol is the source with a plain client.
func (w Wire) Protocol() sourcetest.Protocol {
	return sourcetest.Protocol{Source: "type: " + w.Type, Dial: func(_ context.Context, addr string) (sourcetest.Client, error) {
		return &poster{Wire: w, url: "http://" + addr + w.Path, client: http.Client{Transport: &http.Transport{}}}, nil
	}}
}

// Repeating returns a Wire that encodes each batch once, for a benchmark.
func (w Wire) Repeating() Wire {
	var bodies sync.Map
	encode := w.Encode
	w.Encode = func(events [][]byte) []byte {
		body, known := bodies.Load(&events[0])
		if !known {
			body = encode(events)
			bodies.Store(&events[0], body)
		}
		return body.([]byte)
	}
	return w
}

type poster struct {
	Wire
	url    string
	client http.Client
}

func (p *poster) Send(ctx context.Context, events [][]byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(p.Encode(events)))
	if err != nil {
		return err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || !bytes.Contains(reply, []byte(p.Success))) {
		err = fmt.Errorf("%s: %.200s", response.Status, reply)
	}
	return err
}

func (p *poster) Close() error {
	p.client.CloseIdleConnections()
	return nil
}

// noise returns a body with about size bytes of events that do not compress.
func (w Wire) noise(size int) string {
	var events [][]byte
	for ; size > 0; size -= len(events[0]) {
		events = append(events, fmt.Appendf(nil, `{"a":"%s%s%s"}`, rand.Text(), rand.Text(), rand.Text()))
	}
	return string(w.Encode(events))
}

// Limits tests what every such source owes, whose settings are an S.
func Limits[S any](t *testing.T, w Wire) {
	const gzipped = "Content-Encoding: gzip"
	one := string(w.Encode([][]byte{[]byte(`{"a":1}`)}))
	refused := func(r *Rig, got Reply, status int) {
		r.T.Helper()
		require.Equal(r.T, status, got.Status, got.Body)
		require.Zero(r.T, r.Lane.Stats().Queued)
	}
	t.Run("an acknowledgement survives a power cut", func(t *testing.T) {
		r := Start[S](t, "", "")
		require.Contains(t, r.Post(w.Path, Gzip(one), gzipped).Body, w.Success)
		after := testkit.Spool(t, r.Disk.PowerCut(nil), map[string]spool.Settings{"out": config.Defaults[spool.Settings]()})
		require.Equal(t, []string{`{"a":1}`}, testkit.Data(testkit.NewTap(t, after.Lanes("out").Queue).TakeAll()))
	})
	t.Run("sizes are bounded", func(t *testing.T) {
		r := Start[S](t, "max_body_size: 1MB", "")
		refused(r, r.postCutOff(w.Path, "", 1<<40), w.TooLarge)
		refused(r, r.Post(w.Path, Gzip(one+strings.Repeat("\n", 2<<20)), gzipped), w.TooLarge)
		require.EqualValues(t, 2, r.Intake.Refusals[gateway.TooLarge].Load())
	})
	t.Run("a damaged body keeps nothing", func(t *testing.T) {
		r, body := Start[S](t, "", ""), w.noise(200_000)
		refused(r, r.postCutOff(w.Path, body, int64(len(body)+1)), http.StatusBadRequest)
		packed := []byte(Gzip(body))
		packed[len(packed)-5]++ // in its checksum
		refused(r, r.Post(w.Path, string(packed), gzipped), http.StatusBadRequest)
		refused(r, r.Post(w.Path, body, "Content-Encoding: br"), http.StatusUnsupportedMediaType)
		require.EqualValues(t, 3, r.Intake.Refusals[gateway.Malformed].Load())
		require.Contains(t, r.Post(w.Path, one).Body, w.Success)
	})
	t.Run("a full queue is 503", func(t *testing.T) {
		r := Start[S](t, "", "queue: {max_size: 1MB}")
		refused(r, r.Post(w.Path, w.noise(1_500_000)), w.TooLarge)
		require.Contains(t, r.Post(w.Path, w.noise(650_000)).Body, w.Success)
		full := r.Post(w.Path, w.noise(650_000))
		r.TakeAll()
		refused(r, full, http.StatusServiceUnavailable)
		require.Equal(t, "1", full.Header.Get("Retry-After"))
	})
	t.Run("a stalled body is 503, since some senders drop events at 408", func(t *testing.T) {
		r := Start[S](t, "read_timeout: 500ms", "")
		unsent, rest := io.Pipe()
		defer rest.Close()
		refused(r, r.read(r.Client.Post(r.URL+w.Path, "", io.MultiReader(strings.NewReader(one), unsent))), http.StatusServiceUnavailable)
		require.EqualValues(t, 1, r.Intake.Refusals[gateway.Timeout].Load())
	})
	t.Run("a failed sync is 503", func(t *testing.T) {
		r := Start[S](t, "", "")
		r.Disk.Intercept(func(c memdisk.Call) error {
			if c.Op == memdisk.Sync {
				return syscall.EIO
			}
			return nil
		})
		refused(r, r.Post(w.Path, one), http.StatusServiceUnavailable)
	})
	t.Run("TLS and allow keep others out", func(t *testing.T) {
		trusted := testkit.NewCertificate(t)
		secured, narrowed := Start[S](t, trusted.ServerYAML(), ""), Start[S](t, "allow: [127.9.9.9]", "")
		secured.URL = "https://" + secured.Addr()
		present := func(identity ...tls.Certificate) {
			secured.Client.Transport = &http.Transport{TLSClientConfig: trusted.Client(identity...)}
		}
		present()
		for _, r := range []*Rig{secured, narrowed} {
			_, err := r.Client.Post(r.URL+w.Path, "", strings.NewReader(one)) //nolint:bodyclose // there is none
			require.Error(t, err)
		}
		present(trusted.Pair)
		require.Contains(t, secured.Post(w.Path, one).Body, w.Success)
		require.ErrorContains(t, config.Load([]byte("listen: 0.0.0.0:1"), new(S)), "is open to other machines")
	})
}
