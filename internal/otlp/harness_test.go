package otlp

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"spillway/internal/event"
)

var (
	usualLimits = Limits{EventSize: 4 << 20, Depth: 512, Expanded: 256 << 20}
	arrival     = &event.Envelope{Received: time.Unix(1777000000, 0), Peer: netip.MustParseAddr("192.0.2.1")}
)

// heap lends buffers of exactly the size asked for, and notices one that was outgrown.
type heap struct{ lent, most int }

func (h *heap) Resize(buf []byte, n int) ([]byte, error) {
	h.Free(buf)
	h.lent, h.most = n, max(h.most, n)
	return append(make([]byte, 0, n), buf...), nil
}

func (h *heap) Free(buf []byte) {
	if cap(buf) != h.lent {
		panic("a buffer grew outside the budget")
	}
}

func decode(request []byte, limits Limits) (events []event.Event, rejected Rejected, err error) {
	rejected, err = Decode(request, limits, new(heap), func(r *Record) error {
		events = append(events, event.Event{Kind: event.Object, Flags: r.Flags, Data: bytes.Clone(r.Object), Envelope: arrival})
		return nil
	})
	return events, rejected, err
}

// encode returns what the official code reads from a destination's request.
func encode(t testing.TB, events ...event.Event) *logspb.LogsData {
	var encoder Encoder
	var batch []byte
	for i := range events {
		batch = encoder.Append(batch, &events[i])
	}
	var logs logspb.LogsData
	require.NoError(t, proto.Unmarshal(Regroup(nil, batch), &logs))
	return &logs
}

func marshal(t testing.TB, m proto.Message) []byte {
	b, err := proto.Marshal(m)
	require.NoError(t, err)
	return b
}

func requireSame(t testing.TB, want, got proto.Message) {
	t.Helper()
	if !proto.Equal(want, got) {
		require.JSONEq(t, protojson.Format(want), protojson.Format(got))
		t.Fatal("the messages differ")
	}
}

func textValue(s string) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: s}}
}
