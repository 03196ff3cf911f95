package s2ssource

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/gateway/sourcetest"
	"spillway/gateway/tcpin"
	"spillway/internal/config"
	"spillway/internal/testkit"
)

const traces = `breakers: [{sourcetype: java, starts_with: '\d{4}-|INFO'}]` + "\nflush_after: 2m\n"

func TestTheAnswerOffersV4(t *testing.T) {
	t.Parallel()
	want := "cap_response=success;cap_flush_key=true;idx_can_send_hb=false;idx_can_recv_token=false;request_certificate=false;v4=true;channel_limit=300;pl=7"
	require.Equal(t, string(frameBody(binary.BigEndian, "__s2s_control_msg", want)), start(t, "").connect(options{}).answer)
}

func TestAChunkIsAcknowledgedOnlyOnceItsLastLineIsDurable(t *testing.T) {
	t.Parallel()
	certificate := testkit.NewCertificate(t)
	for name, o := range map[string]options{
		"plain": {acks: true}, "compressed": {acks: true, compressed: true},
		"TLS": {acks: true, compressed: true, token: "secret", tls: certificate.Client(certificate.Pair)},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, traces+map[bool]string{true: "tokens: [secret]\n" + certificate.ServerYAML()}[o.tls != nil])
			f := r.connect(o)
			r.send(f, builder{0xff}.text("zone"), openChannel(1, "app"), openChannel(2, "app"), chunk(1, 2, "one\ntw"), heartbeat(1), chunk(1, 3, "o \xc3"), chunk(2, 4, "other\n"))
			r.expectAcks(f, 4)
			require.Equal(t, []string{"one", "other"}, r.kept())

			r.send(f, chunk(1, 5, "\xa9\nthree"))
			r.expectAcks(f, 2, 3)
			require.Equal(t, []string{"two é"}, r.kept())

			r.send(f, done(1, 6))
			r.expectAcks(f, 5, 6)
			events := r.TakeAll()
			require.Equal(t, []string{"three"}, marked(events))
			require.Equal(t, "db-7|/var/log/1|app|main|1777000000.000000000|", describeMeta(events[0]))
		})
	}
}

func TestAStackTraceIsHeldUntilTheNextEventBegins(t *testing.T) {
	t.Parallel()
	r := start(t, traces)
	f := r.connect(options{acks: true})
	r.send(f, openChannel(1, "java"), openChannel(2, "app"), chunk(1, 2, "2026-01 failed\n\tat a INFO\n"), chunk(1, 3, "\tat b\n20"), done(2, 4))
	r.expectAcks(f, 4)
	require.Empty(t, r.kept())

	r.send(f, chunk(1, 5, "26-02 next\n"), done(2, 6))
	r.expectAcks(f, 2, 6)
	require.Equal(t, []string{"2026-01 failed\n\tat a INFO\n\tat b"}, r.kept())

	r.send(f, builder{0xfd, 1})
	r.expectAcks(f, 3, 5)
	require.Equal(t, []string{"2026-02 next"}, r.kept())
}

