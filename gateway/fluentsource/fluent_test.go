package fluentsource

import (
	"bytes"
	"crypto/sha512"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"spillway/gateway"
	"spillway/gateway/sourcetest"
	"spillway/gateway/tcpin"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/testkit"
)

// start leaves records as they are, unless the settings name a time_key.
func start(t testing.TB, settings string) *sourcetest.TCP {
	if !strings.Contains(settings, "time_key") {
		settings += "\ntime_key: none"
	}
	return sourcetest.StartTCP[Settings](t, settings, "")
}

type (
	list    = []any
	members []any  // keys and values, in order
	encoded string // MessagePack already
)

func pack(values ...any) (b []byte) {
	for _, value := range values {
		switch v := value.(type) {
		case encoded:
			b = append(b, v...)
		case list:
			b = append(msgp.AppendArrayHeader(b, uint32(len(v))), pack(v...)...)
		case members:
			b = append(msgp.AppendMapHeader(b, uint32(len(v)/2)), pack(v...)...)
		default:
			b, _ = msgp.AppendIntf(b, v)
		}
	}
	return b
}

const seconds, when = 1778000000, "2026-05-05T16:53:20"

func eventTime(seconds, nanoseconds uint32) encoded {
	return encoded(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte("\xd7\x00"), seconds), nanoseconds))
}

func gzipped(b []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(b)
	_ = w.Close()
	return out.Bytes()
}

var (
	askForAck = members{"size", 2, "other", list{members{"chunk", "no"}}, "chunk", "id=="}
	ack       = string(pack(members{"ack", "id=="}))
)

func TestEveryModeGivesTheSameEventsHoweverItIsCut(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	at := eventTime(seconds, 250_000_000)
	one, two := list{at, members{"z", 1, "a", "é"}}, list{list{at, members{"otlp", members{}}}, members{}}
	marker := list{list{eventTime(math.MaxUint32, 0), members{}}, members{"resource", 1}}
	for mode, stream := range map[string][]byte{
		"message": pack(nil, list{"app", at, one[1]}, nil, list{"app", seconds + 0.25, two[1], askForAck}),
		"forward": pack(list{"app", list{marker, one, list{at, nil}, two}, askForAck}),
		"bin":     pack(list{"app", pack(one, two), askForAck}),
		"str":     pack(list{"app", "", nil}, list{[]byte("app"), string(pack(one, two)), askForAck}),
		"gzip":    pack(list{"app", append(gzipped(pack(one)), gzipped(pack(two))...), askForAck}),
		"zstd":    pack(list{"app", zstd.EncodeTo(zstd.EncodeTo(nil, pack(one)), pack(two)), askForAck}),
		"json":    []byte(`["app",1778000000.25,{"z":1,"a":"é"}]` + "\r\n" + `["\u0061pp", [[1778000000.25, {}]], {"x":"]\"","chunk":"id=="}]`),
	} {
		for _, pieces := range [][][]byte{{stream}, slices.Collect(slices.Chunk(stream, 1))} {
			replies, events := r.Exchange(t, pieces...)
			require.Equal(t, []string{`{"z":1,"a":"é"}`, `{}`}, testkit.Data(events), mode)
			require.Equal(t, map[bool]string{false: ack, true: `{"ack":"id=="}`}[mode == "json"], string(replies), mode)
			for _, e := range events {
				m := sourcetest.MetaOf(e)
				require.Equal(t, []string{"app", "app", when + ".25Z"}, []string{string(m.Tag), string(m.Source), m.Time.UTC().Format(time.RFC3339Nano)}, mode)
				require.True(t, e.Kind == event.Object && e.Flags == 0, mode)
			}
		}
	}
}

