package s2ssource

import (
	"bytes"
	"compress/flate"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"spillway/gateway/sourcetest"
	"spillway/internal/testkit"
)

// tailer sends each batch as a file that has grown, in chunks that end anywhere.
type tailer struct {
	*forwarder
	chunkSize int
	opened    bool
	// encodings is for a benchmark. Its ids repeat, which the node does not mind.
	encodings  *sync.Map
	compressed bool
}

type encoding struct {
	records []byte
	ids     int
}

var blockWriters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression)
	return w
}}

func (t *tailer) encode(events [][]byte) (e encoding) {
	text := append(bytes.Join(events, []byte("\n")), '\n')
	for part := range slices.Chunk(text, t.chunkSize) {
		e.records, e.ids = append(e.records, chunk(1, uint64(2+e.ids), string(part))...), e.ids+1
	}
	e.records, e.ids = append(e.records, done(1, uint64(2+e.ids))...), e.ids+1
	if t.compressed {
		var b bytes.Buffer
		w := blockWriters.Get().(*flate.Writer)
		defer blockWriters.Put(w)
		w.Reset(&b)
		_, _ = w.Write(e.records)
		_ = w.Flush()
		e.records = b.Bytes()
	}
	return e
}

func (t *tailer) Send(ctx context.Context, events [][]byte) error {
	defer context.AfterFunc(ctx, func() { t.Close() })()
	if !t.opened {
		if err := t.write(openChannel(1, "app")); err != nil {
			return err
		}
		t.opened = true
	}
	var e encoding
	if t.encodings == nil {
		e = t.encode(events)
	} else if known, ok := t.encodings.Load(&events[0]); ok {
		e = known.(encoding)
	} else {
		e = t.encode(events)
		t.encodings.Store(&events[0], e)
	}
	_, err := t.conn.Write(e.records)
	for ; err == nil && e.ids > 0; e.ids-- {
		_, err = t.ack()
	}
	return err
}

func protocol(settings string, template tailer) sourcetest.Protocol {
	return sourcetest.Protocol{Source: "type: splunk_tcp" + settings, Dial: func(ctx context.Context, addr string) (sourcetest.Client, error) {
		t := template
		var err error
		t.forwarder, err = dial(ctx, addr, options{acks: true, compressed: t.compressed})
		return &t, err
	}}
}

func TestContract(t *testing.T) {
	t.Parallel()
	sourcetest.Contract(t, protocol("", tailer{chunkSize: 1000}))
}

func BenchmarkSpeed(b *testing.B) {
	for name, p := range map[string]sourcetest.Protocol{
		"lines":      protocol("", tailer{chunkSize: 64 << 10, encodings: new(sync.Map)}),
		"breaker":    protocol(`, breakers: [{sourcetype: app, starts_with: '\{"\w'}]`, tailer{chunkSize: 64 << 10, encodings: new(sync.Map)}),
		"compressed": protocol("", tailer{chunkSize: 64 << 10, encodings: new(sync.Map), compressed: true}),
	} {
		b.Run(name, func(b *testing.B) { sourcetest.Speed(b, p) })
	}
}

// BenchmarkTenThousandConnections is of forwarders that compress, and have filled their window.
func BenchmarkTenThousandConnections(b *testing.B) {
	certificate := testkit.NewCertificate(b)
	filler := deflate(append(openChannel(1, "app"), withText(1, 0x27f, 2, fullWindow(), keyField("MetaData:Sourcetype", "sourcetype::fwd-hb"))...))[0]
	for name, settings := range map[string]string{"plain": "", "tls": fmt.Sprintf(", tls: {cert: %s, key: %s}", certificate.CertFile, certificate.KeyFile)} {
		b.Run(name, func(b *testing.B) {
			sourcetest.Crowd(b, sourcetest.Protocol{Source: "type: splunk_tcp" + settings, Dial: func(ctx context.Context, addr string) (sourcetest.Client, error) {
				o := options{acks: true, compressed: true}
				if settings != "" {
					o.tls = certificate.Client()
				}
				f, err := dial(ctx, addr, o)
				if err != nil {
					return nil, err
				}
				_ = f.conn.SetDeadline(time.Now().Add(3 * testkit.Patience))
				if _, err = f.conn.Write(filler); err == nil {
					_, err = f.ack()
				}
				return &tailer{forwarder: f, chunkSize: 64 << 10, opened: true, compressed: true}, err
			}})
		})
	}
}