// Each file is cut at random, and every acknowledgement is checked against what is durable.
func TestEventsAreTheSameHoweverFilesAreCut(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := start(t, traces)
			f := r.connect(options{acks: true, compressed: seed%2 == 0})
			type file struct {
				text   string
				sent   int
				events []string
				starts []int
			}
			files := make([]file, 4)
			for c := range files {
				file, ending, multiline := &files[c], []string{"\n", "\r\n"}[c%2], c >= 2
				file.text = []string{"", "\uFEFF"}[random.IntN(2)]
				for i := range 60 {
					text := fmt.Sprintf("INFO %d é%s", i, strings.Repeat("x", random.IntN([]int{5, 5, 3000}[i%3])))
					if multiline {
						text += strings.Repeat("\n\tat f\n\n  g", random.IntN(3))
					}
					file.events, file.starts = append(file.events, text), append(file.starts, len(file.text))
					file.text += strings.ReplaceAll(text+strings.Repeat("\n", 1+random.IntN(2)), "\n", ending)
				}
				file.text = strings.TrimRight(file.text, "\r\n")
				r.send(f, openChannel(uint64(c), map[bool]string{true: "java", false: "app"}[multiline]))
			}
			type promise struct{ file, events int }
			promises := map[uint64]promise{}
			for id := uint64(2); slices.ContainsFunc(files, func(f file) bool { return f.sent < len(f.text) }); id += 2 {
				c := random.IntN(len(files))
				file := &files[c]
				end := min(file.sent+random.IntN([]int{4, 4000}[random.IntN(2)]), len(file.text))
				begun, _ := slices.BinarySearch(file.starts, end)
				r.send(f, chunk(uint64(c), id, file.text[file.sent:end]))
				if promises[id] = (promise{c, begun}); end == file.sent {
					promises[id] = promise{}
				}
				if file.sent = end; end == len(file.text) {
					r.send(f, done(uint64(c), id+1))
					promises[id+1] = promise{c, len(file.events)}
				}
			}
			got := make([][]string, len(files))
			for len(promises) > 0 {
				id, err := f.ack()
				require.NoError(t, err)
				for _, e := range r.TakeAll() {
					c := describeMeta(e)[len("db-7|/var/log/")] - '0'
					got[c] = append(got[c], string(e.Data))
					require.Zero(t, e.Flags)
				}
				p, awaited := promises[id]
				require.True(t, awaited, "%d was acknowledged twice", id)
				require.GreaterOrEqual(t, len(got[p.file]), p.events)
				delete(promises, id)
			}
			for c := range files {
				require.Equal(t, files[c].events, got[c])
			}
		})
	}
}

func TestAForwarderThatWaitsForItsLastChunkIsNotKeptWaiting(t *testing.T) {
	t.Parallel()
	for _, o := range []options{{acks: true}, {acks: true, compressed: true}} {
		for _, beating := range []bool{false, true} {
			t.Run(fmt.Sprintf("compressed %t, heartbeats %t", o.compressed, beating), func(t *testing.T) {
				t.Parallel()
				r := start(t, strings.Replace(traces, "2m", "100ms", 1))
				f := r.connect(o)
				r.send(f, openChannel(1, "java"), chunk(1, 2, "INFO a\n\tat b\nINFO hal"))
				if beating {
					go func() {
						for f.write(heartbeat(1)) == nil {
							time.Sleep(5 * time.Millisecond)
						}
					}()
				}
				r.expectAcks(f, 2)
				require.Equal(t, []string{"INFO a\n\tat b", "INFO hal…"}, r.kept())
			})
		}
	}
}

func TestAWaitForRoomDoesNotCountAsTheSendersSilence(t *testing.T) {
	s := streams{flushAfter: 10 * time.Second, tails: map[uint64]*tail{1: {}}, swept: time.Now().Add(-time.Hour)}
	require.NoError(t, s.tick())
	require.Len(t, s.tails, 1)
	require.Equal(t, 2*time.Second, s.listened)
}

func TestHalfALineOutwaitsFlushAfterOnlyWhileOtherTextFlows(t *testing.T) {
	flowing := streams{flushAfter: 10 * time.Second, listened: time.Minute, heard: time.Minute}
	stuck := streams{flushAfter: 10 * time.Second, listened: time.Minute}
	half := &tail{text: []byte("ha"), heardAt: time.Now()}
	require.False(t, flowing.isOverdue(half))
	require.True(t, stuck.isOverdue(half))
	require.True(t, flowing.isOverdue(&tail{text: half.text, heardAt: time.Now().Add(-maxLineWait)}))
	require.True(t, flowing.isOverdue(&tail{text: []byte("a\n"), lines: lines{line: 2}, heardAt: time.Now()}))
}

func TestALineCanHaveItsOwnTime(t *testing.T) {
	t.Parallel()
	r := start(t, "auto_extract_timestamp: true\ntimezone: Asia/Tokyo")
	r.send(r.connect(options{}), openChannel(1, "app"), chunk(1, 2, "[2026-04-24 12:06:41.5] local\n2026-04-24T03:06:42Z zoned\nnone\n"))
	for i, e := range r.Take(3) {
		require.Equal(t, "db-7|/var/log/1|app|main|"+[]string{"1777000001.500000000|", "1777000002.000000000|", "1777000000.000000000|"}[i], describeMeta(e))
	}
}

