package tcpin_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/gateway/sourcetest"
	"spillway/gateway/tcpin"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/testkit"
	"spillway/spool/disk/memdisk"
)

// lines is a protocol in which each line is an event, and is answered with "+".
type lines struct {
	Address        config.Listen `yaml:"listen"`
	Unsure         bool          `yaml:"unsure"`
	tcpin.Settings `yaml:",inline"`
}

func (l *lines) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	protocol := tcpin.Protocol{Serve: serveLines, Sender: tcpin.Resends, Farewell: []byte("bye")}
	if l.Unsure {
		protocol.Sender = tcpin.MayResend
	}
	return tcpin.Listen(l.Address, &l.Settings, intake, protocol)
}

func serveLines(c *tcpin.Conn) error {
	for {
		err := c.Next()
		if err == nil && c.Buffered()[0] < ' ' {
			err = errors.New("no line")
		}
		for err == nil && bytes.IndexByte(c.Buffered(), '\n') < 0 {
			_, err = c.Peek(len(c.Buffered()) + 1)
		}
		if err != nil {
			return err
		}
		line, _, _ := bytes.Cut(c.Buffered(), []byte("\n"))
		c.Discard(len(line) + 1)
		if err := errors.Join(c.Add(event.Text, 0, line, nil), c.Reply([]byte("+"))); err != nil {
			return err
		}
	}
}

func start(t *testing.T, settings string) *sourcetest.TCP {
	return sourcetest.StartTCP[lines](t, settings, "queue: {max_size: 1MB, compression: none}")
}

func expectClosed(t *testing.T, r *sourcetest.TCP) {
	testkit.Eventually(t, "no connection is open", func() bool { return r.Intake.Connections.Load() == 0 })
}

// fill leaves no room for a line of 400 kB, and returns one.
func fill(r *sourcetest.TCP) string {
	line := strings.Repeat(rand.Text(), 400_000/26) + "\n"
	r.Dial().Send(line, line).Expect("++").Close()
	return line
}

func TestNoReplyFollowsAFailedSync(t *testing.T) {
	r := start(t, "")
	r.Disk.Intercept(func(memdisk.Call) error { return errors.New("the disk is broken") })
	require.Empty(t, r.Dial().Send("one\n").Rest())
	r.ExpectLog("reason=disk_error")
	r.Disk.Intercept(func(memdisk.Call) error { return nil })
}

func TestAFullLaneDelaysTheReplyUntilThereIsRoom(t *testing.T) {
	r := start(t, "")
	waiting := r.Dial().Send(fill(r))
	require.Len(t, r.Take(3), 3)
	waiting.Expect("+")
}

func TestASlowMessageDoesNotShutOthersOutOfAFullBudget(t *testing.T) {
	r := start(t, "read_timeout: 1h")
	const others = 16 << 20 * 11 / 12
	stuck := r.Intake.NewHold()
	require.NoError(t, stuck.TakeNow(others))
	defer stuck.Release()
	slow := r.Dial().Send("first\n", strings.Repeat("x", 10_000)).Expect("+")
	r.Dial().Send("quick\n").Expect("+")
	slow.Send("\n").Expect("+")
}

func TestABatchIsNotHeldForASenderThatHasGone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells of a close behind unread bytes")
	}
	t.Parallel()
	r := start(t, "")
	r.Dial().Send(fill(r)).Close()
	r.ExpectLog("reason=no_room")
	expectClosed(t, r)
	require.Len(t, r.TakeAll(), 2)
}

func TestAStopWithAFullLaneConfirmsNothingAndKeepsWhatMayNotComeAgain(t *testing.T) {
	for settings, kept := range map[string]int{"": 2, "unsure: true": 3} {
		r := start(t, settings)
		line := fill(r)
		expectClosed(t, r)
		wire := r.Dial().Send(line)
		require.NoError(t, wire.CloseWrite())
		r.Shutdown(t.Context())
		require.Empty(t, wire.Rest())
		require.Len(t, r.TakeAll(), kept)
	}
}

