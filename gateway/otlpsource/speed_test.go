package otlpsource

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"spillway/gateway/sourcetest"
	"spillway/internal/otlp"
)

// BenchmarkSpeed sends each event as the body of a record with a time, a resource
// and a scope. Only the bodies count as bytes.
func BenchmarkSpeed(b *testing.B) {
	for name, contentType := range map[string]string{"protobuf": otlp.Protobuf, "grpc": grpcType, "json": otlp.JSON} {
		b.Run(name, func(b *testing.B) {
			var encodings sync.Map
			sourcetest.Speed(b, sourcetest.Protocol{Source: "type: otlp", Dial: func(_ context.Context, addr string) (sourcetest.Client, error) {
				return &replayer{b, newClient(contentType == grpcType), addr, contentType, &encodings}, nil
			}})
		})
	}
}

type replayer struct {
	b                 *testing.B
	client            *http.Client
	addr, contentType string
	encodings         *sync.Map
}

func (r *replayer) encode(events [][]byte) []byte {
	text := []byte(`{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},"scopeLogs":[{"scope":{"name":"app"},"logRecords":[`)
	for i, e := range events {
		body, _ := json.Marshal(string(e))
		text = fmt.Appendf(text, `{"timeUnixNano":"%d","body":{"stringValue":%s}},`, 1777000000123456789+i*1234567, body)
	}
	switch text = append(text[:len(text)-1], "]}]}]}"...); r.contentType {
	case otlp.Protobuf:
		return protobuf(r.b, string(text))
	case grpcType:
		return prefixed(protobuf(r.b, string(text)))
	}
	return text
}

func (r *replayer) Send(ctx context.Context, events [][]byte) error {
	body, known := r.encodings.Load(&events[0])
	if !known {
		body, _ = r.encodings.LoadOrStore(&events[0], r.encode(events))
	}
	got, err := post(ctx, r.client, r.addr, r.contentType, bytes.NewReader(body.([]byte)))
	if err == nil && (got.status != http.StatusOK || got.message != "") {
		err = fmt.Errorf("refused: %+v", got)
	}
	return err
}

func (r *replayer) Close() error {
	r.client.CloseIdleConnections()
	return nil
}