func TestATailAtTheEndOfAConnection(t *testing.T) {
	t.Parallel()
	for acks, want := range map[bool][]string{true: {"one"}, false: {"one", "tw…"}} {
		for _, stops := range []bool{false, true} {
			r := start(t, traces)
			f := r.connect(options{acks: acks, compressed: stops})
			r.send(f, openChannel(1, "app"), chunk(1, 2, "one\ntw"))
			first := marked(r.Take(1))
			if stops {
				r.Shutdown(t.Context())
			} else {
				require.NoError(t, f.conn.(*net.TCPConn).CloseWrite())
			}
			replies, err := io.ReadAll(f.replies)
			require.NoError(t, err)
			require.Empty(t, replies)
			require.Equal(t, want, append(first, r.kept()...))
			require.Empty(t, r.log.String())
		}
	}
}

func TestWhatIsPastMaxEventSizeIsSplitAndNothingIsLost(t *testing.T) {
	t.Parallel()
	r := start(t, traces+"max_event_size: 1000B")
	f := r.connect(options{acks: true})
	x := func(n int) string { return strings.Repeat("x", n) }
	r.send(f, openChannel(1, "app"), openChannel(2, "java"), chunk(1, 2, x(999)+"é"+x(500)), chunk(1, 3, x(600)+"\n"+x(1000)+"\r"), chunk(1, 4, "\n"),
		chunk(2, 5, "INFO\n"+x(900)+"\n"+x(200)+"\n"), done(2, 6))
	r.expectAcks(f, 2, 3, 4, 5, 6)
	require.Equal(t, []string{x(999) + "…", "é" + x(998) + "…", x(102), x(1000), "INFO\n" + x(900), x(200)}, r.kept())

	r.send(f, withText(1, 0x27f, 7, x(3_000_000)))
	r.expectAcks(f, 7)
	parts := r.kept()
	require.Equal(t, x(3_000_000), strings.ReplaceAll(strings.Join(parts, ""), "…", ""))
	require.Equal(t, len(parts)-1, strings.Count(strings.Join(parts, ""), "…"))
}

func TestTailsAreBounded(t *testing.T) {
	t.Parallel()
	r := start(t, traces+"max_event_size: 100KB")
	f := r.connect(options{acks: true})
	const channels, size = 100, 60000
	for c := range uint64(channels) {
		r.send(f, openChannel(c, "app"), chunk(c, 2+c, strings.Repeat("x", size)))
	}
	r.Take(channels - (100000+tailRoom)/size)
}

func TestAParsedEventKeepsItsFields(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	f := r.connect(options{acks: true})
	const text = `"a ""b""" c\u00e9 d` + "\nsecond line"
	metrics := binary.LittleEndian.AppendUint64(make([]byte, 8), math.Float64bits(1.25))
	r.send(f, openChannel(1, "csv", "col0", "col1"),
		withText(1, 0x437f, 2, text,
			keyField("MetaData:Host", "host::moved"), keyField("_MetaData:Index", "default"), keyField("_meta", `env::prod team::"a b"`),
			builder{0x42}.numbers(0, 63356), builder{0x42}.numbers(1, 20), builder{0x4a}.numbers(5, 24), builder{0x6a}.numbers(8, 60), builder{0x46}.numbers(69).text("resent"),
			builder{0x11}.numbers(1, 1, 7), builder{0x1b}.text("list").numbers(10, 7), builder{0x03}.text("n").numbers(300), builder{0x0f}.text("list").numbers(18, 1),
			builder{0x0b}.text("ok").numbers(62), builder{0x42}.numbers(31, 19)),
		builder{0xf8, 1, 2}.optional("source::copy").numbers(0, 0, 0, 0),
		builder{0xfc}.numbers(2, 0x1037d, 3, sentAt, 1, 0x1b3).text("metric_name:cpu").numbers(8, 3, 2).text(string(metrics)).text(""),
		builder{0xfc, 2, 0, 0}, done(2, 4))
	r.expectAcks(f, 2, 3, 4)
	events := r.TakeAll()
	require.Equal(t, []string{text, "metric"}, marked(events))
	require.Equal(t, `moved|/var/log/1|csv||1777000000.007919000|{"col1":"a \"b\"","env":"prod","list":["cé","d"],"n":300,"ok":"true","team":"a b","timeendpos":19}`, describeMeta(events[0]))
	require.Equal(t, `db-7|copy|csv||1777000000.000000000|{"metric_name:cpu":1.25}`, describeMeta(events[1]))
}

