package otlp

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"

	"spillway/internal/event"
	"spillway/internal/jsonscan"
)

const sample = `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{
  "timeUnixNano":"1777000000123000000","observedTimeUnixNano":1777000001000000000,"severityNumber":17,"severityText":"Error","eventName":"pay.failed",
  "traceId":"5B8EFFF798038103D269B633813FC60C","spanId":"eee19b7ec3c1b174","flags":1,"later":{"a":["}"]},"droppedAttributesCount":null,
  "body":{"stringValue":"card \"declined\""},
  "attributes":[{"key":"tries","value":{"intValue":"3"}},{"key":"sum","value":{"doubleValue":3}},{"key":"zero","value":{"doubleValue":-0}},{"key":"ratio","value":{"doubleValue":"NaN"}},
    {"key":"raw","value":{"bytesValue":"NDExMSBvaw=="}},{"key":"blob","value":{"bytesValue":"/zQxMTE"}},{"key":"none"},
    {"key":"user","value":{"kvlistValue":{"values":[{"key":"$bytes","value":{"arrayValue":{"values":[{"boolValue":true},{"intValue":1e3}]}}}]}}}]}],
  "scope":{"name":"pay","version":"1.0"}}],
  "resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},"schemaUrl":"https://example.com/1"}]}`

func fromJSON(t testing.TB, text string) []byte {
	request, err := FromJSON(nil, []byte(text))
	require.NoError(t, err)
	return request
}

func withRecords(resource string, records ...*logspb.LogRecord) *logspb.LogsData {
	return &logspb.LogsData{ResourceLogs: []*logspb.ResourceLogs{{
		Resource:  &resourcepb.Resource{Attributes: []*commonpb.KeyValue{{Key: "r", Value: textValue(resource)}}},
		ScopeLogs: []*logspb.ScopeLogs{{LogRecords: records}},
	}}}
}

// The object is stored data, so this text must never change.
func TestTheStoredForm(t *testing.T) {
	events, _, err := decode(fromJSON(t, sample), usualLimits)
	require.NoError(t, err)
	require.Len(t, events, 1)
	require.Equal(t, `{"time":"2026-04-24T03:06:40.123Z","observed_time":"2026-04-24T03:06:41Z","severity_text":"Error","severity_number":17,"event_name":"pay.failed",`+
		`"body":"card \"declined\"","attributes":{"tries":3,"sum":3.0,"zero":-0.0,"ratio":{"$double":"NaN"},"raw":{"$bytes":"4111 ok"},"blob":{"$binary":"ÿ4111"},"none":null,"user":{"$$bytes":[true,1000]}},`+
		`"trace_id":"5b8efff798038103d269b633813fc60c","span_id":"eee19b7ec3c1b174","trace_flags":1,`+
		`"resource":{"attributes":{"service.name":"shop"},"schema_url":"https://example.com/1"},"scope":{"name":"pay","version":"1.0"}}`, string(events[0].Data))
}

func TestTextThatIsNotUTF8IsKeptAndMarked(t *testing.T) {
	request := bytes.Replace(marshal(t, withRecords("", &logspb.LogRecord{Body: textValue("caf? \n")}, &logspb.LogRecord{})), []byte("?"), []byte{0xe9}, 1)
	events, _, err := decode(request, usualLimits)
	require.NoError(t, err)
	require.Contains(t, string(events[0].Data), "\"caf\xe9 \\n\"")
	require.Equal(t, []event.Flags{event.Rough, 0}, []event.Flags{events[0].Flags, events[1].Flags})

	record := encode(t, events[0]).ResourceLogs[0].ScopeLogs[0].LogRecords[0]
	require.Equal(t, "caf\ufffd \n", record.Body.GetStringValue())
	require.Equal(t, "raw_base64", record.Attributes[0].Key)
}

func TestARecordPastALimitCostsOnlyItself(t *testing.T) {
	nest := func(depth int) *commonpb.AnyValue {
		v := textValue("x")
		for range depth {
			v = &commonpb.AnyValue{Value: &commonpb.AnyValue_ArrayValue{ArrayValue: &commonpb.ArrayValue{Values: []*commonpb.AnyValue{v}}}}
		}
		return v
	}
	limits := Limits{EventSize: 1000, Depth: 10, Expanded: 1 << 20}
	fits := limits.EventSize - len(`{"body":"","resource":{"attributes":{"r":""}},"scope":{}}`)
	for name, c := range map[string]struct {
		last, past *commonpb.AnyValue
		cause      error
	}{
		"size":    {textValue(strings.Repeat("x", fits)), textValue(strings.Repeat("x", fits+1)), ErrTooLarge},
		"escapes": {textValue(""), textValue(strings.Repeat("\x01", 1<<20)), ErrTooLarge},
		"depth":   {nest(9), nest(10), ErrTooDeep},
	} {
		t.Run(name, func(t *testing.T) {
			var memory heap
			kept := 0
			request := marshal(t, withRecords("", &logspb.LogRecord{Body: c.past}, &logspb.LogRecord{Body: c.last}))
			rejected, err := Decode(request, limits, &memory, func(*Record) error { kept++; return nil })
			require.NoError(t, err)
			require.Equal(t, Rejected{1, c.cause}, rejected)
			require.Equal(t, 1, kept)
			require.Less(t, memory.most, 100<<10)
		})
	}

	request := marshal(t, withRecords(strings.Repeat("x", 50000), &logspb.LogRecord{}, &logspb.LogRecord{}))
	events, rejected, err := decode(append(request, marshal(t, withRecords("small", &logspb.LogRecord{}))...), limits)
	require.NoError(t, err)
	require.Equal(t, Rejected{2, ErrTooLarge}, rejected)
	require.Len(t, events, 1)
}

