package s2ssource

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/testkit"
)

// This forwarder is a mock, written from the same public accounts as the source.
// It shares none of the source's constants.

type options struct {
	acks, compressed, v3 bool
	token                string
	tls                  *tls.Config
}

type forwarder struct {
	conn    net.Conn
	replies *bufio.Reader
	deflate *zlib.Writer
	answer  string
}

func greeting(signature string) []byte {
	b := make([]byte, 400)
	copy(b, signature)
	copy(b[128:], "web-1")
	copy(b[384:], "8089")
	return b
}

func frameBody(order binary.AppendByteOrder, pairs ...string) []byte {
	b := order.AppendUint32(nil, uint32(len(pairs)/2))
	for _, s := range pairs {
		b = append(append(order.AppendUint32(b, uint32(len(s)+1)), s...), 0)
	}
	return append(order.AppendUint32(order.AppendUint32(b, 0), 5), "_raw\x00"...)
}

func withSize(b []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...)
}

func v3Frame(pairs ...string) []byte { return withSize(frameBody(binary.BigEndian, pairs...)) }

func compressedFrame(pairs ...string) []byte {
	var b bytes.Buffer
	w := zlib.NewWriter(&b)
	_, _ = w.Write(frameBody(binary.LittleEndian, pairs...))
	_ = w.Close()
	return withSize(withSize(append(b.Bytes(), 0)))
}

var digit = map[bool]int{true: 1}

// opening is what a forwarder sends before the answer, and after it.
func (o options) opening() (before, after []byte) {
	frame := v3Frame
	if o.compressed && o.tls == nil {
		frame = compressedFrame
	}
	before = append(greeting("--splunk-cooked-mode-v3--"), frame("__s2s_capabilities", fmt.Sprintf("ack=%d;compression=%d", digit[o.acks], digit[o.compressed]))...)
	info := []string{
		"_raw", "ForwarderInfo fwdType=uf", "_done", "_done", "MetaData:Sourcetype", "sourcetype::fwdinfo", "MetaData:Host", "host::$decideOnStartup",
		"__s2s_capabilities", fmt.Sprintf("cli_can_rcv_hb=1;pl=7;v4=%d", digit[!o.v3]), "__s2s_eventId", "0",
	}
	if o.token != "" {
		info = append(info, "__s2s_token", o.token)
	}
	if after = frame(info...); o.compressed && !o.v3 {
		after = append(after, 0xf9)
	}
	return before, after
}

