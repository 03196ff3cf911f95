package beatssource

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	lumber "github.com/elastic/go-lumber/client/v2"
	"github.com/klauspost/compress/zlib"
	"github.com/stretchr/testify/require"

	"spillway/gateway/sourcetest"
	"spillway/internal/event"
	"spillway/internal/testkit"
)

func start(t testing.TB, settings, laneSettings string) *sourcetest.TCP {
	return sourcetest.StartTCP[Settings](t, settings, laneSettings)
}

func number(n int) string { return string(binary.BigEndian.AppendUint32(nil, uint32(n))) }

func ack(seq int) string { return "2A" + number(seq) }

func events(bodies ...string) string {
	var frames strings.Builder
	for i, body := range bodies {
		frames.WriteString("2J" + number(i+1) + number(len(body)) + body)
	}
	return frames.String()
}

func window(bodies ...string) string { return "2W" + number(len(bodies)) + events(bodies...) }

func deflate(frames string) string {
	var out bytes.Buffer
	w, _ := zlib.NewWriterLevel(&out, 3)
	_, _ = w.Write([]byte(frames))
	_ = w.Close()
	return out.String()
}

func compressed(stream string) string { return "2C" + number(len(stream)) + stream }

// lastAck passes over keep-alives and the acks of part of a window.
func lastAck(replies []byte) (last string) {
	for reply := range slices.Chunk(replies, headerSize) {
		if string(reply) != ack(0) {
			last = string(reply)
		}
	}
	return last
}

func raw(bodies [][]byte) (data []any) {
	for _, body := range bodies {
		data = append(data, json.RawMessage(body))
	}
	return data
}

func TestElasticsClientSendsWindowsPlainCompressedAndOverTLS(t *testing.T) {
	t.Parallel()
	certificate := testkit.NewCertificate(t)
	for _, level := range []int{0, 3} {
		r := start(t, certificate.ServerYAML(), "")
		conn, err := tls.Dial("tcp", r.Addr(), certificate.Client(certificate.Pair))
		require.NoError(t, err)
		client, err := lumber.NewSyncClientWithConn(conn, lumber.CompressionLevel(level), lumber.Timeout(testkit.Patience))
		require.NoError(t, err)
		for _, count := range []int{1, 1, 2048, 3} {
			var want []string
			var data []any
			for n := range count {
				want = append(want, fmt.Sprintf(`{"n":%d,"z":1.50,"a":"%s"}`, n, strings.Repeat(rand.Text(), 25)))
				data = append(data, json.RawMessage(want[n]))
			}
			acked, err := client.Send(data)
			require.NoError(t, err)
			require.Equal(t, count, acked)
			require.Equal(t, want, testkit.Data(r.TakeAll()), "all is stored by the time of its ack")
		}
		require.NoError(t, client.Close())
	}
}

func TestWhatABeatSaysOfAnEventIsKeptBesideIt(t *testing.T) {
	r := start(t, "", "")
	sent := []string{
		`{"@timestamp":"2026-05-05T09:08:09.020+02:00","@metadata":{"beat":"filebeat","_id":"a\"b","pipeline":"filebeat-nginx"},"message":"m"}`,
		`{"@metadata":{"_id":7},"@timestamp":"0001-01-01T00:00:01Z"}`,
		`{"message":"m"}`,
	}
	r.Dial().Send(window(sent...))
	got := r.Expect(sent...)
	m := sourcetest.MetaOf(got[0])
	require.Equal(t, []string{"2026-05-05T07:08:09.02Z", `a"b`, "filebeat-nginx"},
		[]string{m.Time.UTC().Format(time.RFC3339Nano), string(m.DocumentID), string(m.Pipeline)})
	require.Empty(t, got[1].Fields)
	require.Empty(t, got[2].Fields)
}

func TestNoEventCanHoldUpItsWindow(t *testing.T) {
	r := start(t, "max_event_size: 2000B", "")
	long, deep := `{"m":"`+strings.Repeat("é", 200_000)+`"}`, strings.Repeat("[", 513)+strings.Repeat("]", 513)
	frames := events("\uFEFF{\"a\":1}\r\n", "", `{"a":`, "{}{}", "42", long, deep, "{\n}")
	for _, stream := range []string{frames, compressed(deflate(frames))} {
		replies, got := r.Exchange(t, []byte("2W"+number(8)+stream))
		require.Equal(t, ack(8), lastAck(replies))
		require.Equal(t, []string{`{"a":1}`, `{"a":`, "{}{}", "42", long[:2000], deep, "{\n}"}, testkit.Data(got))
		var forms []string
		for _, e := range got {
			forms = append(forms, fmt.Sprint(e.Kind, e.Flags))
		}
		text := fmt.Sprint(event.Text, 0)
		require.Equal(t, []string{fmt.Sprint(event.Object, 0), text, text, fmt.Sprint(event.Value, 0),
			fmt.Sprint(event.Text, event.Truncated), text, fmt.Sprint(event.Object, event.Rough)}, forms)
	}
	r.ExpectLog(`sender=127.0.0.1`)
	r.ExpectLog("an event is kept as text")
}