func TestALargeResourceOverManyRecordsIsRefusedBeforeItIsCopied(t *testing.T) {
	records := make([]*logspb.LogRecord, 10000)
	events, _, err := decode(marshal(t, withRecords(strings.Repeat("x", 100000), records...)), usualLimits)
	require.ErrorIs(t, err, ErrExpanded)
	require.Empty(t, events)
}

func TestDamagedProtobufIsRefused(t *testing.T) {
	request := fromJSON(t, sample)
	for n := 1; n < len(request); n++ {
		_, _, err := decode(request[:n], usualLimits)
		require.ErrorIs(t, err, ErrMalformed, "cut at %d", n)
	}
	_, _, err := decode([]byte(sample), usualLimits)
	require.ErrorIs(t, err, ErrMalformed)
}

func TestJSONOfAnotherShapeNamesTheField(t *testing.T) {
	record := func(members string) string {
		return `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{` + members + `}]}]}]}`
	}
	for text, want := range map[string]string{
		`[]`:                                                 "the body must be an object with resourceLogs",
		`{"resourceSpans":[]}`:                               "the body has no resourceLogs",
		`{"resourceLogs":{}}`:                                "resourceLogs must be an array",
		record(`"body":"text"`):                              "body must be an object",
		record(`"traceId":"xyz"`):                            "traceId must be a string of hex digits",
		record(`"timeUnixNano":"-1"`):                        "timeUnixNano must be a whole number of 64 bits, not negative",
		record(`"flags":4294967296`):                         "flags must be a whole number of 32 bits, not negative",
		record(`"body":{"intValue":1.5}`):                    "intValue must be a whole number of 64 bits",
		record(`"body":{"stringValue":5}`):                   "stringValue must be a string",
		record(`"body":{"boolValue":{"a":[]}}`):              "boolValue must be true or false",
		record(`"body":{"intValue":"-9223372036854775809"}`): "intValue must be a whole number of 64 bits",
	} {
		_, err := FromJSON(nil, []byte(text))
		require.EqualError(t, err, want)
	}
}

// checkDecoded holds what Decode accepts to the rules for stored JSON, and to the official decoder.
func checkDecoded(t *testing.T, request []byte) {
	limits := Limits{EventSize: 20000, Depth: 12, Expanded: 1 << 20}
	events, _, err := decode(request, limits)
	if err != nil {
		return
	}
	for _, e := range events {
		n, rough, err := new(jsonscan.Scanner).Value(e.Data, limits.Depth)
		require.NoError(t, err, "%s", e.Data)
		require.Len(t, e.Data, n)
		require.LessOrEqual(t, n, limits.EventSize)
		require.Equal(t, rough, e.Flags == event.Rough)
	}
	encode(t, events...)
}

func FuzzDecode(f *testing.F) {
	f.Add(fromJSON(f, sample))
	f.Add(marshal(f, generator{rand.New(rand.NewPCG(1, 1))}.logs()))
	f.Fuzz(checkDecoded)
}

func FuzzFromJSON(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = ParseResponse(text)
		if !json.Valid(text) {
			return
		}
		room := make([]byte, 0, ProtobufSize(len(text)))
		if request, err := FromJSON(room, text); err == nil {
			require.Equal(t, cap(room), cap(request))
			checkDecoded(t, request)
		}
	})
}

func FuzzEncode(f *testing.F) {
	events, _, _ := decode(fromJSON(f, sample), usualLimits)
	f.Add(events[0].Data)
	f.Add([]byte(`{"level":"warn", "msg":"\ud83d\ude00\ud83d", "resource":{"entity_refs":[{"type":"host"}],"x":1e999}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		e := event.Event{Kind: event.Syslog, Data: data, Envelope: arrival}
		if n, rough, err := new(jsonscan.Scanner).Value(data, 512); err == nil && data[0] == '{' {
			if e.Kind, e.Data = event.Object, data[:n]; rough || !utf8.Valid(e.Data) {
				e.Flags = event.Rough
			}
		}
		require.Len(t, encode(t, e, e).ResourceLogs[0].ScopeLogs[0].LogRecords, 2)
	})
}

func BenchmarkConversions(b *testing.B) {
	start, end := strings.Index(sample, `{
  "timeUnixNano"`), strings.Index(sample, "],\n  \"scope\"")
	const records = 500
	text := []byte(sample[:start] + strings.Repeat(sample[start:end]+",", records-1) + sample[start:])
	request := fromJSON(b, string(text))
	events, _, _ := decode(request, usualLimits)
	var encoder Encoder
	var out []byte
	for name, run := range map[string]func(){
		"from-json": func() { out, _ = FromJSON(out[:0], text) },
		"decode":    func() { _, _ = Decode(request, usualLimits, new(heap), func(*Record) error { return nil }) },
		"encode": func() {
			out = out[:0]
			for i := range events {
				out = encoder.Append(out, &events[i])
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*records), "ns/record")
		})
	}
}
