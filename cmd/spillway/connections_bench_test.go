package main

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"
	"golang.org/x/sync/errgroup"

	"spillway/internal/testkit"
)

// BenchmarkTenThousandConnections reports the peak memory of a node with default
// settings whose senders each send a line a second. Run it with -benchtime 1x.
func BenchmarkTenThousandConnections(b *testing.B) {
	line := `{"message":"` + strings.Repeat("a log line ", 27) + `"}`
	entry := msgp.AppendMapStrStr(msgp.AppendInt(msgp.AppendString(msgp.AppendArrayHeader(nil, 4), "app"), 1778000000), map[string]string{"log": line})
	for _, source := range []struct{ name, opening, message string }{
		{"syslog", "", "<13>" + line + "\n"},
		{"relp", "1 open 0\n", fmt.Sprintf("2 syslog %d %s\n", len(line), line)},
		{"beats", "", "2W\x00\x00\x00\x012J\x00\x00\x00\x01\x00\x00" + string([]byte{byte(len(line) >> 8), byte(len(line))}) + line},
		{"fluent_forward", "", string(msgp.AppendMapStrStr(entry, map[string]string{"chunk": "id"}))},
	} {
		b.Run(source.name, func(b *testing.B) {
			const senders, seconds = 10_000, 10
			s := newSite(b)
			node := s.start(usualAdmin + toFile + "sources: {net: {type: " + source.name + ", listen: $SYSLOG}}")
			var conns []net.Conn
			for i := range senders {
				// One address has too few ports for several runs in a minute.
				conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 2, byte(1+i%200))}}).Dial("tcp", s.syslog)
				require.NoError(b, err)
				defer conn.Close()
				conns = append(conns, conn)
			}
			var sending errgroup.Group
			for i, conn := range conns {
				sending.Go(func() error {
					time.Sleep(time.Duration(i) * time.Second / senders)
					_, err := io.WriteString(conn, source.opening)
					for sent := 0; sent < seconds && err == nil; sent++ {
						_, err = io.WriteString(conn, source.message) // its few replies fit the kernel's buffer
						time.Sleep(time.Second)
					}
					return err
				})
			}
			require.NoError(b, sending.Wait())
			testkit.Eventually(b, "all is delivered", func() bool { return s.out().Delivered == senders*seconds })
			usage, err := node.Usage()
			require.NoError(b, err)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(usage.PeakRSS)/1e6, "peak-MB")
			b.ReportMetric(usage.CPU.Seconds(), "cpu-s")
			require.Less(b, usage.PeakRSS, int64(256e6))
		})
	}
}
