package syslogsource

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/testkit"
	"spillway/loadtest"
	"spillway/spool/disk/memdisk"
)

type rig struct {
	*testkit.Source
	t *testing.T
}

func start(t *testing.T, settings, laneSettings string) rig {
	addr, err := loadtest.FreeAddr()
	require.NoError(t, err)
	source := testkit.Settings[Settings](t, "listen: "+addr+"\n"+settings)
	return rig{testkit.StartSource(t, source, laneSettings, 16<<20), t}
}

func (r rig) dial(network string) net.Conn {
	conn, err := net.Dial(network, r.Addr())
	require.NoError(r.t, err)
	require.NoError(r.t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func (r rig) send(conn net.Conn, text string) {
	_, err := io.WriteString(conn, text)
	require.NoError(r.t, err)
}

func (r rig) expect(want ...string) {
	r.t.Helper()
	require.Equal(r.t, want, testkit.Data(r.Take(len(want))))
}

func (r rig) expectEOF(conn net.Conn) {
	r.t.Helper()
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(r.t, err, io.EOF)
}

// lines are messages that compress little.
func lines(count int) (messages []string, stream string) {
	for n := range count {
		messages = append(messages, fmt.Sprint("<13>", n, " ", rand.Text(), rand.Text(), rand.Text()))
	}
	return messages, strings.Join(messages, "\n") + "\n"
}

func TestTCPAndUDPShareAPortAndStampTheSendersZone(t *testing.T) {
	r := start(t, "timezone: Asia/Tokyo\ntimezones: {127.0.0.0/8: Europe/Oslo}", "")
	for network, want := range map[string]string{"tcp": "<13>one", "udp": "<13>one\n\ttwo"} {
		r.send(r.dial(network), want+"\r\n\x00")
		e := r.Take(1)[0]
		require.Equal(t, event.Syslog, e.Kind)
		require.Equal(t, []string{want, "in", "127.0.0.1", "Europe/Oslo"}, []string{string(e.Data), e.Source, e.Peer.String(), e.Zone})
	}
}

func TestTheNarrowestNetworkGivesTheZone(t *testing.T) {
	s := testkit.Settings[Settings](t, `{timezone: Asia/Tokyo, timezones: {192.0.2.0/24: Europe/Oslo, 192.0.2.8/30: utc, "2001:db8::/32": America/Lima}}`)
	for peer, want := range map[string]string{
		"192.0.2.1": "Europe/Oslo", "::ffff:192.0.2.1": "Europe/Oslo", "192.0.2.9": "", "2001:db8::1": "America/Lima", "198.51.100.1": "Asia/Tokyo",
	} {
		require.Equal(t, want, s.ZoneOf(netip.MustParseAddr(peer)), peer)
	}
	require.EqualError(t, config.Load([]byte("timezone: Mars/Olympus\ntimezones: {lab: UTC}"), new(Settings)),
		"line 1: timezone: must be an IANA time zone, such as UTC or Europe/Berlin\n"+
			"line 2: timezones.lab: must be a CIDR, such as 192.0.2.0/24 or 192.0.2.7/32")
}

func TestAnUnterminatedLastLineIsKeptAtClose(t *testing.T) {
	r := start(t, "", "")
	conn := r.dial("tcp")
	r.send(conn, "<13>one\n<13>two")
	conn.Close()
	events := r.Take(2)
	require.Equal(t, []string{"<13>one", "<13>two"}, testkit.Data(events))
	require.Zero(t, events[1].Flags)
}

func TestLongLinesFromManySendersPassASmallBudget(t *testing.T) {
	r := start(t, "", "")
	const senders = 8
	long := strings.Repeat("x", 4<<20)
	var sending sync.WaitGroup
	for range senders {
		conn := r.dial("tcp")
		sending.Go(func() { r.send(conn, long+"\n"+long+long+"\nnext\n") })
	}
	kinds := map[string]int{}
	for _, e := range r.Take(3 * senders) {
		kinds[fmt.Sprint(len(e.Data), e.Flags == event.Truncated)]++
	}
	sending.Wait()
	require.Equal(t, map[string]int{"4194304 false": senders, "4194304 true": senders, "4 false": senders}, kinds)
	require.EqualValues(t, senders, r.Intake.Truncated.Load())
}

func TestAFullLaneMakesATCPSenderWaitAndLosesNothing(t *testing.T) {
	r := start(t, "", "queue: {max_size: 1MB}")
	want, stream := lines(60_000)
	var sending sync.WaitGroup
	conn := r.dial("tcp")
	sending.Go(func() { r.send(conn, stream+strings.Repeat(rand.Text(), 40_000)+"\n") })
	testkit.Eventually(t, "the lane is full", func() bool { return r.Lane.Stats().DiskBytes > 700_000 })
	got := r.Take(len(want) + 1)
	sending.Wait()
	require.Equal(t, want, testkit.Data(got[:len(want)]))
	require.Len(t, got[len(want)].Data, 500_000, "a line is cut to what the lane can hold")
	require.Zero(t, r.Lane.Stats().Dropped)
}

func TestTLSAdmitsOnlyTrustedClientsAndOpensNoUDP(t *testing.T) {
	trusted := testkit.NewCertificate(t)
	r := start(t, trusted.ServerYAML(), "")
	udp, err := net.ListenPacket("udp", r.Addr())
	require.NoError(t, err)
	udp.Close()

	stranger, err := tls.Dial("tcp", r.Addr(), trusted.Client())
	require.NoError(t, err)
	defer stranger.Close()
	_, _ = io.WriteString(stranger, "<13>stranger\n")
	r.send(r.dial("tcp"), "<13>in the clear\n")
	testkit.Eventually(t, "both are refused", func() bool { return r.Intake.Refusals[gateway.Unauthorized].Load() == 2 })

	conn, err := tls.Dial("tcp", r.Addr(), trusted.Client(trusted.Pair))
	require.NoError(t, err)
	defer conn.Close()
	want, stream := lines(20_000)
	r.send(conn, stream)
	r.expect(want...)
}

func TestAnIdleSenderIsAskedToGoButStillHeardUntilItsSlotIsNeeded(t *testing.T) {
	r := start(t, "idle_timeout: 100ms\nmax_connections: 1", "")
	conn := r.dial("tcp")
	r.send(conn, "<13>no terminator")
	r.expectEOF(conn)
	r.expect("<13>no terminator")
	r.send(conn, "<13>it never looked\n")
	r.expect("<13>it never looked")

	r.send(r.dial("tcp"), "<13>newcomer\n")
	r.expect("<13>newcomer")
}

func TestAPauseInsideACountedMessageChangesNothing(t *testing.T) {
	r := start(t, "idle_timeout: 100ms", "")
	conn := r.dial("tcp")
	r.send(conn, "9 <13>he")
	r.expectEOF(conn)
	r.send(conn, "llo5 <13>x")
	r.expect("<13>hello", "<13>x")
}

func TestHalfALineAtAStopIsMarked(t *testing.T) {
	r := start(t, "", "")
	r.send(r.dial("tcp"), "<13>hal")
	r.Shutdown(t.Context())
	require.Equal(t, event.Truncated, r.Take(1)[0].Flags)
}

func TestUDPDoesNotWaitForMemoryThatOtherSendersHold(t *testing.T) {
	r := start(t, "", "")
	hog := r.Intake.NewPatientHold()
	defer hog.Release()
	require.NoError(t, hog.Take(1<<30))
	r.send(r.dial("udp"), "<13>through")
	r.expect("<13>through")
}

func TestWhatAStopCannotWriteIsCounted(t *testing.T) {
	r := start(t, "", "")
	r.Disk.SetCapacity(0)
	r.send(r.dial("tcp"), "<13>one\n<13>two\n")
	r.Shutdown(t.Context())
	require.EqualValues(t, 2, r.Gateway.LostAtStop())
}

func TestPastMaxConnectionsASenderWaitsAndLosesNothing(t *testing.T) {
	r := start(t, "max_connections: 1", "")
	first, second := r.dial("tcp"), r.dial("tcp")
	r.send(second, "<13>second\n")
	testkit.Eventually(t, "it is made to wait", func() bool { return r.Intake.Refusals[gateway.Overloaded].Load() == 1 })
	r.send(first, "<13>first\n")
	r.expect("<13>first")
	first.Close()
	r.expect("<13>second")
}

func TestAStalledLongMessageIsKeptAndGivesItsMemoryBack(t *testing.T) {
	r := start(t, "read_timeout: 500ms", "")
	conn := r.dial("tcp")
	r.send(conn, strings.Repeat("x", 5000))
	e := r.Take(1)[0]
	require.Len(t, e.Data, 5000)
	require.Equal(t, event.Truncated, e.Flags)
	r.expectEOF(conn)
}

func TestAStopKeepsAllThatWasWrittenEvenPastAFullLane(t *testing.T) {
	r := start(t, "max_connections: 1", "queue: {max_size: 1MB}")
	want, stream := lines(15_000)
	conn := r.dial("tcp")
	var sending sync.WaitGroup
	sending.Go(func() { r.send(conn, stream); conn.Close() })
	testkit.Eventually(t, "the lane is full", func() bool { return r.Lane.Stats().DiskBytes > 700_000 })
	r.send(r.dial("tcp"), "<13>in the backlog\n")
	r.Shutdown(t.Context())
	sending.Wait()
	require.Equal(t, append(want, "<13>in the backlog"), testkit.Data(r.TakeAll()))
}

func TestEveryDatagramIsQueuedDroppedByTheLaneOrCountedByTheKernel(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux counts a socket's drops")
	}
	r := start(t, "receive_buffer: 256KB", "queue: {max_size: 1MB}")
	var slowDisk sync.RWMutex
	r.Disk.Intercept(func(memdisk.Call) error {
		slowDisk.RLock()
		defer slowDisk.RUnlock()
		return nil
	})
	conn, sent := r.dial("udp"), int64(0)
	sendUntil := func(what string, done func() bool) {
		testkit.Eventually(t, what, func() bool {
			messages, _ := lines(100)
			for _, message := range messages {
				r.send(conn, message)
			}
			sent += 100
			return done()
		})
	}
	slowDisk.Lock()
	sendUntil("the kernel drops", func() bool { return r.Intake.KernelDrops.Load() > 0 })
	slowDisk.Unlock()
	sendUntil("the lane drops", func() bool { return r.Lane.Stats().Dropped > 0 })
	r.Shutdown(t.Context())
	stats := r.Lane.Stats()
	require.Equal(t, sent, stats.Queued+stats.Dropped+r.Intake.KernelDrops.Load())
}

func TestAllowCoversUDPAndAProxysHeaderGivesTheZone(t *testing.T) {
	r := start(t, "proxy_protocol: [127.0.0.1]\nallow: [192.0.2.0/24]\ntimezones: {192.0.2.7: Europe/Oslo}", "")
	r.send(r.dial("udp"), "<13>stranger")
	testkit.Eventually(t, "the datagram is refused", func() bool { return r.Intake.Refusals[gateway.Unauthorized].Load() == 1 })
	r.send(r.dial("tcp"), "PROXY TCP4 192.0.2.7 192.0.2.1 5 514\r\n<13>one\n")
	e := r.Take(1)[0]
	require.Equal(t, []string{"<13>one", "192.0.2.7", "Europe/Oslo"}, []string{string(e.Data), e.Peer.String(), e.Zone})

	r = start(t, "allow: [127.0.0.1]", "")
	r.send(r.dial("udp"), "<13>allowed")
	r.expect("<13>allowed")
}

func TestAConnectionAgeIsRefused(t *testing.T) {
	require.ErrorContains(t, config.Load([]byte("max_connection_age: 1h"), new(Settings)), "max_connection_age: would lose messages")
}
