package otlpsource

import (
	"context"
	"crypto/tls"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"spillway/gateway"
	"spillway/gateway/sourcetest"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/testkit"
)

type exporterOptions struct {
	tls         *tls.Config
	token       string
	gzip, retry bool
}

type dialer func(ctx context.Context, addr string, o exporterOptions) (sdklog.Exporter, error)

var exporters = map[string]dialer{
	"http": func(ctx context.Context, addr string, o exporterOptions) (sdklog.Exporter, error) {
		options := []otlploghttp.Option{
			otlploghttp.WithEndpoint(addr), otlploghttp.WithHeaders(map[string]string{"Authorization": "Bearer " + o.token}),
			otlploghttp.WithRetry(otlploghttp.RetryConfig{Enabled: o.retry, InitialInterval: time.Millisecond, MaxInterval: 10 * time.Millisecond}),
			otlploghttp.WithTimeout(testkit.Patience), otlploghttp.WithTLSClientConfig(o.tls),
		}
		if o.tls == nil {
			options = append(options, otlploghttp.WithInsecure())
		}
		if o.gzip {
			options = append(options, otlploghttp.WithCompression(otlploghttp.GzipCompression))
		}
		return otlploghttp.New(ctx, options...)
	},
	"grpc": func(ctx context.Context, addr string, o exporterOptions) (sdklog.Exporter, error) {
		secure := insecure.NewCredentials()
		if o.tls != nil {
			secure = credentials.NewTLS(o.tls)
		}
		options := []otlploggrpc.Option{
			otlploggrpc.WithEndpoint(addr), otlploggrpc.WithHeaders(map[string]string{"Authorization": "Bearer " + o.token}),
			otlploggrpc.WithRetry(otlploggrpc.RetryConfig{Enabled: o.retry, InitialInterval: time.Millisecond, MaxInterval: 10 * time.Millisecond}),
			otlploggrpc.WithTimeout(testkit.Patience), otlploggrpc.WithTLSCredentials(secure),
		}
		if o.gzip {
			options = append(options, otlploggrpc.WithCompressor("gzip"))
		}
		return otlploggrpc.New(ctx, options...)
	},
}

// application logs through the SDK, and exports when asked.
type application struct {
	exporter sdklog.Exporter
	logger   log.Logger
	records  []sdklog.Record
}

func newApplication(ctx context.Context, dial dialer, addr string, o exporterOptions) (*application, error) {
	exporter, err := dial(ctx, addr, o)
	a := &application{exporter: exporter}
	provider := sdklog.NewLoggerProvider(sdklog.WithProcessor(a), sdklog.WithResource(resource.NewSchemaless(attribute.String("service.name", "shop"))))
	a.logger = provider.Logger("checkout", log.WithInstrumentationVersion("2.1"))
	return a, err
}

func (a *application) OnEmit(_ context.Context, r *sdklog.Record) error {
	a.records = append(a.records, r.Clone())
	return nil
}
func (*application) Enabled(context.Context, sdklog.EnabledParameters) bool { return true }
func (*application) ForceFlush(context.Context) error                       { return nil }
func (*application) Shutdown(context.Context) error                         { return nil }
func (a *application) Close() error                                         { return a.exporter.Shutdown(context.Background()) }

func (a *application) Send(ctx context.Context, bodies [][]byte) error {
	for _, body := range bodies {
		var r log.Record
		r.SetBody(attribute.StringValue(string(body)))
		a.logger.Emit(ctx, r)
	}
	defer func() { a.records = nil }()
	return a.exporter.Export(ctx, a.records)
}

func withEachExporter(t *testing.T, test func(t *testing.T, connect func(*testkit.Source, exporterOptions) *application)) {
	t.Parallel()
	for name, dial := range exporters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(s *testkit.Source, o exporterOptions) *application {
				a, err := newApplication(t.Context(), dial, s.Addr(), o)
				require.NoError(t, err)
				t.Cleanup(func() { _ = a.Close() })
				return a
			})
		})
	}
}