func TestABrokenStreamCostsOnlyItsConnection(t *testing.T) {
	good := deflate(events("{}"))
	for stream, cause := range map[string]string{
		"GET / HTTP/1.1\r\n":                   "it does not speak Lumberjack v2",
		"1W" + number(1):                       "it speaks Lumberjack v1",
		"2D" + number(1):                       "no window, JSON event or compressed frame",
		"2J" + number(1) + "\xff\xff\xff\xff{": "the connection ended inside a message",
		"2C\xff\xff\xff\xff" + good[:5]:        "the connection ended inside a message",
		compressed("junk"):                     "cannot be inflated: zlib: invalid header",
		compressed(good[:3]):                   "cannot be inflated: unexpected EOF",
		compressed(deflate("") + "x"):          "more bytes follow the compressed stream",
		compressed(deflate(events("{}")[:11])): "a compressed message ends inside an event",
		compressed(deflate(compressed(good))):  "a compressed frame inside another",
		compressed(deflate(strings.Repeat("2W\x00\x00\x00\x01", 200_000))): "larger than max_inflated_size (1.0 MB)",
	} {
		r := start(t, "max_inflated_size: 1MB", "")
		replies, got := r.Exchange(t, []byte(window(`{"before":1}`)+stream))
		require.Equal(t, ack(1), lastAck(replies), cause)
		require.Equal(t, []string{`{"before":1}`}, testkit.Data(got), cause)
		r.ExpectLog(cause)
	}
}

func TestPartOfAWindowIsAcknowledgedAndNoNumberTwice(t *testing.T) {
	r := start(t, "", "")
	whole := window("1", "2", "3")
	cut := len(whole) - len(events("3"))
	client, err := lumber.NewWithConn(r.Dial().Send(whole[:cut]), lumber.Timeout(testkit.Patience))
	require.NoError(t, err)
	_, err = client.AwaitACK(2)
	require.NoError(t, err)
	r.Expect("1", "2")

	replies, _ := r.Exchange(t, []byte(window("1")+window("2")), []byte(window()+window("3")))
	require.Equal(t, ack(1)+ack(1)+ack(1), strings.ReplaceAll(string(replies), ack(0), ""))
}

func TestABlockedBeatIsKeptAlive(t *testing.T) {
	t.Parallel()
	r := start(t, "", "")
	hog := r.Intake.NewPatientHold()
	require.NoError(t, hog.Take(1<<30))
	starved := r.Dial().Send(window("{}")).Expect(ack(0))
	require.Empty(t, r.TakeAll())
	hog.Release()
	client, err := lumber.NewWithConn(starved, lumber.Timeout(testkit.Patience))
	require.NoError(t, err)
	_, err = client.AwaitACK(1)
	require.NoError(t, err)

	full := start(t, "", "queue: {max_size: 1MB}")
	noise := make([]byte, 300_000)
	_, _ = rand.Read(noise)
	client, err = lumber.NewWithConn(full.Dial(), lumber.Timeout(testkit.Patience))
	require.NoError(t, err)
	sent := 0
	for seq := uint32(1); seq != 0 || full.Lane.Stats().Queued < 2; sent++ {
		require.NoError(t, client.Send([]any{noise}))
		seq, err = client.ReceiveACK()
		require.NoError(t, err)
	}
	require.Len(t, full.Take(sent), sent)
}

func FuzzStream(f *testing.F) {
	const maxEvent = 1000
	r := start(f, "max_event_size: 1000B\nmax_inflated_size: 100KB", "")
	f.Add([]byte(window(`{"@timestamp":"2026-05-05T09:08:09Z","@metadata":{"_id":"\u00e9"}}`, "-1", strings.Repeat("x", 1100))), uint16(9))
	f.Add([]byte("2W"+number(2)+compressed(deflate(events(`{"a":[1]}`, `"b"`)))), uint16(20))
	f.Fuzz(func(t *testing.T, stream []byte, cut uint16) {
		replies, _ := r.FuzzStream(t, stream, cut, maxEvent)
		require.Zero(t, len(replies)%headerSize)
	})
}

type lumberClient struct{ *lumber.SyncClient }

func (c lumberClient) Send(_ context.Context, events [][]byte) error {
	_, err := c.SyncClient.Send(raw(events))
	return err
}

func TestWhatIsAcknowledgedArrives(t *testing.T) {
	t.Parallel()
	sourcetest.Contract(t, sourcetest.Protocol{Source: "type: beats", Dial: func(_ context.Context, addr string) (sourcetest.Client, error) {
		client, err := lumber.SyncDial(addr, lumber.CompressionLevel(3), lumber.Timeout(testkit.Patience))
		return lumberClient{client}, err
	}})
}

// keptClient encodes each batch once, since it shares the machine with the node.
type keptClient struct {
	net.Conn
	acks   *lumber.Client
	encode func(batch [][]byte) []byte
}

func (c keptClient) Send(_ context.Context, batch [][]byte) error {
	if _, err := c.Write(c.encode(batch)); err != nil {
		return err
	}
	_, err := c.acks.AwaitACK(uint32(len(batch)))
	return err
}

func BenchmarkSpeed(b *testing.B) {
	for _, name := range []string{"plain", "zlib"} {
		b.Run(name, func(b *testing.B) {
			encode := sourcetest.Once(func(batch [][]byte) []byte {
				frames := events(strings.Split(string(bytes.Join(batch, []byte("\n"))), "\n")...)
				if name == "zlib" {
					frames = compressed(deflate(frames))
				}
				return []byte("2W" + number(len(batch)) + frames)
			})
			sourcetest.Speed(b, sourcetest.Protocol{Source: "type: beats", Dial: func(_ context.Context, addr string) (sourcetest.Client, error) {
				conn, err := net.Dial("tcp", addr)
				if err != nil {
					return nil, err
				}
				acks, err := lumber.NewWithConn(conn, lumber.Timeout(testkit.Patience))
				return keptClient{conn, acks, encode}, err
			}})
		})
	}
}