func dial(ctx context.Context, addr string, o options) (*forwarder, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	if o.tls != nil {
		o.tls.ServerName = "127.0.0.1"
		conn = tls.Client(conn, o.tls)
	}
	_ = conn.SetDeadline(time.Now().Add(testkit.Patience))
	f := &forwarder{conn: conn, replies: bufio.NewReaderSize(conn, 256)}
	before, after := o.opening()
	var size uint32
	if err := errors.Join(f.write(before), binary.Read(f.replies, binary.BigEndian, &size)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	answer := make([]byte, size)
	if _, err = io.ReadFull(f.replies, answer); err == nil {
		f.answer, err = string(answer), f.write(after)
	}
	if o.compressed && !o.v3 {
		f.deflate = zlib.NewWriter(conn)
	}
	return f, err
}

func (f *forwarder) write(records ...[]byte) error {
	if f.deflate == nil {
		_, err := (*net.Buffers)(&records).WriteTo(f.conn)
		return err
	}
	_, err := f.deflate.Write(bytes.Join(records, nil))
	return errors.Join(err, f.deflate.Flush())
}

func (f *forwarder) ack() (uint64, error) {
	if op, err := f.replies.ReadByte(); err != nil {
		return 0, err
	} else if op != 0xfb {
		return 0, fmt.Errorf("a reply of type %#x", op)
	}
	return binary.ReadUvarint(f.replies)
}

func (f *forwarder) Close() error { return f.conn.Close() }

type builder []byte

func (b builder) numbers(ns ...uint64) builder {
	for _, n := range ns {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func (b builder) text(s string) builder { return append(b.numbers(uint64(len(s))), s...) }

func (b builder) optional(s string) builder {
	if s == "" {
		return b.numbers(0)
	}
	return append(b.numbers(uint64(len(s)+1)), s...)
}

func openChannel(id uint64, sourcetype string, columns ...string) builder {
	b := builder{0xfe}.numbers(id).optional(fmt.Sprintf("source::/var/log/%d", id)).optional("host::db-7").optional("sourcetype::" + sourcetype).optional("1")
	b = b.numbers(uint64(len(columns)))
	for _, name := range columns {
		b = b.text(name)
	}
	return b
}

func keyField(key, value string) builder { return builder{0x04}.text(key).text(value) }

const sentAt = 1777000000

func withText(channel, flags, id uint64, text string, fields ...builder) builder {
	b := builder{0xfc}.numbers(channel, flags, 1<<63, 0, 0, id, sentAt, uint64(len(fields)))
	for _, field := range fields {
		b = append(b, field...)
	}
	return b.text(text)
}

func chunk(channel, id uint64, text string) builder {
	return withText(channel, 0x3f, id, text, keyField("_path", "/var/log/app"), keyField("_MetaData:Index", "main"))
}

func done(channel, id uint64) builder { return builder{0xfc}.numbers(channel, 0x235, id, 0, 0) }

func heartbeat(channel uint64) builder {
	return append(builder{0xfc}.numbers(channel, 0x20d, 0, sentAt, 1), keyField("MetaData:Sourcetype", "sourcetype::fwd-hb")...).text("HB")
}

// rig is a source whose log can be read.
type rig struct {
	*testkit.Source
	t   testing.TB
	mu  sync.Mutex
	log strings.Builder
}

type logging struct {
	*Settings
	rig *rig
}

func (l logging) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	intake.Log = slog.New(slog.NewTextHandler(l.rig, nil))
	return l.Settings.Listen(intake)
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func start(t testing.TB, settings string) *rig {
	r := &rig{t: t}
	r.Source = testkit.StartSource(t, logging{testkit.Settings[Settings](t, "listen: 127.0.0.1:0\n"+settings), r}, "{}", 96<<20)
	return r
}

func (r *rig) connect(o options) *forwarder {
	f, err := dial(r.t.Context(), r.Addr(), o)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { f.Close() })
	return f
}

func (r *rig) send(f *forwarder, records ...[]byte) {
	r.t.Helper()
	require.NoError(r.t, f.write(records...))
}

func (r *rig) expectAcks(f *forwarder, ids ...uint64) {
	r.t.Helper()
	for _, want := range ids {
		got, err := f.ack()
		require.NoError(r.t, err)
		require.Equal(r.t, want, got)
	}
}

// kept returns what is durable now. An ellipsis stands for the mark of a missing end.
func (r *rig) kept() []string { return marked(r.TakeAll()) }

func marked(events []event.Event) (texts []string) {
	for _, e := range events {
		if texts = append(texts, string(e.Data)); e.Flags&event.Truncated != 0 {
			texts[len(texts)-1] += "…"
		}
	}
	return texts
}

// expectRefusal waits for the node to close the connection, with nothing acknowledged.
func (r *rig) expectRefusal(f *forwarder, says string) {
	r.t.Helper()
	id, err := f.ack()
	require.Error(r.t, err, "%d was acknowledged", id)
	testkit.Eventually(r.t, "the refusal is logged", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.log.Len() > 0
	})
	require.Contains(r.t, r.log.String(), says)
	require.Contains(r.t, r.log.String(), "127.0.0.1")
}

func describeMeta(e event.Event) string {
	var m event.Meta
	frame.ParseMeta(&m, e.Fields)
	return fmt.Sprintf("%s|%s|%s|%s|%d.%09d|%s", m.Host, m.Source, m.Sourcetype, m.Index, m.Time.Unix(), m.Time.Nanosecond(), m.Indexed)
}