func TestFieldsCannotMultiplyAnEvent(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	f := r.connect(options{acks: true})
	r.send(f, openChannel(1, "json"), withText(1, 0x27f, 2, strings.Repeat("x", 10000), slices.Repeat([]builder{builder{0x0f}.text("k").numbers(0, 10000)}, 10000)...))
	r.expectAcks(f, 2)
	require.Less(t, len(r.TakeAll()[0].Fields), 512<<10)
	require.EqualValues(t, 1, r.Intake.Refusals[gateway.TooLarge].Load())
}

func TestFramesOfV3(t *testing.T) {
	t.Parallel()
	for name, frame := range map[string]func(...string) []byte{"plain": v3Frame, "compressed": compressedFrame} {
		t.Run(name, func(t *testing.T) {
			r := start(t, traces)
			file := func(source string, pairs ...string) []byte {
				return frame(append(pairs, "MetaData:Source", "source::"+source, "MetaData:Sourcetype", "sourcetype::app", "_MetaData:Index", "main", "_time", "1777000000")...)
			}
			r.send(r.connect(options{v3: true, compressed: name == "compressed"}),
				file("a", "_raw", "one\ntw", "_meta", "_subsecond::.25 env::prod"), file("b", "_raw", "whole\nevent", "_linebreaker", "_linebreaker"),
				file("b", "_raw", "b1\nb2", "_done", "_done"), frame("_raw", "HB", "MetaData:Sourcetype", "sourcetype::fwd-hb"), file("a", "_raw", "o"), file("a", "_done", "_done"))
			events := r.Take(5)
			require.Equal(t, []string{"one", "whole\nevent", "b1", "b2", "two"}, marked(events))
			require.Equal(t, `web-1|a|app|main|1777000000.250000000|{"env":"prod"}`, describeMeta(events[4]))
		})
	}
}

func (r *rig) connectBare() *forwarder {
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", r.Addr())
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	return &forwarder{conn: conn, replies: bufio.NewReader(conn)}
}

func TestV2HasNoHandshake(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	r.send(r.connectBare(), greeting("--splunk-cooked-mode-v2--"), v3Frame("_raw", "line", "_done", "_done"))
	require.Equal(t, []string{"line"}, marked(r.Take(1)))
}

func TestARefusalNamesTheSettingToChange(t *testing.T) {
	t.Parallel()
	v2, opened := greeting("--splunk-cooked-mode-v2--"), func(b builder) []byte { return append(openChannel(1, "app"), b...) }
	var tooMany, tooWide []byte
	for id := range uint64(301) {
		tooMany, tooWide = append(tooMany, openChannel(id, "app")...), append(tooWide, openChannel(id, "app", strings.Repeat("c", 1000))...)
	}
	acks := &options{acks: true}
	for name, c := range map[string]struct {
		settings string
		options  *options
		sends    []byte
		says     string
	}{
		"plain text":           {"", nil, []byte("a line\n"), "sendCookedData = true"},
		"TLS":                  {"", nil, []byte("\x16\x03\x01"), "has no tls"},
		"v2 compressed":        {"", nil, greeting("--splunk-cooked-mode-v2--:C"), "compressed = false"},
		"a damaged frame":      {"", nil, append(v2, withSize([]byte("\x00\x00\x00\x09\xff\xff\xff\xff"))...), "frame is damaged"},
		"a huge frame":         {"", nil, append(v2, "\x7f\xff\xff\xff\x00\x00\x00\x01"...), "TRUNCATE"},
		"a frame that swells":  {"", nil, append(v2, compressedFrame("_raw", strings.Repeat("x", 6<<20))...), "TRUNCATE"},
		"no token in v2":       {"tokens: [secret]", nil, append(v2, v3Frame("_raw", "line\n")...), "set token in its outputs.conf"},
		"a wrong token":        {"tokens: [secret]", &options{acks: true, token: "guess"}, opened(chunk(1, 2, "line\n")), "set token in its outputs.conf"},
		"v3 with acks":         {"", &options{acks: true, v3: true}, nil, "useACK = false"},
		"v3 after claiming v4": {"", acks, v3Frame("_raw", "line\n"), "useACK = false"},
		"an unknown record":    {"", acks, opened(builder{0xf1}), "type 0xf1 is not understood; set negotiateProtocolLevel = 0"},
		"an unknown flag":      {"", acks, opened(withText(1, 0x103f, 2, "line\n")), "flags 0x103f"},
		"an unknown field":     {"", acks, opened(withText(1, 0x3f, 2, "line\n", builder{0x17}.text("k"))), "field of type 0x17"},
		"an unknown column":    {"", acks, opened(withText(1, 0x3f, 2, "line\n", builder{0x01, 0, 0})), "name of number 0"},
		"a field outside":      {"", acks, opened(withText(1, 0x3f, 2, "line\n", builder{0x0f}.text("k").numbers(1, math.MaxUint64))), "outside its event"},
		"an unknown channel":   {"", acks, chunk(1, 2, "line\n"), "channel that is not open"},
		"a huge name":          {"", acks, builder{0xfe}.numbers(1, 1<<40), "INDEXED_EXTRACTIONS"},
		"too much metadata":    {"", acks, opened(withText(1, 0x3f, 2, "line\n", keyField("_meta", "k::"+strings.Repeat("v", 9000)))), "shorten _meta"},
		"too many channels":    {"", acks, tooMany, "limit of 300"},
		"channels too large":   {"max_channel_memory: 100KB", acks, tooWide, "max_channel_memory"},
		"a damaged stream":     {"", acks, []byte("\xf9\x78\x9c\xff\xff"), "compressed = false"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, c.settings)
			var f *forwarder
			if c.options == nil {
				f = r.connectBare()
			} else {
				f = r.connect(*c.options)
			}
			_ = f.write(c.sends) // it may be closed already
			r.expectRefusal(f, c.says)
			require.Empty(t, r.kept())
		})
	}
}