func TestEveryValueHasAFormInJSON(t *testing.T) {
	r := start(t, "max_event_size: 20000B")
	long := strings.Repeat("é\n", 3000)
	for _, c := range []struct {
		record any
		want   string
		kind   event.Kind
		flags  event.Flags
	}{
		{list{nil, true, false, -1, int64(math.MinInt64), uint64(math.MaxUint64)}, `[null,true,false,-1,-9223372036854775808,18446744073709551615]`, event.Value, 0},
		{list{2.0, float32(0.1), 1e21, -1e-7, math.NaN(), math.Inf(-1)}, `[2.0,0.1,1e+21,-1e-07,"NaN","-Inf"]`, event.Value, 0},
		{members{1, list{}, nil, members{}, 1.5, list{list{1}, members{"a", 1}}, "a", 1, "a", 2}, `{"1":[],"null":{},"1.5":[[1],{"a":1}],"a":1,"a":2}`, event.Object, 0},
		{list{eventTime(seconds, 1), "\xc7\x08" + eventTime(seconds, 2)[1:], "\xd6\xff" + eventTime(seconds, 0)[2:6], encoded("\xd5\x07hi")},
			`["` + when + `.000000001Z","` + when + `.000000002Z","` + when + `Z","hi"]`, event.Value, 0},
		{members{"log", []byte("\"a\"\x00\r\n")}, `{"log":"\"a\"\u0000\r\n"}`, event.Object, 0},
		{members{"log", "caf\xe9\t\xff"}, "{\"log\":\"caf\xe9\\t\xff\"}", event.Object, event.Rough},
		{members{"log", long}, `{"log":"` + strings.ReplaceAll(long, "\n", `\n`) + `"}`, event.Object, 0},
		{members{list{1}, 2}, `{"":2}`, event.Object, event.Truncated},
		{encoded(strings.Repeat("\x91", 100_000) + "\x01"), strings.Repeat("[", 512) + `""` + strings.Repeat("]", 512), event.Value, event.Truncated},
		{members{"log", strings.Repeat("é", 1_000_000), "b", 1}, `{"log":"` + strings.Repeat("é", 9996), event.Text, event.Truncated},
		{encoded("\xdd\x00\x02\x00\x00" + strings.Repeat("\xc0", 1<<17)), ("[" + strings.Repeat("null,", 4000))[:20000], event.Text, event.Truncated},
	} {
		replies, events := r.Exchange(t, pack(list{"app", seconds, c.record, askForAck}))
		require.Equal(t, ack, string(replies))
		require.Equal(t, []string{c.want}, testkit.Data(events))
		require.True(t, events[0].Kind == c.kind && events[0].Flags == c.flags, "%.50s", c.want)
	}
}

func randomValue(random *rand.Rand, depth int) any {
	switch choice := random.IntN(10); {
	case depth == 0 || depth < 4 && choice == 0:
		record := map[string]any{}
		for range random.IntN(20) {
			record[fmt.Sprint("key", random.Int())[:4+random.IntN(8)]] = randomValue(random, depth+1)
		}
		return record
	case depth < 4 && choice == 1:
		return list{randomValue(random, depth+1), randomValue(random, depth+1)}
	case choice == 2:
		return random.NormFloat64()
	}
	return strings.Repeat([]string{"a", "\"", "\x01", "語 "}[random.IntN(4)], random.IntN(1<<random.IntN(11)))
}

func TestRandomRecordsSurvive(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(5, 24224))
	var entries list
	for range 100 {
		entries = append(entries, list{seconds, randomValue(random, 0)})
	}
	_, events := start(t, "").Exchange(t, slices.Collect(slices.Chunk(pack(list{"app", entries}), 7001))...)
	require.Len(t, events, len(entries))
	for i, e := range events {
		var got any
		require.NoError(t, json.Unmarshal(e.Data, &got))
		require.Equal(t, entries[i].(list)[1], got)
	}
}

func TestTheTagAndTheTimeCanBePutInTheRecord(t *testing.T) {
	r := start(t, "tag_key: tag\ntime_key: '@timestamp'")
	r.Dial().Send(string(pack(list{"a\"b", list{list{seconds, members{}}, list{seconds, members{"tag", 1}}, list{seconds, members{"@timestamp", 1, "in", members{"tag", 1}}}}})))
	r.Expect(`{"@timestamp":"`+when+`Z","tag":"a\"b"}`, `{"tag":1,"@timestamp":"`+when+`Z"}`, `{"@timestamp":1,"in":{"tag":1},"tag":"a\"b"}`)
}

