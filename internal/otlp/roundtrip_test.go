package otlp

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/protobuf/encoding/protojson"
)

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func some[T any](g generator, least, most int, item func(i int) T) (items []T) {
	for i := range least + g.IntN(most-least+1) {
		items = append(items, item(i))
	}
	return items
}

func (g generator) text() string {
	if g.IntN(100) == 0 {
		return strings.Repeat(pick(g, "é\n", "x", "\x01", "😀a"), g.IntN(9000))
	}
	return pick(g, "", "k", "service.name", "body", "resource", "$bytes", "$$binary", "$double", "$other", "NaN", `"\`, `\\`, "{[,:]}", "{\"a\":\"b\",\"long key\":\"\\\"}\n\tat f\n",
		"\x00\x1b\x7f\u0085\u2028", "héllo 😀 \ufffd", strings.Repeat("long ", 30))
}

func (g generator) bytes(n int) []byte {
	return some(g, n, n, func(int) byte { return byte(g.Uint32()) })
}

func (g generator) count() uint32 { return pick[uint32](g, 0, 0, 1, math.MaxUint32) }

func (g generator) value(depth int) *commonpb.AnyValue {
	v := new(commonpb.AnyValue)
	switch kind := g.IntN(8); {
	case kind == 0:
		v = textValue(g.text())
	case kind == 1:
		v.Value = &commonpb.AnyValue_BoolValue{BoolValue: g.IntN(2) == 0}
	case kind == 2:
		v.Value = &commonpb.AnyValue_IntValue{IntValue: pick(g, 0, -1, 1<<53+1, math.MinInt64, math.MaxInt64, g.Int64())}
	case kind == 3:
		v.Value = &commonpb.AnyValue_DoubleValue{DoubleValue: pick(g, 0, 1, 1e20, 1e21, 5e-324, math.MaxFloat64, math.NaN(), math.Inf(1), math.Inf(-1), math.Float64frombits(g.Uint64()))}
	case kind == 4:
		v.Value = &commonpb.AnyValue_BytesValue{BytesValue: pick(g, []byte(g.text()), g.bytes(g.IntN(300)))}
	case kind == 5 && depth < 4:
		v.Value = &commonpb.AnyValue_ArrayValue{ArrayValue: &commonpb.ArrayValue{Values: some(g, 0, 3, func(int) *commonpb.AnyValue { return g.value(depth + 1) })}}
	case kind == 6 && depth < 4:
		v.Value = &commonpb.AnyValue_KvlistValue{KvlistValue: &commonpb.KeyValueList{Values: g.pairs(depth + 1)}}
	}
	return v
}

// pairs often repeats a key.
func (g generator) pairs(depth int) []*commonpb.KeyValue {
	return some(g, 0, 4, func(int) *commonpb.KeyValue { return &commonpb.KeyValue{Key: g.text(), Value: g.value(depth)} })
}

func (g generator) record(int) *logspb.LogRecord {
	nanos := func() uint64 { return pick(g, 0, 1, 1777000000123000000, math.MaxUint64, g.Uint64()) }
	return &logspb.LogRecord{
		TimeUnixNano: nanos(), ObservedTimeUnixNano: nanos(), SeverityNumber: logspb.SeverityNumber(g.IntN(26)), SeverityText: pick(g, "", "INFO", g.text()),
		Body: pick(g, nil, g.value(0)), Attributes: g.pairs(0), DroppedAttributesCount: g.count(), Flags: g.count(),
		TraceId: pick(g, nil, g.bytes(16)), SpanId: pick(g, nil, g.bytes(8)), EventName: g.text(),
	}
}

// logs gives neighbouring groups different schema URLs, so that none are merged.
func (g generator) logs() *logspb.LogsData {
	url := func(i int) string { return strings.Repeat("https://example.com/1.2", i) }
	keys := func() []string { return some(g, 0, 2, func(int) string { return g.text() }) }
	entity := func(int) *commonpb.EntityRef {
		return &commonpb.EntityRef{SchemaUrl: g.text(), Type: g.text(), IdKeys: keys(), DescriptionKeys: keys()}
	}
	scope := func(i int) *logspb.ScopeLogs {
		return &logspb.ScopeLogs{
			Scope:     &commonpb.InstrumentationScope{Name: g.text(), Version: g.text(), Attributes: g.pairs(2), DroppedAttributesCount: g.count()},
			SchemaUrl: url(i), LogRecords: some(g, 1, 4, g.record),
		}
	}
	return &logspb.LogsData{ResourceLogs: some(g, 1, 3, func(i int) *logspb.ResourceLogs {
		return &logspb.ResourceLogs{
			Resource:  &resourcepb.Resource{Attributes: g.pairs(2), DroppedAttributesCount: g.count(), EntityRefs: some(g, 0, 2, entity)},
			SchemaUrl: url(i), ScopeLogs: some(g, 1, 3, scope),
		}
	})}
}

func TestARequestPassesThroughWhole(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := generator{rand.New(rand.NewPCG(seed, 0))}
			sent := g.logs()
			events, rejected, err := decode(marshal(t, sent), usualLimits)
			require.NoError(t, err)
			require.Zero(t, rejected)
			for _, e := range events {
				require.True(t, json.Valid(e.Data))
				require.Zero(t, e.Flags)
			}
			requireSame(t, sent, encode(t, events...))

			text, err := protojson.MarshalOptions{UseEnumNumbers: seed%2 == 0, UseProtoNames: seed%3 == 0, Multiline: seed%5 == 0}.Marshal(sent)
			require.NoError(t, err)
			request, err := FromJSON(nil, text)
			require.NoError(t, err)
			fromJSON, _, err := decode(request, usualLimits)
			require.NoError(t, err)
			require.Equal(t, events, fromJSON)
		})
	}
}