func TestClosedChannelsGiveTheirMemoryBack(t *testing.T) {
	t.Parallel()
	r := start(t, "max_channel_memory: 100KB")
	wide := strings.Repeat("c", 60000)
	for range 3 {
		f := r.connect(options{acks: true})
		r.send(f, openChannel(1, "app", wide), openChannel(1, "app", wide), builder{0xfd, 1}, openChannel(2, "app", wide), done(2, 2))
		r.expectAcks(f, 2)
		require.NoError(t, f.Close())
		testkit.Eventually(t, "the connection has ended", func() bool { return r.Intake.Connections.Load() == 0 })
	}
}

func TestBadSettings(t *testing.T) {
	for document, says := range map[string]string{
		`listen: "0.0.0.0:9997"`:                                                       "auth: none",
		`breakers: [{sourcetype: a, starts_with: "a)(b"}]`:                             "regexp",
		`breakers: [{sourcetype: a}]`:                                                  "starts_with",
		`breakers: [{sourcetype: a, starts_with: x}, {sourcetype: a, starts_with: y}]`: "has a breaker already",
	} {
		require.ErrorContains(t, config.Load([]byte(document), new(Settings)), says)
	}
}

// FuzzConnection has the input follow a handshake, where it can be frames or records, compressed or not.
func FuzzConnection(f *testing.F) {
	f.Add(slices.Concat[[]byte]([]byte(openChannel(1, "java", "col")), chunk(1, 2, "INFO a\r\n b\nINF"), heartbeat(1), chunk(1, 3, "O\n"), done(1, 4), builder{0xfd, 1},
		builder{0xf8, 1, 2, 0, 0, 0, 0, 0}), true, false)
	f.Add(slices.Concat[[]byte]([]byte(openChannel(1, "csv", "col")), withText(1, 0x27f, 2, `a""\n`, builder{0x11, 0, 0, 3}, builder{0x1b}.text("k").numbers(3, 2), builder{0x42, 0, 7})), true, true)
	f.Add(append(v3Frame("_raw", "a\nb", "_meta", `k::"v" _subsecond::.1`, "_time", "1.5"), compressedFrame("_raw", "c", "_done", "_done")...), false, false)
	r := sourcetest.StartTCP[Settings](f, "max_event_size: 1KB\n"+traces, "")
	f.Fuzz(func(t *testing.T, input []byte, acks, compressed bool) {
		before, after := options{acks: acks, compressed: compressed}.opening()
		if compressed {
			input = slices.Concat(deflate(input)...)
		}
		_, events := r.Play(t, before, after, input)
		_, again := r.Play(t, before, after, input[:len(input)/2], input[len(input)/2:])
		require.Equal(t, marked(events), marked(again))
		require.Zero(t, r.Gateway.InFlight())
		require.Zero(t, r.Gateway.ConnectionMemory())
	})
}

