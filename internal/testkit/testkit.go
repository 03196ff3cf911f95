// Package testkit holds what the tests of several packages share.
package testkit

import (
	"bytes"
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/spool"
	"spillway/spool/disk"
)

// Patience is how long a test waits for what must happen. No test passes by being fast.
const Patience = 60 * time.Second

// Log discards.
var Log = slog.New(slog.DiscardHandler)

// Eventually waits for condition.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

// Settings reads a T from YAML, as the config file would give it.
func Settings[T any](t testing.TB, document string) *T {
	t.Helper()
	var settings T
	require.NoError(t, config.Load([]byte(document), &settings))
	return &settings
}

// Spool opens a spool that is closed with the test.
func Spool(t testing.TB, fs disk.FS, destinations map[string]spool.Settings) *spool.Spool {
	t.Helper()
	s, err := spool.Open(spool.Options{FS: fs, Dir: "/data", Destinations: destinations, Log: Log})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Tap reads a lane in a forwarder's place.
type Tap struct {
	t      testing.TB
	lane   *spool.Lane
	reader *spool.Reader
}

// NewTap returns the lane's one reader.
func NewTap(t testing.TB, lane *spool.Lane) *Tap { return &Tap{t, lane, lane.NewReader()} }

// Take delivers frames until it has at least n events, and returns them.
func (tap *Tap) Take(n int) (events []event.Event) {
	tap.t.Helper()
	ctx, cancel := context.WithTimeout(tap.t.Context(), Patience)
	defer cancel()
	for len(events) < n {
		entry, err := tap.reader.Next(ctx)
		require.NoError(tap.t, err, "after %d of %d events", len(events), n)
		var reader frame.Reader
		require.NoError(tap.t, reader.Open(entry.Frame))
		for range entry.Events {
			e, err := reader.Next()
			require.NoError(tap.t, err)
			kept, envelope := *e, *e.Envelope
			envelope.Unknown = bytes.Clone(envelope.Unknown)
			kept.Data, kept.Fields, kept.Envelope = bytes.Clone(e.Data), bytes.Clone(e.Fields), &envelope
			events = append(events, kept)
		}
		tap.lane.Finish(entry.Ref, 0, entry.Events, spool.Delivered)
	}
	return events
}

// TakeAll delivers all that is queued now.
func (tap *Tap) TakeAll() []event.Event {
	tap.t.Helper()
	return tap.Take(int(tap.lane.Stats().Queued))
}

// Data returns the bytes of each event.
func Data(events []event.Event) (data []string) {
	for _, e := range events {
		data = append(data, string(e.Data))
	}
	return data
}