func TestAtAStopOrItsAgeABusySenderHearsOfExactlyWhatWasKept(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"", "max_connection_age: 1s"} {
		r := sourcetest.StartTCP[lines](t, settings, "")
		wire := r.Dial().Send("first\n").Expect("+")
		var running sync.WaitGroup
		running.Go(func() {
			for err := error(nil); err == nil; time.Sleep(time.Millisecond) {
				_, err = io.WriteString(wire, "half\nand ")
			}
		})
		wire.Expect("+")
		if settings == "" {
			running.Go(func() { r.Shutdown(context.Background()) })
		}
		replies := wire.Rest()
		wire.Close()
		running.Wait()
		require.Equal(t, strings.Repeat("+", len(r.TakeAll())-2)+"bye", replies)
	}
}

func TestAnIdleSenderThatResendsIsClosed(t *testing.T) {
	require.Equal(t, "+bye", start(t, "idle_timeout: 100ms").Dial().Send("one\n").Rest())
}

func TestTLSOnAPlainPortIsNamed(t *testing.T) {
	r := start(t, "")
	require.Error(t, tls.Client(r.Dial(), &tls.Config{ServerName: "localhost"}).Handshake())
	r.ExpectLog("it speaks TLS, but this source has no tls")
}

const (
	behindProxy = "proxy_protocol: [127.0.0.0/24]\nallow: [192.0.2.0/24]\n"
	header      = "PROXY TCP4 192.0.2.7 192.0.2.1 5 6\r\n"
	probe       = "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00"
)

func TestASlowHeaderHoldsUpNobody(t *testing.T) {
	r := start(t, behindProxy)
	slow := r.Dial().Send(header[:9])
	r.Dial().Send(header, strings.Replace(header, ".7", ".8", 1)).Expect("+")
	require.Equal(t, "192.0.2.7", r.Take(1)[0].Peer.String(), "a second header is only data")
	slow.Send(header[9:], "late\n").Expect("+")
}

// prefixed writes its prefix in one piece with what follows it.
type prefixed struct {
	net.Conn
	prefix string
}

func (p *prefixed) Write(b []byte) (int, error) {
	_, err := io.WriteString(p.Conn, p.prefix+string(b))
	p.prefix = ""
	return len(b), err
}

func TestTheHeaderComesBeforeTLS(t *testing.T) {
	certificate := testkit.NewCertificate(t)
	r := start(t, behindProxy+certificate.ServerYAML())
	options := certificate.Client(certificate.Pair)
	options.ServerName = "localhost"
	for _, conn := range []net.Conn{&prefixed{r.Dial(), header}, r.Dial().Send(header)} {
		_, err := io.WriteString(tls.Client(conn, options), "secured\n")
		require.NoError(t, err)
		require.Equal(t, "192.0.2.7", r.Expect("secured")[0].Peer.String())
	}
}

func TestStrangersAreClosedAndNamed(t *testing.T) {
	for _, c := range []struct{ settings, sent, logged string }{
		{"allow: [192.0.2.0/24]", "", `sender=127.0.0.1 cause="its address is not in allow"`},
		{behindProxy, "one\n", "it sent no PROXY header"},
		{behindProxy, strings.Replace(header, "192.0.2.7", "198.51.100.7", 1) + "one\n", `sender=198.51.100.7 cause="its address is not in allow`},
		{behindProxy, probe + "one\n", "its address is not in allow"},
		{behindProxy + "read_timeout: 100ms", header[:9], "read_timeout"},
		{"proxy_protocol: [192.0.2.1]", header + "one\n", "its address is not in proxy_protocol"},
	} {
		r := start(t, c.settings)
		wire := r.Dial()
		_, _ = io.WriteString(wire, c.sent) // it may be closed already
		require.Empty(t, wire.Rest())
		r.ExpectLog(c.logged)
		require.Empty(t, r.TakeAll())
	}
}

func TestHealthChecksAreNotRefusals(t *testing.T) {
	for _, settings := range []string{behindProxy, behindProxy + testkit.NewCertificate(t).ServerYAML()} {
		r := start(t, settings)
		for _, sent := range []string{"", probe} {
			wire := r.Dial().Send(sent)
			require.NoError(t, wire.CloseWrite())
			require.Empty(t, wire.Rest())
		}
		for i := range r.Intake.Refusals {
			require.Zero(t, r.Intake.Refusals[i].Load(), gateway.Reasons[i])
		}
	}
}