func TestByDefaultARecordInMessagePackKeepsItsTime(t *testing.T) {
	r := sourcetest.StartTCP[Settings](t, "max_event_size: 1000B", "")
	full := strings.Repeat("x", 990)
	_, events := r.Play(t, pack(list{"app", list{
		list{eventTime(seconds, 250_000_000), members{"log", "a"}}, list{seconds, members{"@timestamp", "mine"}}, list{seconds, members{"log", full}},
	}}))
	require.Equal(t, []string{`{"log":"a","@timestamp":"` + when + `.25Z"}`, `{"@timestamp":"mine"}`, `{"log":"` + full + `"}`}, testkit.Data(events))
	require.Equal(t, event.Object, events[2].Kind, "the time must not cost a record its form")

	_, events = r.Play(t, []byte(`["app",1778000000,{"log": "a"}]`))
	require.Equal(t, []string{`{"log": "a"}`}, testkit.Data(events))
}

func TestAnOddEntryIsKeptAndCostsItsNeighboursNothing(t *testing.T) {
	r := start(t, "")
	entries := list{list{seconds, members{"n", 1}}, list{1, 2, 3}, nil, members{"bare", true}, list{seconds, members{"n", 2}}}
	for _, stream := range [][]byte{
		pack(list{"app", entries, askForAck}), pack(list{"app", gzipped(pack(entries...)), askForAck}),
		[]byte(`["app",[[1,{"n":1}],[1,2,3],null,{"bare":true},[1,{"n":2}]],{"chunk":"id=="}]`),
	} {
		replies, events := r.Play(t, stream)
		require.Contains(t, string(replies), "id==")
		require.Equal(t, []string{`{"n":1}`, `[1,2,3]`, `{"bare":true}`, `{"n":2}`}, testkit.Data(events))
	}
	r.ExpectLog("is kept as it is")
}

func TestTheStartOfAChunkThatIsRefusedIsKeptOnce(t *testing.T) {
	entry := func(n int) list { return list{seconds, members{"n", n}} }
	good := pack(entry(1), entry(2))
	for cause, entries := range map[string]any{
		"not MessagePack":    slices.Concat(good, []byte("\xc1")),
		"not [time, record]": list{entry(1), entry(2), 7},
		"cannot be inflated": append(gzipped(good), gzipped(pack(entry(3)))[:12]...),
		"max_inflated_size":  append(gzipped(good), gzipped(pack(list{1, make([]byte, 2_000_000)}))...),
	} {
		r := start(t, "max_inflated_size: 1MB")
		want := []string{`{"n":1}`, `{"n":2}`}
		for range 3 {
			replies, events := r.Play(t, pack(list{"app", entries, askForAck}))
			require.Empty(t, replies, cause)
			require.Equal(t, want, testkit.Data(events), cause)
			want = nil
		}
		r.ExpectLog(cause)
	}

	r := start(t, "")
	r.Play(t, pack(list{"app", list{entry(1), entry(2), 7}, askForAck}))
	alike := pack(list{"app", list{entry(1), entry(3), entry(4)}, askForAck})
	replies, _ := r.Play(t, alike)
	require.Empty(t, replies, "some of it was passed over")
	replies, events := r.Play(t, alike)
	require.Equal(t, ack, string(replies))
	require.Equal(t, []string{`{"n":1}`, `{"n":3}`, `{"n":4}`}, testkit.Data(events))
}

func TestWhatIsNoTimeIsLeftOut(t *testing.T) {
	r := start(t, "")
	for _, at := range (list{0, -5, nil, math.NaN(), uint64(math.MaxUint64), members{"a", 1}, list{}, list{"text", 1}}) {
		_, events := r.Exchange(t, pack(list{"app", list{list{at, members{}}}}))
		require.Zero(t, sourcetest.MetaOf(events[0]).Time, at)
	}
}

func TestABrokenMessageCostsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	entry := pack(list{seconds, members{"a", "b"}})
	for stream, cause := range map[string]string{
		"POST / HTTP/1.1\r\n":                                                                 "not a Forward message",
		string(pack(list{1, 2, 3})):                                                           "not a Forward message",
		string(pack(list{"app", seconds})):                                                    "not a Forward message",
		string(pack(list{"app", list{1}})):                                                    "not [time, record]",
		string(pack(list{"app", seconds, encoded("\xc1")})):                                   "not MessagePack",
		string(pack(list{"app", entry[:len(entry)-1], askForAck})):                            "a packed message ends inside an event",
		string(pack(list{"app", gzipped(entry[:8]), askForAck})):                              "a compressed message ends inside an event",
		string(pack(list{"app", []byte("\x1f\x8bjunk and more junk")})):                       "cannot be inflated",
		string(pack(list{"app", list{}, members{"chunk", 1}})):                                "its chunk id is not a string",
		string(pack(list{"PING", "host", "salt", "sum", "", ""})):                             "this source has no shared_key",
		"\x92\xa1t\xdd\xff\xff\xff\xff\x92\x01\xdf\xff\xff\xff\xff\xdb\xff\xff\xff\xff":       "the connection ended inside a message",
		string(pack(list{"app", gzipped(pack(list{1, make([]byte, 2_000_000)})), askForAck})): "larger than max_inflated_size",
	} {
		r := start(t, "max_inflated_size: 1MB")
		replies, events := r.Exchange(t, append(pack(list{"app", entry, askForAck}), stream...))
		require.Equal(t, ack, string(replies), cause)
		require.Equal(t, []string{`{"a":"b"}`}, testkit.Data(events), cause)
		r.ExpectLog(cause)
	}
	r := start(t, "max_event_size: 1KB")
	r.Exchange(t, []byte(`["app",1,"`+strings.Repeat("x", 1000)+`"]`))
	r.ExpectLog("a message in JSON is larger than max_event_size")
}

func TestAChunkLargerThanTheQueueAndTheBudgetPasses(t *testing.T) {
	t.Parallel()
	r := sourcetest.StartTCP[Settings](t, "", "queue: {max_size: 1MB, compression: none}")
	const count = 170
	entries := bytes.Repeat(pack(list{seconds, members{"log", strings.Repeat("x", 100_000)}}), count)
	wire := r.Dial().Send(string(pack(list{"app", gzipped(entries), askForAck})))
	require.Len(t, r.Take(count), count)
	wire.Expect(ack)
}

func TestOnlyASenderThatResendsIsClosedAtItsAge(t *testing.T) {
	t.Parallel()
	r := start(t, "max_connection_age: 1s\nread_timeout: 100ms")
	message := string(pack(list{"app", seconds, members{"a", "b"}}))
	careless := r.Dial().Send(message, message[:len(message)-1])
	r.Expect(`{"a":"b"}`)
	for range 2 { // by then the first is past its age
		require.Equal(t, ack, r.Dial().Send(string(pack(list{"app", list{}, askForAck}))).Rest())
	}
	careless.Send("b", message)
	r.Expect(`{"a":"b"}`, `{"a":"b"}`)
}

// shake answers the HELO, and returns the PONG that a server with the key would send.
func shake(t *testing.T, wire sourcetest.Wire, before, key string) string {
	var helo msgp.Raw
	require.NoError(t, helo.DecodeMsg(msgp.NewReader(wire)))
	decoded, _, err := msgp.ReadIntfBytes(helo)
	require.NoError(t, err)
	nonce := decoded.(list)[1].(map[string]any)["nonce"].([]byte)
	digest := func(host string) string {
		return fmt.Sprintf("%x", sha512.Sum512([]byte("salt"+host+string(nonce)+key)))
	}
	wire.Send(before, string(pack(list{"PING", "agent", []byte("salt"), digest("agent"), "", ""}, list{"app", seconds, members{"key", key}, askForAck})))
	return string(pack(list{"PONG", true, "", "spillway", digest("spillway")}))
}

func TestTheSharedKeyIsProvedBothWaysEvenBehindAProxyThatWaitsForTheSender(t *testing.T) {
	const header = "PROXY TCP4 192.0.2.7 192.0.2.1 5 24224\r\n"
	r := start(t, "shared_key: sesame\nproxy_protocol: [127.0.0.1]")
	wire := r.Dial()
	shake(t, wire, header, "guess")
	require.Equal(t, string(pack(list{"PONG", false, "shared_key mismatch", "", ""})), wire.Rest())
	r.ExpectLog(`sender=192.0.2.7 cause="its shared_key is wrong"`)

	wire = r.Dial()
	wire.Expect(shake(t, wire, header, "sesame") + ack)
	require.Equal(t, "192.0.2.7", r.Expect(`{"key":"sesame"}`)[0].Peer.String())
}

