package esdest

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"spillway/forwarder"
	"spillway/forwarder/forwardertest"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/testkit"
)

const ourID = `"_id":"ab000000000000000000000000000000"`

var arrival = &event.Envelope{Received: time.Date(2026, 3, 1, 0, 30, 0, 5e8, time.FixedZone("", 3600))}

func with(kind event.Kind, data string, m event.Meta) *event.Event {
	return &event.Event{ID: event.ID{0xab}, Kind: kind, Data: []byte(data), Fields: frame.AppendMeta(nil, &m), Envelope: arrival}
}

func acting(action, id string) *event.Event {
	return with(event.Object, `{"a": 1.50}`, event.Meta{Action: []byte(action), DocumentID: []byte(id)})
}

func encoded(t *testing.T, settings string, events ...*event.Event) string {
	encode := settingsFor(t, "http://127.0.0.1", settings).newEncoder()
	var batch []byte
	for _, e := range events {
		var refusal *forwarder.Refusal
		batch, refusal = encode(batch, e)
		require.Nil(t, refusal)
	}
	return string(batch)
}

func TestAFingerprintCountsAsOurOwnID(t *testing.T) {
	e := &event.Event{Kind: event.Object, Data: []byte(`{}`), Envelope: &event.Envelope{}}
	e.Fields = frame.AppendMeta(nil, &event.Meta{DocumentID: []byte("abc"), Action: []byte(event.CreateOnce)})
	settings := testkit.Settings[Settings](t, "{index: logs, endpoints: [{url: 'http://127.0.0.1:9'}]}")
	sent, refusal := settings.newEncoder()(nil, e)
	require.Nil(t, refusal)
	require.Equal(t, `{"create":{"_index":"logs","_id":"abc"}}`+"\n{}\n", string(sent))
	require.NoError(t, settings.judgeConflict(&result{}, sent))
}

func TestActions(t *testing.T) {
	const document = "\n" + `{"a": 1.50}` + "\n"
	placed := with(event.Object, `{"a": 1.50}`, event.Meta{Index: []byte("x\"\n"), Pipeline: []byte("p"), Sourcetype: []byte("t")})
	splunks := with(event.Object, `{"a": 1.50}`, event.Meta{Index: []byte("main"), IndexOf: event.Splunk, Routing: []byte("r")})
	for _, c := range []struct {
		settings string
		*event.Event
		want string
	}{
		{"", acting("", ""), `{"create":{"_index":"logs",` + ourID + `}}` + document},
		{"", acting("index", ""), `{"create":{"_index":"logs",` + ourID + `}}` + document},
		{"", acting("", `"`), `{"create":{"_id":"\"","_index":"logs"}}` + document},
		{"", acting("Index", "1"), `{"index":{"_id":"1","_index":"logs"}}` + document},
		{"data_stream: true", acting("update", "1"), `{"update":{"_id":"1","_index":"logs"}}` + document},
		{"", acting("delete", "1"), `{"delete":{"_id":"1","_index":"logs"}}` + "\n"},
		{"document_ids: server", acting("", ""), `{"create":{"_index":"logs"}}` + document},
		{"sigv4: {service: aoss}", acting("", ""), `{"create":{"_index":"logs"}}` + document},
		{"", placed, `{"create":{"_index":"x\"\n","pipeline":"p",` + ourID + `}}` + document},
		{"", splunks, `{"create":{"_index":"logs","routing":"r",` + ourID + `}}` + document},
		{"use_event_index: true", splunks, `{"create":{"_index":"main","routing":"r",` + ourID + `}}` + document},
		{"use_event_index: false", placed, `{"create":{"_index":"logs","pipeline":"p",` + ourID + `}}` + document},
	} {
		require.Equal(t, c.want, encoded(t, c.settings, c.Event))
	}
}

func TestEachDocumentHasItsEventsID(t *testing.T) {
	var events []*event.Event
	want := ""
	for i := range 600 {
		e := acting("", "")
		e.ID = e.ID.Add(i)
		events, want = append(events, e), want+`{"create":{"_index":"logs","_id":"`+e.ID.String()+`"}}`+"\n"+string(e.Data)+"\n"
	}
	require.Equal(t, want, encoded(t, "", events...))
}

