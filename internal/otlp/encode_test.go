package otlp

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/event"
	"spillway/internal/frame"
)

// The expected records are given in the stored form, which the round trip holds to the official protos.
func TestAnyEventBecomesASensibleRecord(t *testing.T) {
	const (
		now      = `"2026-04-24T03:06:40Z"`
		observed = `"observed_time":` + now
		fromPeer = `"resource":{"attributes":{"host.name":"192.0.2.1"}},"scope":{}}`
		nowhere  = `"resource":{},"scope":{}}`
	)
	for name, c := range map[string]struct {
		kind       event.Kind
		flags      event.Flags
		meta       event.Meta
		data, want string
	}{
		"text":      {kind: event.Text, data: `say "hi"`, want: `{"time":` + now + `,` + observed + `,"body":"say \"hi\"",` + fromPeer},
		"value":     {kind: event.Value, data: `[1,2.0]`, want: `{"time":` + now + `,` + observed + `,"body":[1,2.0],` + fromPeer},
		"truncated": {kind: event.Text, flags: event.Truncated, data: `cut`, want: `{"time":` + now + `,` + observed + `,"body":"cut","attributes":{"truncated":true},` + fromPeer},
		"syslog": {
			kind: event.Syslog, data: `<165>1 2026-05-05T09:08:09.020+02:00 pump2 flowd 61 - - open`,
			want: `{"time":"2026-05-05T07:08:09.02Z",` + observed + `,"severity_text":"notice","severity_number":10,"body":"open","attributes":{"procid":"61","facility":"local4"},` +
				`"resource":{"attributes":{"host.name":"pump2","service.name":"flowd"}},"scope":{}}`,
		},
		"an application's JSON": {
			kind: event.Object, data: `{ "@timestamp": "2026-01-02T03:04:05+01:00", "level": "WARN", "msg": "slow", "id": 18446744073709551616, "app": "a", "span_id": "eee19b7ec3c1b174" }`,
			want: `{"time":"2026-01-02T02:04:05Z",` + observed + `,"severity_text":"WARN","severity_number":13,"body":"slow","attributes":{"id":"18446744073709551616","app":"a"},"span_id":"eee19b7ec3c1b174",` + nowhere,
		},
		"JSON with no message": {kind: event.Object, data: `{"status":200,"time":"noon"}`, want: `{` + observed + `,"body":{"status":200,"time":"noon"},` + nowhere},
		"from Splunk": {
			kind: event.Text, data: "line",
			meta: event.Meta{Time: time.Unix(1, 0), Host: []byte("h"), Source: []byte("s"), Sourcetype: []byte("t"), Index: []byte("i"), Indexed: []byte(`{"env":"prod"}`), Tag: []byte("g")},
			want: `{"time":"1970-01-01T00:00:01Z",` + observed + `,"body":"line","attributes":{"fluent.tag":"g","env":"prod"},` +
				`"resource":{"attributes":{"host.name":"h","com.splunk.source":"s","com.splunk.sourcetype":"t","com.splunk.index":"i"}},"scope":{}}`,
		},
		"an edited record": {
			kind: event.Object, meta: event.Meta{Time: time.Unix(1, 0)},
			data: `{"body":"b","message":"m","attributes":{"a":{"$binary":"ÿ•"},"d":{"$double":"***"}},"trace_id":"****","severity_number":"high","resource":{"env":"prod","entity_refs":5},"scope":{"name":7},"host":"h"}`,
			want: `{"body":"b","attributes":{"a":{"$binary":"ÿâ\u0080¢"},"d":{"$$double":"***"},"message":"m","trace_id":"****","severity_number":"high","host":"h"},` +
				`"resource":{"attributes":{"env":"prod","entity_refs":5}},"scope":{"attributes":{"name":7}}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			logs := encode(t, event.Event{Kind: c.kind, Flags: c.flags, Data: []byte(c.data), Fields: frame.AppendMeta(nil, &c.meta), Envelope: arrival})
			events, _, err := decode(marshal(t, logs), usualLimits)
			require.NoError(t, err)
			require.Equal(t, c.want, string(events[0].Data))
		})
	}
}
