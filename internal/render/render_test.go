package render_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/render"
)

var envelope = &event.Envelope{
	Received: time.Date(2026, 5, 6, 14, 0, 0, 250e6, time.FixedZone("", 7200)),
	Peer:     netip.MustParseAddr("192.0.2.1"),
}

// arrival is how an event begins that takes both fields from envelope.
const arrival = `{"time":"2026-05-06T12:00:00.25Z","host":"192.0.2.1"`

// In want, RAW stands for the data in base64 and ? for U+FFFD.
var examples = []struct {
	kind       event.Kind
	flags      event.Flags
	data, want string
}{
	{event.Object, 0, `{ "b": 1.50, "a": "\u00e9" }`, `{ "b": 1.50, "a": "\u00e9" }`},
	{event.Object, event.Rough, "{\r\n\t\"b\" : [1.50, 2e3],\n \"a\": \"x \\\" y\\\\\" }", `{"b":[1.50,2e3],"a":"x \" y\\"}`},
	{event.Object, event.Rough, "{ \"a\": \"\xff\xe2\x82\" } ", `{ "a": "???","raw_base64":"RAW"}`},
	{event.Object, event.Rough, "{\"\xe9\":\n{}}", `{"?":{},"raw_base64":"RAW"}`},
	{event.Object, event.Rough, "{\"a\":\n\"\ufffd\"}", `{"a":"?"}`},
	{event.Object, event.Rough, "{\"raw_base64\" :\"\xff\"}", `{"raw_base64" :"?","raw_base64_":"RAW"}`},
	{event.Object, event.Rough, "{\"raw_base64_\":1,\"r\\u0061w_base64\":\"\xff\"}", `{"raw_base64_":1,"r\u0061w_base64":"?","raw_base64__":"RAW"}`},
	{event.Object, event.Rough, "{\"a\":[{\"raw_base64\":\"}\xff\"}],\"b\":\"raw_base64\"}", `{"a":[{"raw_base64":"}?"}],"b":"raw_base64","raw_base64":"RAW"}`},
	{event.Object, event.Truncated, `{ }`, `{"truncated":true}`},
	{event.Object, event.Truncated, `{"truncated":0}`, `{"truncated":0,"truncated_":true}`},

	{event.Value, 0, `12345678901234567890.10`, arrival + `,"message":12345678901234567890.10}`},
	{event.Value, event.Rough, "[1,\n \"a \xff\"]", arrival + `,"message":[1,"a ?"],"raw_base64":"RAW"}`},

	{event.Text, 0, "", arrival + `,"message":""}`},
	{event.Text, 0, "\"\\\t\r\n\x00\x1b\x7f\u009b\u00a0é<😀", arrival + `,"message":"\"\\\t\r\n\u0000\u001b\u007f\u009b` + "\u00a0" + `é<😀"}`},
	{event.Text, event.Truncated, "é\xe2\x82", arrival + `,"message":"é??","truncated":true,"raw_base64":"RAW"}`},
	{99, 0, "<13>{}", arrival + `,"message":"<13>{}"}`},

	{event.Syslog, 0, "", arrival + `}`},
	{event.Syslog, 0, "<11>stuck\x00", arrival + `,"facility":"user","severity":"err","message":"stuck"}`},
	{event.Syslog, event.Truncated, "May  5 07:08:09 pump2 flowd: op", `{"time":"2026-05-05T07:08:09Z","host":"pump2","app":"flowd","message":"op","truncated":true}`},
	{
		event.Syslog, 0, `<165>1 2026-05-05T01:08:09.020+02:00 pump2 flowd 61 FLOW [a@1 x="1" y="\"" x="2"][b@1][a@1 z\="\]"] open`,
		`{"time":"2026-05-04T23:08:09.020Z","host":"pump2","app":"flowd","procid":"61","msgid":"FLOW","facility":"local4","severity":"notice",` +
			`"structured_data":{"a@1":{"x":["1","2"],"y":"\"","z\\":"]"},"b@1":{}},"message":"open"}`,
	},
	{event.Syslog, 0, "1 1969-12-31T23:59:59.000Z p\xfcmp a\"b - - -", `{"time":"1969-12-31T23:59:59.000Z","host":"p?mp","app":"a\"b","raw_base64":"RAW"}`},
	{event.Syslog, 0, "1 - - - - - [a x=\"\xb0\"]", arrival + `,"structured_data":{"a":{"x":"?"}},"raw_base64":"RAW"}`},
}

func TestAppend(t *testing.T) {
	var r render.JSON // shared, so that anything left from the event before shows
	for _, tt := range examples {
		e := event.Event{Kind: tt.kind, Flags: tt.flags, Data: []byte(tt.data), Envelope: envelope}
		want := strings.NewReplacer("RAW", base64.StdEncoding.EncodeToString(e.Data), "?", "\ufffd").Replace(tt.want)
		assert.Equal(t, "before "+want, string(r.Append([]byte("before "), &e)))
	}
}

func TestEnvelopeChanges(t *testing.T) {
	var r render.JSON
	for _, tt := range []struct {
		received time.Time
		peer     string
		want     string
	}{
		{time.Unix(0, 0), "::ffff:192.0.2.7", `"1970-01-01T00:00:00Z","host":"192.0.2.7"`},
		{time.Unix(86399, 1), "fe80::1%eth0", `"1970-01-01T23:59:59.000000001Z","host":"fe80::1"`},
		{time.Unix(86400, 1e8), "", `"1970-01-02T00:00:00.1Z"`},
		{time.Time{}, "", `"0001-01-01T00:00:00Z"`},
	} {
		peer, _ := netip.ParseAddr(tt.peer)
		e := event.Event{Kind: event.Text, Envelope: &event.Envelope{Received: tt.received, Peer: peer}}
		assert.Equal(t, `{"time":`+tt.want+`,"message":""}`, string(r.Append(nil, &e)))
	}
}

