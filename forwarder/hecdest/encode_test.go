package hecdest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"spillway/forwarder"
	"spillway/forwarder/forwardertest"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/loadtest/splunkmock"
)

var arrival = &event.Envelope{Received: time.Unix(1_700_000_000, 0), Peer: netip.MustParseAddr("192.0.2.1")}

func with(kind event.Kind, data string, m event.Meta) event.Event {
	return event.Event{Kind: kind, Data: []byte(data), Fields: frame.AppendMeta(nil, &m), Envelope: arrival}
}

func TestEnvelopes(t *testing.T) {
	const usual = `"index":"main","sourcetype":"a\"b","time":1700000000.000,"host":"192.0.2.1","event":`
	var none event.Meta
	rough, cut := with(event.Object, "{\"a\":\n\"\xff\"}", none), with(event.Text, "cut", none)
	rough.Flags, cut.Flags = event.Rough, event.Truncated
	later := with(event.Text, "later", none)
	later.Envelope = &event.Envelope{Received: time.Unix(1_700_000_000, 7_000)}

	encode := settingsFor(t, "http://127.0.0.1", "index: main\nsourcetype: 'a\"b'").newEncoder()
	for _, c := range []struct {
		event.Event
		want string
	}{
		{with(event.Object, `{"b": 1.50,"a":{}}`, none), usual + `{"b": 1.50,"a":{}}`},
		{with(event.Text, `say "hi"`, none), usual + `"say \"hi\""`},
		{later, `"index":"main","sourcetype":"a\"b","time":1700000000.000007,"event":"later"`},
		{with(event.Value, `[1e3]`, none), usual + `[1e3]`},
		{with(event.Value, `null`, none), usual + `"null"`},
		{with(event.Value, `"\tx"`, none), usual + `"\tx"`},
		{with(event.Syslog, "no header", none), usual + `"no header"`},
		{with(event.Text, "old", event.Meta{Time: time.Unix(-5, 0)}), usual + `"old"`},
		{rough, usual + `{"a":"�","raw_base64":"eyJhIjoKIv8ifQ=="}`},
		{cut, usual + `"cut","fields":{"truncated":true}`},
		{with(event.Text, "a\xff", none), usual + `"a�","fields":{"raw_base64":"Yf8="}`},
		{with(event.Text, "a\xff", event.Meta{Indexed: []byte(`{"raw_base64":1 }`)}), usual + `"a�","fields":{"raw_base64":1,"raw_base64_":"Yf8="}`},
		{
			with(event.Syslog, "<34>1 2003-10-11T22:14:15.003Z box su - - - hi", none),
			`"index":"main","sourcetype":"a\"b","host":"box","time":1065910455.003,"event":"<34>1 2003-10-11T22:14:15.003Z box su - - - hi"`,
		},
		{
			with(event.Text, "x", event.Meta{
				Time: time.Unix(5, 123456789), Host: []byte("h\xff"), Source: []byte("s"), Sourcetype: []byte("t"), Index: []byte(`i","x`), Indexed: []byte(`{"k":[1]}`),
			}),
			`"index":"i\",\"x","sourcetype":"t","source":"s","host":"h�","time":5.123456789,"event":"x","fields":{"k":[1]}`,
		},
	} {
		got, refusal := encode([]byte("before"), &c.Event)
		require.Nil(t, refusal)
		require.Equal(t, "before{"+c.want+"}\n", string(got))
	}
}

func TestWhatSplunkWouldRefuseIsNotSent(t *testing.T) {
	encode := settingsFor(t, "http://127.0.0.1", "").newEncoder()
	for want, events := range map[*forwarder.Refusal][]event.Event{
		blankEvent: {
			with(event.Text, "", event.Meta{}), with(event.Text, " \t", event.Meta{}), with(event.Syslog, "\r", event.Meta{}),
			with(event.Value, `""`, event.Meta{}), with(event.Value, `" \n\u0020"`, event.Meta{}),
		},
		badFields: {with(event.Text, "x", event.Meta{Indexed: []byte(`{"a":{}}`)}), with(event.Text, "x", event.Meta{Indexed: []byte(`{}}{"event":1`)})},
	} {
		for _, e := range events {
			_, got := encode(nil, &e)
			require.Same(t, want, got, "%q", e.Data)
		}
	}
}

func FuzzAnEventIsOneEnvelopeThatSplunkTakes(f *testing.F) {
	f.Add("<13>Jan  2 03:04:05 h\"st a: b", `i\"`, true)
	f.Add("\xff\"}\n{\"event\":\"", "\\", false)
	encode := settingsFor(f, "http://127.0.0.1", "").newEncoder()
	f.Fuzz(func(t *testing.T, text, name string, isSyslog bool) {
		e := with(event.Text, text, event.Meta{Index: []byte(name), Source: []byte(name)})
		if isSyslog {
			e.Kind = event.Syslog
		}
		envelope, refusal := encode(nil, &e)
		if refusal != nil {
			require.Empty(t, strings.TrimSpace(text))
			return
		}
		require.True(t, json.Valid(envelope) && utf8.Valid(envelope))
		require.Equal(t, string(member("index", name)), string(indexOf(envelope)))

		var got []string
		ix := splunkmock.NewIndexer(splunkmock.Options{
			Tokens: map[string]splunkmock.Token{token: {}}, OnEvent: func(e *splunkmock.Event) { got = append(got, splunkmock.Text(e.Event)) },
		})
		r := httptest.NewRequest(http.MethodPost, "/services/collector", strings.NewReader(string(envelope)))
		r.SetBasicAuth("x", token)
		ix.ServeHTTP(httptest.NewRecorder(), r)
		require.Equal(t, []string{string([]rune(text))}, got)
	})
}

func BenchmarkEncode(b *testing.B) {
	forwardertest.BenchmarkEncoder(b, settingsFor(b, "http://127.0.0.1", "index: main\nsourcetype: app").newEncoder)
}

func TestAnIndexFromBulkIsNotSplunks(t *testing.T) {
	named, bulk := event.Meta{Index: []byte("own"), Action: []byte(event.CreateOnce)}, event.Meta{Index: []byte("own"), IndexOf: event.Elasticsearch}
	for setting, want := range map[string][2]string{"auto": {"own", "main"}, "true": {"own", "own"}, "false": {"main", "main"}} {
		encode := settingsFor(t, "http://127.0.0.1", "index: main\nuse_event_index: "+setting).newEncoder()
		for i, m := range []event.Meta{named, bulk} {
			e := with(event.Text, "a", m)
			envelope, _ := encode(nil, &e)
			require.Equal(t, member("index", want[i]), indexOf(envelope), setting)
		}
	}
}
