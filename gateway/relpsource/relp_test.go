package relpsource

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/gateway/sourcetest"
	"spillway/internal/event"
	"spillway/internal/testkit"
)

func start(t testing.TB, settings string) *sourcetest.TCP {
	return sourcetest.StartTCP[Settings](t, settings, "")
}

func frame(txnr int, command, data string) string {
	return fmt.Sprintf("%d %s %d %s\n", txnr, command, len(data), data)
}

func ok(txnr int) string { return frame(txnr, "rsp", "200 OK") }

const farewell = "0 serverclose 0\n"

var (
	opening = frame(1, "open", "relp_version=0\nrelp_software=librelp,1.11.0\ncommands=syslog")
	opened  = frame(1, "rsp", "200 OK\nrelp_version=0\nrelp_software=spillway\ncommands=syslog")
)

func TestASessionIsAnsweredInOrderHoweverItIsCut(t *testing.T) {
	r := start(t, "timezones: {127.0.0.0/8: Europe/Oslo}")
	session := []byte(opening + frame(999_999_999, "syslog", "<13>one\n\ttwo\n") + "1 syslog 0\n" + "2 syslog 0 \n" +
		"3 syslog 5 <13>x\r\n" + "4 starttls 0\n" + "5 close 0\n" + frame(6, "syslog", "too late"))
	for _, pieces := range [][][]byte{{session}, bytes.Split(session, nil)} {
		replies, events := r.Exchange(t, pieces...)
		require.Equal(t, opened+ok(999_999_999)+ok(1)+ok(2)+ok(3)+frame(4, "rsp", "500 the command is not supported")+ok(5)+farewell, string(replies))
		require.Equal(t, []string{"<13>one\n\ttwo", "<13>x"}, testkit.Data(events))
		require.Equal(t, event.Syslog, events[0].Kind)
		require.Equal(t, "Europe/Oslo", events[0].Zone)
	}
}

func TestTheLowerVersionIsAgreed(t *testing.T) {
	start(t, "").Dial().Send(frame(1, "open", "\nrelp_version=2\r\ncommands=syslog")).Expect(strings.Replace(opened, "version=0", "version=1", 1))
}

func TestALongMessageIsCutAndAcknowledged(t *testing.T) {
	r := start(t, "max_event_size: 1000B")
	long := strings.Repeat("x", 1_000_000)
	r.Dial().Send(opening, frame(2, "syslog", long), frame(3, "syslog", long[:1000]+"\r\n")).Expect(opened + ok(2) + ok(3))
	events := r.Expect(long[:1000], long[:1000])
	require.Equal(t, []event.Flags{event.Truncated, 0}, []event.Flags{events[0].Flags, events[1].Flags})
}

func TestABrokenFrameCostsOnlyItsConnection(t *testing.T) {
	for stream, cause := range map[string]string{
		"<13>plain\n":                         "plain syslog needs a source of type syslog",
		"1234567890 syslog 1 x\n":             "not a RELP frame",
		"3 " + strings.Repeat("a", 33) + " 0": "not a RELP frame",
		"3 syslog 1234567890 x":               "not a RELP frame",
		"3 syslog 2 abc\n":                    "does not end where its DATALEN says",
		"3 syslog 999999999 abc":              "the connection ended inside a message",
		"3 open 999999999 abc":                "has over 4 KiB of data",
	} {
		r := start(t, "")
		replies, events := r.Exchange(t, []byte(opening+frame(2, "syslog", "before")+stream))
		require.Equal(t, opened+ok(2)+farewell, string(replies))
		require.Equal(t, []string{"before"}, testkit.Data(events))
		r.ExpectLog(cause)
	}
	r := start(t, "")
	require.Empty(t, r.Dial().Send(frame(1, "syslog", "early")).Rest())
	r.ExpectLog("a command before open")
}

func FuzzStream(f *testing.F) {
	r := start(f, "max_event_size: 1000B")
	f.Add([]byte("1 open 0\n"+frame(2, "syslog", "<13>one")+frame(3, "syslog", strings.Repeat("é", 600))+"4 close 0\n"), uint16(12))
	f.Add([]byte(opening+"2 other 1 x\r\n"), uint16(3))
	f.Fuzz(func(t *testing.T, stream []byte, cut uint16) {
		replies, events := r.FuzzStream(t, stream, cut, 1000)
		whole := len(events)
		if whole > 0 && events[whole-1].Flags == event.Truncated {
			whole-- // its frame may never have ended
		}
		require.GreaterOrEqual(t, bytes.Count(replies, []byte(accepted)), whole)
	})
}

func FuzzHeader(f *testing.F) {
	grammar := regexp.MustCompile(`^([0-9]{1,9}) [a-zA-Z]{1,32} ([0-9]{1,9})`)
	f.Add([]byte("12 syslog 3 abc\n"))
	f.Fuzz(func(t *testing.T, b []byte) {
		if h, err := parseHeader(b); err == nil {
			match := grammar.FindSubmatch(b[:h.length])
			require.Len(t, match[1], h.txnrLength)
			require.Equal(t, fmt.Sprintf("%0*d", len(match[2]), h.size), string(match[2]))
			_, err = parseHeader(b[:len(match[0])])
			require.ErrorIs(t, err, io.ErrShortBuffer)
		}
	})
}

// client keeps at most window messages unacknowledged, as librelp does.
type client struct {
	net.Conn
	replies *bufio.Reader
	window  int
	encode  func([][]byte) []byte
}

func encode(events [][]byte) (frames []byte) {
	for i, e := range events {
		frames = append(frames, frame(i+2, "syslog", string(e))...)
	}
	return frames
}

func protocol(window int, encode func([][]byte) []byte) sourcetest.Protocol {
	return sourcetest.Protocol{Source: "type: relp", Dial: func(_ context.Context, addr string) (sourcetest.Client, error) {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return nil, err
		}
		c := &client{conn, bufio.NewReader(conn), window, encode}
		if _, err = conn.Write([]byte(opening)); err == nil {
			_, err = c.replies.Discard(len(opened))
		}
		if err != nil {
			conn.Close()
		}
		return c, err
	}}
}

func (c *client) Send(_ context.Context, events [][]byte) error {
	for part := range slices.Chunk(events, c.window) {
		if _, err := c.Write(c.encode(part)); err != nil {
			return err
		}
		for range part {
			if reply, err := c.replies.ReadSlice('\n'); err != nil || !bytes.HasSuffix(reply, []byte(accepted)) {
				return errors.Join(err, fmt.Errorf("the reply is %q", reply))
			}
		}
	}
	return nil
}

func TestWhatIsAcknowledgedArrives(t *testing.T) {
	t.Parallel()
	sourcetest.Contract(t, protocol(128, encode))
}

func BenchmarkSpeed(b *testing.B) { sourcetest.Speed(b, protocol(128, sourcetest.Once(encode))) }