func TestWithoutAPingNothingIsTaken(t *testing.T) {
	for _, stream := range [][]byte{pack(list{"app", seconds, members{}}), pack(list{"PING", make([]byte, 1_000_000), "", "", "", ""})} {
		r := start(t, "shared_key: sesame")
		_, events := r.Exchange(t, stream)
		require.Empty(t, events)
		r.ExpectLog("give the sender the shared_key")
	}
	r := start(t, "shared_key: sesame\nread_timeout: 100ms")
	_, err := io.ReadAll(r.Dial())
	require.NoError(t, err)
	r.ExpectLog("read_timeout")
}

func TestOffLoopbackItNeedsAKeyOrConsent(t *testing.T) {
	for document, fault := range map[string]string{
		`{listen: "0.0.0.0:24224"}`:     "listen: is open to other machines",
		`{shared_key: k, auth: none}`:   "auth: cannot be none",
		`{tag_key: a, time_key: a}`:     "time_key: is the same as tag_key",
		`{tag_key: 'a"'}`:               "tag_key: must be up to 64 letters",
		`{allow: [], tls: {ca: x.pem}}`: "allow: is empty",
	} {
		require.ErrorContains(t, config.Load([]byte(document), new(Settings)), fault)
	}
	require.NoError(t, config.Load([]byte(`{listen: "0.0.0.0:24224", auth: none}`), new(Settings)))
}

func FuzzStream(f *testing.F) {
	r := start(f, "max_event_size: 1000B\nmax_inflated_size: 100KB\ntag_key: tag")
	entry := list{list{eventTime(seconds, 1), members{}}, members{"a", "b\xff", "c", list{1.5, nil, -7}, 3, strings.Repeat("x", 300)}}
	for _, message := range []list{{"t", seconds, entry[1], askForAck}, {"t", list{entry}}, {"t", pack(entry)}, {"t", gzipped(pack(entry))}, {"t", zstd.EncodeTo(nil, pack(entry))}} {
		f.Add(pack(message), uint16(17))
	}
	f.Add([]byte(`["t",1,{"a":"]"},{"chunk":"c"}] ["t",[[1.5,{ }],[2,3]]]`), uint16(9))
	// After a message that wants no ack, a refused chunk is not remembered, so no run depends on another.
	unacked := map[bool]string{false: string(pack(list{"t", list{}})), true: `["t",[]]`}
	f.Fuzz(func(t *testing.T, stream []byte, cut uint16) {
		r.FuzzStream(t, append([]byte(unacked[bytes.HasPrefix(stream, []byte("["))]), stream...), cut, 1000)
	})
}

// FuzzRecord holds the transcoder to the library's idea of where a value ends.
func FuzzRecord(f *testing.F) {
	const maxEvent = 20_000
	f.Add(pack(members{"a", "b\xff", "c", list{1.5, nil, -7, true, eventTime(1, 2)}, 3, []byte("é"), "d", strings.Repeat("\x01", 300)}))
	f.Add(pack(strings.Repeat("\x01é", 3000)))
	f.Fuzz(func(t *testing.T, b []byte) {
		transcode := func(step int) (out []byte, used int64, err error) {
			s, r := &session{Conn: &tcpin.Conn{Hold: gateway.NewUnchargedHold(), MaxEvent: maxEvent}}, tcpin.ReaderOf(b, step)
			var first token
			if err = first.read(r); err == nil {
				err = s.transcode(r, first)
			}
			defer s.Hold.Free(s.Scratch)
			return bytes.Clone(s.Scratch[:min(len(s.Scratch), maxEvent+1)]), r.Offset(), err
		}
		out, used, err := transcode(len(b))
		rest, libraryErr := msgp.Skip(b)
		if require.Equal(t, libraryErr == nil, err == nil); err == nil {
			require.EqualValues(t, len(b)-len(rest), used)
			require.True(t, len(out) > maxEvent || json.Valid(out), "%q", out)
			slow, _, _ := transcode(1)
			require.Equal(t, out, slow)
		}
	})
}

func FuzzPing(f *testing.F) {
	f.Add(pack(list{"PING", "host", []byte("salt"), "digest", "", ""}))
	f.Fuzz(func(t *testing.T, b []byte) {
		if _, used, err := parsePing(b); err == nil {
			rest, err := msgp.Skip(b)
			require.NoError(t, err)
			require.Len(t, rest, len(b)-used)
			_, _, err = parsePing(b[:used-1])
			require.ErrorIs(t, err, msgp.ErrShortBytes)
		}
	})
}
