package steps

import (
	"net/netip"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/fields"
	"spillway/internal/frame"
	"spillway/internal/render"
)

var envelope = event.Envelope{Source: "in", Received: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Peer: netip.MustParseAddr("192.0.2.1")}

// arrival begins the JSON of a text event.
const arrival = `{"time":"2026-01-02T03:04:05Z","host":"192.0.2.1",`

// eventOf tells the kind by the first byte.
func eventOf(data string) *event.Event {
	e := &event.Event{Kind: event.Text, Data: []byte(data), Envelope: &envelope}
	switch data[0] {
	case '{':
		e.Kind = event.Object
	case '[', '"':
		e.Kind = event.Value
	case '<':
		e.Kind = event.Syslog
	}
	if !utf8.Valid(e.Data) && e.Kind <= event.Value {
		e.Flags = event.Rough
	}
	return e
}

func runnerOf(t testing.TB, steps string) *Runner {
	t.Helper()
	var list List
	require.NoError(t, config.Load([]byte(steps), &list))
	return NewChain("here", list, nil).NewRunner()
}

// run returns nil for an event that is filtered.
func run(r *Runner, e *event.Event) (*event.Event, Outcome) {
	var d fields.Doc
	var outcome Outcome
	d.Reset(e)
	if r.Run(&d, &outcome, &Stopwatch{}); outcome.Filtered {
		return nil, outcome
	}
	return d.Event(), outcome
}

func jsonOf(e *event.Event) string { return string(new(render.JSON).Append(nil, e)) }

func metaOf(e *event.Event) (m event.Meta) {
	frame.ParseMeta(&m, e.Fields)
	return m
}

// example is steps, an event, and its stored bytes afterwards.
type example struct{ steps, in, out string }

func check(t *testing.T, examples []example) {
	t.Helper()
	for _, x := range examples {
		in := eventOf(x.in)
		out, _ := run(runnerOf(t, "["+x.steps+"]"), in)
		if string(out.Data) != x.out {
			t.Errorf("%s\n  of %s\n  is %s\n not %s", x.steps, x.in, out.Data, x.out)
		}
		require.Equal(t, x.in, string(in.Data), "the original has changed")
	}
}
