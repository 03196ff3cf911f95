package sourcetest

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/testkit"
)

// TCP is a source inside the test's process, for a test that speaks its protocol by hand.
type TCP struct {
	*testkit.Source
	t   *current
	log lockedBuffer
}

// StartTCP starts a source of type S on a free port. The settings are YAML.
func StartTCP[S any, Source interface {
	*S
	gateway.Source
}](t testing.TB, settings, laneSettings string) *TCP {
	r := &TCP{t: &current{t}}
	source := Source(testkit.Settings[S](t, "listen: 127.0.0.1:0\n"+settings))
	r.Source = testkit.StartSource(r.t, logged{source, &r.log}, laneSettings, 16<<20)
	return r
}

// current lets a source that a fuzz test has started fail the run that is under way.
type current struct{ testing.TB }

type logged struct {
	gateway.Source
	to io.Writer
}

func (l logged) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	intake.Log = slog.New(slog.NewTextHandler(l.to, nil))
	return l.Source.Listen(intake)
}

type lockedBuffer struct {
	sync.Mutex
	text []byte
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	b.text = append(b.text, p...)
	return len(p), nil
}

// ExpectLog waits until the source has logged text.
func (r *TCP) ExpectLog(text string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		r.log.Lock()
		defer r.log.Unlock()
		require.Contains(t, string(r.log.text), text)
	}, testkit.Patience, time.Millisecond)
}

// Expect takes the next events, and returns them once their bytes are as wanted.
func (r *TCP) Expect(want ...string) []event.Event {
	r.t.Helper()
	events := r.Take(len(want))
	require.Equal(r.t, want, testkit.Data(events))
	return events
}

// Wire is a connection that is closed with its test.
type Wire struct {
	*net.TCPConn
	t testing.TB
}

// Dial connects to the source.
func (r *TCP) Dial() Wire {
	conn, err := net.Dial("tcp", r.Addr())
	require.NoError(r.t, err)
	require.NoError(r.t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	r.t.Cleanup(func() { conn.Close() })
	return Wire{conn.(*net.TCPConn), r.t}
}

// Send writes the parts at once.
func (w Wire) Send(parts ...string) Wire {
	_, err := io.WriteString(w, strings.Join(parts, ""))
	require.NoError(w.t, err)
	return w
}

// Expect reads as many bytes as it wants.
func (w Wire) Expect(want string) Wire {
	w.t.Helper()
	got := make([]byte, len(want))
	n, _ := io.ReadFull(w, got)
	require.Equal(w.t, want, string(got[:n]))
	return w
}

// Rest returns all that the source writes until it closes.
func (w Wire) Rest() string {
	w.t.Helper()
	rest, err := io.ReadAll(w)
	require.NotErrorIs(w.t, err, os.ErrDeadlineExceeded)
	return string(rest)
}

// Exchange sends the pieces on a connection of their own, each once the source has
// had a chance to read the one before, and returns all that came of them.
func (r *TCP) Exchange(t testing.TB, pieces ...[]byte) (replies []byte, events []event.Event) {
	defer func(starter testing.TB) { r.t.TB = starter }(r.t.TB)
	r.t.TB = t
	conn, err := net.Dial("tcp", r.Addr())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	var sending sync.WaitGroup
	sending.Go(func() {
		for _, piece := range pieces {
			_, _ = conn.Write(piece) // the source may have heard enough
			time.Sleep(10 * time.Microsecond)
		}
		_ = conn.(*net.TCPConn).CloseWrite()
	})
	replies, err = io.ReadAll(conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	sending.Wait()
	return replies, r.TakeAll()
}

// Play is Exchange without a socket.
func (r *TCP) Play(t testing.TB, pieces ...[]byte) (replies []byte, events []event.Event) {
	defer func(starter testing.TB) { r.t.TB = starter }(r.t.TB)
	r.t.TB = t
	return r.Listener.(*tcpin.Server).Play(pieces...), r.TakeAll()
}

// FuzzStream checks that a stream yields the same events wherever it is cut, that
// they are within maxEvent, and that those said to be JSON are.
func (r *TCP) FuzzStream(t *testing.T, stream []byte, cut uint16, maxEvent int) (replies []byte, events []event.Event) {
	replies, events = r.Play(t, stream)
	at := int(cut) % (len(stream) + 1)
	_, again := r.Play(t, stream[:at], stream[at:])
	require.Len(t, again, len(events))
	for i, e := range events {
		require.True(t, e.Kind == again[i].Kind && e.Flags == again[i].Flags && bytes.Equal(e.Data, again[i].Data) && bytes.Equal(e.Fields, again[i].Fields))
		require.LessOrEqual(t, len(e.Data), maxEvent)
		if e.Kind == event.Object || e.Kind == event.Value {
			require.True(t, json.Valid(e.Data), "%q", e.Data)
			require.True(t, e.Flags&event.Rough != 0 || utf8.Valid(e.Data) && !bytes.ContainsAny(e.Data, "\r\n"), "%q", e.Data)
			require.Equal(t, e.Kind == event.Object, e.Data[0] == '{')
		}
	}
	return replies, events
}

// MetaOf returns an event's metadata.
func MetaOf(e event.Event) (m event.Meta) {
	frame.ParseMeta(&m, e.Fields)
	return m
}

// Once keeps the encoding of each of Speed's batches.
func Once(encode func(batch [][]byte) []byte) func(batch [][]byte) []byte {
	var kept sync.Map
	return func(batch [][]byte) []byte {
		encoded, ok := kept.Load(&batch[0][0])
		if !ok {
			encoded, _ = kept.LoadOrStore(&batch[0][0], encode(batch))
		}
		return encoded.([]byte)
	}
}