func TestTheSDKsRecordArrivesWhole(t *testing.T) {
	withEachExporter(t, func(t *testing.T, connect func(*testkit.Source, exporterOptions) *application) {
		certificate := testkit.NewCertificate(t)
		for settings, o := range map[string]exporterOptions{
			"": {},
			"tokens: [secret]\n" + certificate.ServerYAML(): {tls: certificate.Client(certificate.Pair), token: "secret", gzip: true},
		} {
			s := start(t, settings)
			a := connect(s, o)
			var r log.Record
			r.SetTimestamp(time.Unix(1777000000, 5))
			r.SetObservedTimestamp(time.Unix(1777000001, 0))
			r.SetSeverity(log.SeverityWarn)
			r.SetBody(attribute.StringValue("slow"))
			r.AddAttributes(attribute.Int("tries", 3), attribute.Float64("seconds", 2))
			span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{15: 1}, SpanID: trace.SpanID{7: 2}, TraceFlags: trace.FlagsSampled})
			a.logger.Emit(trace.ContextWithSpanContext(t.Context(), span), r)
			require.NoError(t, a.Send(t.Context(), nil))

			events := s.TakeAll()
			require.Equal(t, []string{`{"time":"2026-04-24T03:06:40.000000005Z","observed_time":"2026-04-24T03:06:41Z","severity_number":13,"body":"slow","attributes":{"tries":3,"seconds":2.0},` +
				`"trace_id":"00000000000000000000000000000001","span_id":"0000000000000002","trace_flags":1,` +
				`"resource":{"attributes":{"service.name":"shop"}},"scope":{"name":"checkout","version":"2.1"}}`}, testkit.Data(events))
			require.Equal(t, frame.AppendMeta(nil, &event.Meta{Time: r.Timestamp()}), events[0].Fields)
		}
	})
}

func TestTheSDKRetriesAFullQueueUntilThereIsRoom(t *testing.T) {
	withEachExporter(t, func(t *testing.T, connect func(*testkit.Source, exporterOptions) *application) {
		s := testkit.StartSource(t, testkit.Settings[Settings](t, "listen: 127.0.0.1:0"), "queue: {max_size: 1MB, compression: none}", 96<<20)
		bodies := [][]byte{fmt.Appendf(nil, "%300000s", "x")}
		kept := 0
		for a := connect(s, exporterOptions{}); a.Send(t.Context(), bodies) == nil; {
			kept++
		}
		a, sent := connect(s, exporterOptions{retry: true}), make(chan error)
		go func() { sent <- a.Send(t.Context(), bodies) }()
		testkit.Eventually(t, "it is refused", func() bool { return s.Intake.Refusals[gateway.NoRoom].Load() > 1 })
		s.Take(kept)
		require.NoError(t, <-sent)
		require.Len(t, s.TakeAll(), 1)
	})
}

func TestTheSDKIsToldWhatItMustNotRetry(t *testing.T) {
	withEachExporter(t, func(t *testing.T, connect func(*testkit.Source, exporterOptions) *application) {
		s := start(t, "tokens: [secret]\nmax_event_size: 1KB\nmax_body_size: 100KB")
		small := []byte("small")
		require.ErrorContains(t, connect(s, exporterOptions{retry: true}).Send(t.Context(), [][]byte{small}), "the token is missing or wrong")
		for _, gzip := range []bool{false, true} {
			a := connect(s, exporterOptions{token: "secret", retry: true, gzip: gzip})
			require.ErrorContains(t, a.Send(t.Context(), [][]byte{small, make([]byte, 2<<20)}), "max_body_size")
			require.Empty(t, s.TakeAll())

			require.ErrorContains(t, a.Send(t.Context(), [][]byte{small, make([]byte, 2000), small}), "max_event_size")
			require.Len(t, s.TakeAll(), 2)
		}
	})
}

func TestContract(t *testing.T) {
	t.Parallel()
	for name, dial := range exporters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sourcetest.Contract(t, sourcetest.Protocol{Source: "type: otlp", Dial: func(ctx context.Context, addr string) (sourcetest.Client, error) {
				return newApplication(ctx, dial, addr, exporterOptions{})
			}})
		})
	}
}
