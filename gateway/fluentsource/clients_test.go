package fluentsource

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/fluent/fluent-logger-golang/fluent"
	"github.com/stretchr/testify/require"

	"spillway/gateway/sourcetest"
	"spillway/internal/testkit"
)

// dialLogger makes the client that Docker's log driver is built on.
func dialLogger(addr string, options fluent.Config) (*fluent.Fluent, error) {
	to := netip.MustParseAddrPort(addr)
	options.FluentHost, options.FluentPort, options.MaxRetry, options.RetryWait = to.Addr().String(), int(to.Port()), 1, 1
	return fluent.New(options)
}

func TestFluentsLoggerSendsInEachOfItsWays(t *testing.T) {
	t.Parallel()
	at := time.Unix(seconds, 123456789)
	for _, options := range []fluent.Config{
		{},
		{RequestAck: true, SubSecondPrecision: true},
		{RequestAck: true, MarshalAsJSON: true},
		{RequestAck: true, Async: true},
		{RequestAck: true, FluentNetwork: "tls", TlsInsecureSkipVerify: true},
	} {
		settings := ""
		if options.FluentNetwork == "tls" {
			certificate := testkit.NewCertificate(t)
			settings = fmt.Sprintf("tls: {cert: %s, key: %s}", certificate.CertFile, certificate.KeyFile)
		}
		r := start(t, settings)
		logger, err := dialLogger(r.Addr(), options)
		require.NoError(t, err)
		var want []string
		for n := range 20 {
			require.NoError(t, logger.PostWithTime("docker.web", at, map[string]string{"log": fmt.Sprint("é ", n)}))
			want = append(want, fmt.Sprintf(`{"log":"é %d"}`, n))
		}
		m := sourcetest.MetaOf(r.Expect(want...)[0])
		require.NoError(t, logger.Close())
		require.Equal(t, "docker.web", string(m.Tag))
		require.Equal(t, at.Unix(), m.Time.Unix())
		require.Equal(t, options.SubSecondPrecision, m.Time.Equal(at))
	}
}

type loggerClient struct{ *fluent.Fluent }

func (c loggerClient) Send(_ context.Context, events [][]byte) error {
	for _, e := range events {
		if err := c.Post("app", map[string]string{"log": string(e)}); err != nil {
			return err
		}
	}
	return nil
}

func TestWhatIsAcknowledgedArrives(t *testing.T) {
	t.Parallel()
	sourcetest.Contract(t, sourcetest.Protocol{Source: "type: fluent_forward", Dial: func(_ context.Context, addr string) (sourcetest.Client, error) {
		logger, err := dialLogger(addr, fluent.Config{RequestAck: true})
		return loggerClient{logger}, err
	}})
}

// chunkClient sends a batch as one chunk, as Fluentd and Fluent Bit do.
type chunkClient struct {
	net.Conn
	encode func([][]byte) []byte
}

func (c chunkClient) Send(_ context.Context, batch [][]byte) error {
	if _, err := c.Write(c.encode(batch)); err != nil {
		return err
	}
	_, err := io.ReadFull(c, make([]byte, len(ack)))
	return err
}

func BenchmarkSpeed(b *testing.B) {
	for _, name := range []string{"plain", "gzip"} {
		b.Run(name, func(b *testing.B) {
			encode := sourcetest.Once(func(batch [][]byte) []byte {
				var entries []byte
				for i, e := range batch {
					entries = append(entries, pack(list{eventTime(seconds, uint32(i*1000)), fromJSON(b, e)})...)
				}
				if name == "gzip" {
					entries = gzipped(entries)
				}
				return pack(list{"app.web", entries, askForAck})
			})
			sourcetest.Speed(b, sourcetest.Protocol{Source: "type: fluent_forward", Dial: func(_ context.Context, addr string) (sourcetest.Client, error) {
				conn, err := net.Dial("tcp", addr)
				return chunkClient{conn, encode}, err
			}})
		})
	}
}

// fromJSON keeps the order of an object's members, as a sender would.
func fromJSON(b *testing.B, text []byte) any {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var next func() any
	next = func() any {
		token, err := decoder.Token()
		require.NoError(b, err)
		opener, opens := token.(json.Delim)
		if !opens {
			return token
		}
		var values list
		for decoder.More() {
			values = append(values, next())
		}
		if _, _ = decoder.Token(); opener == '{' {
			return members(values)
		}
		return values
	}
	return next()
}