// Scanning goes by words, blocks and pieces, so each edge of those is tried.
func TestEveryByteInEveryPlace(t *testing.T) {
	var r render.JSON
	for _, size := range []int{1, 7, 8, 9, 31, 32, 33, 70} {
		for place := range size {
			for c := range 256 {
				text := bytes.Repeat([]byte("a"), size)
				text[place] = byte(c)
				checkText(t, &r, text)
			}
		}
	}
	for size := 1020; size < 1028; size++ {
		checkText(t, &r, []byte(strings.Repeat(`"`, size)+"😀"+strings.Repeat("\\", size)))
	}
}

func TestAppendDoesNotAllocate(t *testing.T) {
	var r render.JSON
	var dst []byte
	events := workloadEvents()
	assert.Zero(t, testing.AllocsPerRun(5, func() {
		for i := range events {
			dst = r.Append(dst[:0], &events[i])
		}
	}))
}

// renderLine renders an event, checks what holds for all of them, and decodes it.
func renderLine(t *testing.T, r *render.JSON, kind event.Kind, flags event.Flags, data []byte) ([]byte, map[string]any) {
	line := r.Append(nil, &event.Event{Kind: kind, Flags: flags, Data: data, Envelope: envelope})
	require.True(t, utf8.Valid(line) && json.Valid(line) && !bytes.ContainsAny(line, "\r\n"), "%q", line)
	object := decode(t, line).(map[string]any)
	if kind == event.Object {
		return line, object
	}
	if kind != event.Value {
		require.False(t, bytes.ContainsFunc(line, unicode.IsControl), "%q", line)
	}
	if utf8.Valid(data) {
		require.Nil(t, object["raw_base64"])
	} else {
		require.Equal(t, base64.StdEncoding.EncodeToString(data), object["raw_base64"])
	}
	return line, object
}

func decode(t *testing.T, text []byte) (value any) {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	require.NoError(t, d.Decode(&value))
	return value
}

func checkText(t *testing.T, r *render.JSON, text []byte) {
	_, object := renderLine(t, r, event.Text, 0, text)
	require.Equal(t, string(bytes.Runes(text)), object["message"])
}

func fuzz(f *testing.F, check func(*testing.T, *render.JSON, []byte)) {
	for _, tt := range examples {
		f.Add([]byte(tt.data))
	}
	for _, e := range workloadEvents() {
		f.Add(e.Data)
	}
	var r render.JSON
	f.Fuzz(func(t *testing.T, data []byte) { check(t, &r, data) })
}

func FuzzText(f *testing.F) { fuzz(f, checkText) }

func FuzzSyslog(f *testing.F) {
	fuzz(f, func(t *testing.T, r *render.JSON, data []byte) {
		line, object := renderLine(t, r, event.Syslog, 0, data)
		_, err := time.Parse(time.RFC3339, object["time"].(string))
		require.NoError(t, err)

		// Decoding drops a duplicate key, and its colon with it.
		again, err := json.Marshal(object)
		require.NoError(t, err)
		require.Equal(t, bytes.Count(again, []byte(":")), bytes.Count(line, []byte(":")))
	})
}

func FuzzJSON(f *testing.F) {
	fuzz(f, func(t *testing.T, r *render.JSON, data []byte) {
		if !json.Valid(data) {
			// The gateway lets none through, but that is no reason to panic.
			r.Append(nil, &event.Event{Kind: event.Object, Flags: event.Rough | event.Truncated, Data: data})
			return
		}
		want := decode(t, data)
		members, isObject := want.(map[string]any)
		if !isObject {
			_, got := renderLine(t, r, event.Value, event.Rough, data)
			require.Equal(t, want, got["message"])
			return
		}
		_, got := renderLine(t, r, event.Object, event.Rough, data)
		if !utf8.Valid(data) {
			require.Len(t, got, len(members)+1)
			for key, value := range got {
				if _, sent := members[key]; !sent {
					require.Equal(t, "raw_base64", strings.TrimRight(key, "_"))
					require.Equal(t, base64.StdEncoding.EncodeToString(data), value)
					delete(got, key)
				}
			}
		}
		require.Equal(t, members, got)
	})
}

func TestTheSendersTimeAndHostComeBeforeTheEnvelopes(t *testing.T) {
	var r render.JSON
	envelope := &event.Envelope{Received: time.Unix(0, 0), Peer: netip.MustParseAddr("192.0.2.1")}
	for want, m := range map[string]event.Meta{
		`{"time":"1970-01-01T00:00:01Z","host":"192.0.2.1","message":%s}`:           {Time: time.Unix(1, 0)},
		`{"time":"1970-01-01T00:00:00Z","host":"a\"` + "\ufffd" + `","message":%s}`: {Host: []byte("a\"\xff")},
	} {
		for kind, message := range map[event.Kind]string{event.Text: `"1"`, event.Value: "1"} {
			e := &event.Event{Kind: kind, Data: []byte("1"), Fields: frame.AppendMeta(nil, &m), Envelope: envelope}
			line := r.Append(nil, e)
			require.Equal(t, strings.Replace(want, "%s", message, 1), string(line))
			require.Zero(t, testing.AllocsPerRun(10, func() { r.Append(line[:0], e) }))
		}
	}
}