var deflaters = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

// deflate returns a piece of one zlib stream for each message.
func deflate(messages ...[]byte) (pieces [][]byte) {
	var b bytes.Buffer
	w := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(w)
	w.Reset(&b)
	for _, message := range messages {
		_, _ = w.Write(message)
		_ = w.Flush()
		pieces = append(pieces, bytes.Clone(b.Next(b.Len())))
	}
	return pieces
}

// fullWindow is more log text than deflate refers back to.
func fullWindow() string {
	var text strings.Builder
	for i := 0; text.Len() < 40_000; i++ {
		fmt.Fprintf(&text, "2026-05-05 16:53:%02d INFO [worker-%d] GET /api/orders/%d answered 200 in %d ms\n", i%60, i%8, i*7919, i%300)
	}
	return text.String()
}

// crowd opens compressed connections that have each sent a full window.
func crowd(r *rig, size int) {
	o := options{acks: true, compressed: true}
	stream := deflate(append(openChannel(1, "app"), withText(1, 0x27f, 2, fullWindow())...))[0]
	for range size {
		f := r.connect(o)
		f.deflate = nil
		r.send(f, stream)
		r.expectAcks(f, 2)
	}
	r.Take(size)
}

func TestQuietForwardersShareTheirDecoders(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	crowd(r, ownDecoders)
	resting := r.Gateway.ConnectionMemory()
	require.Greater(t, resting, int64(ownDecoders*decoderMemory), "a decoder is counted without TLS too")
	const more = 20
	crowd(r, more)
	testkit.Eventually(t, "each further one keeps under 32 KiB", func() bool { return r.Gateway.ConnectionMemory()-resting < more*32<<10 })
	testkit.Eventually(t, "none holds any of the budget", func() bool { return r.Gateway.InFlight() == 0 })
	f := r.connect(options{acks: true, compressed: true})
	r.send(f, openChannel(1, "app"), done(1, 2))
	r.expectAcks(f, 2)
	r.send(f) // a flush with no text
	r.send(f, done(1, 3))
	r.expectAcks(f, 3)

	// Each message refers back to those before it, and some are cut or fill the window.
	random := rand.New(rand.NewPCG(9997, 0))
	messages, want := [][]byte{openChannel(1, "app")}, []string(nil)
	for i := range 200 {
		line := fmt.Sprintf("%d %s", i/4, strings.Repeat(fmt.Sprint(i%7*104729, " "), random.IntN([]int{9, 9, 9000}[i%3])))
		record := chunk(1, uint64(2+i), line+"\n")
		cut := random.IntN(2) * random.IntN(len(record))
		messages, want = append(messages, record[:cut], record[cut:]), append(want, line)
	}
	before, after := options{acks: true, compressed: true}.opening()
	pieces := [][]byte{before, after}
	for _, piece := range deflate(messages...) {
		cut := random.IntN(2) * random.IntN(len(piece))
		pieces = append(pieces, piece[:cut], piece[cut:])
	}
	r.Listener.(*tcpin.Server).Play(pieces...)
	require.Equal(t, want, r.kept())
}

func TestAnUnfinishedEventDoesNotShutOthersOut(t *testing.T) {
	t.Parallel()
	// The others fill the budget as far as patient holds may, or beyond.
	for others, want := range map[int][]string{88 << 20: {"other"}, 96 << 20: {"INFO a", "other"}} {
		r := start(t, traces)
		stuck := r.Intake.NewHold()
		require.NoError(t, stuck.TakeNow(others))
		first := r.connect(options{acks: true})
		r.send(first, openChannel(1, "java"), chunk(1, 2, "INFO a\n"), openChannel(2, "app"), done(2, 3))
		r.expectAcks(first, 3)
		second := r.connect(options{acks: true})
		r.send(second, openChannel(1, "app"), chunk(1, 2, "other\n"))
		r.expectAcks(second, 2)
		require.Equal(t, want, r.kept())
		stuck.Release()
	}
}