func TestWhatWouldFailAWholeRequestIsNotSent(t *testing.T) {
	encode := settingsFor(t, "http://127.0.0.1", "").newEncoder()
	for e, want := range map[*event.Event]*forwarder.Refusal{
		acting("", strings.Repeat("x", 512)): nil, acting("", strings.Repeat("x", 513)): badID, acting("", "\xff"): badID,
		acting("update", ""): missingID, acting("delete", ""): missingID, acting(`create":`, "1"): badAction,
	} {
		_, got := encode(nil, e)
		require.Equal(t, want, got)
	}
}

func TestTheIndexIsThatOfTheArrivalInUTC(t *testing.T) {
	early, late := acting("", ""), acting("", "")
	late.Envelope = &event.Envelope{Received: arrival.Received.Add(time.Hour)}
	lines := strings.Split(encoded(t, "index: a-%Y.%m.%d", early, late, early), "\n")
	for i, want := range []string{"a-2026.02.28", "a-2026.03.01", "a-2026.02.28"} {
		require.Contains(t, lines[2*i], `"_index":"`+want+`"`)
	}
}

func TestADataStreamGetsOneTimestamp(t *testing.T) {
	const added = `"@timestamp":"2026-02-28T23:30:00.5Z"}`
	object := func(data string) *event.Event { return with(event.Object, data, event.Meta{}) }
	for e, want := range map[*event.Event]string{
		object(`{ }`):                                                      `{` + added,
		object(`{"a":1 }`):                                                 `{"a":1,` + added,
		object(`{"a":{"@timestamp":1}}`):                                   `{"a":{"@timestamp":1},` + added,
		object(`{"a":"@timestamp"}`):                                       `{"a":"@timestamp",` + added,
		object(`{"a":[], "@timestamp" : 1}`):                               `{"a":[], "@timestamp" : 1}`,
		object(`{"\u0040timestamp":1}`):                                    `{"\u0040timestamp":1}`,
		with(event.Text, "a", event.Meta{}):                                `{"time":"2026-02-28T23:30:00.5Z","message":"a",` + added,
		with(event.Object, "{}", event.Meta{Time: time.Unix(1, 0)}):        `{"@timestamp":"1970-01-01T00:00:01Z"}`,
		with(event.Syslog, "2003-10-11T22:14:15Z box su: a", event.Meta{}): `{"time":"2003-10-11T22:14:15Z","host":"box","app":"su","message":"a","@timestamp":"2003-10-11T22:14:15Z"}`,
	} {
		require.Equal(t, want, strings.Split(encoded(t, "data_stream: true", e), "\n")[1])
	}
}

func FuzzAnEventIsTwoLinesOfJSON(f *testing.F) {
	f.Add("\xff\"}\n{\"delete\":{}}", "\"}}\n{}\n")
	encode := settingsFor(f, "http://127.0.0.1", "data_stream: true").newEncoder()
	f.Fuzz(func(t *testing.T, text, name string) {
		batch, refusal := encode(nil, with(event.Syslog, text, event.Meta{Index: []byte(name), Pipeline: []byte(name), DocumentID: []byte(name)}))
		if refusal != nil {
			require.Same(t, badID, refusal)
			return
		}
		lines := strings.Split(string(batch), "\n")
		require.Len(t, lines, 3)
		require.True(t, utf8.Valid(batch) && json.Valid([]byte(lines[0])) && json.Valid([]byte(lines[1])))
	})
}

func BenchmarkEncode(b *testing.B) {
	forwardertest.BenchmarkEncoder(b, settingsFor(b, "http://127.0.0.1", "index: logs-%Y.%m.%d").newEncoder)
}

func BenchmarkEncodeForADataStream(b *testing.B) {
	forwardertest.BenchmarkEncoder(b, settingsFor(b, "http://127.0.0.1", "data_stream: true").newEncoder)
}
