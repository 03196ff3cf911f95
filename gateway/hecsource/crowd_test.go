package hecsource

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"spillway/internal/testkit"
	"spillway/loadtest"
)

// BenchmarkTenThousandConnections reports the node's memory while each sends a line a second.
func BenchmarkTenThousandConnections(b *testing.B) {
	b.Run("splunk_hec", func(b *testing.B) { crowd(b, "splunk_hec", events, time.Second) })
	b.Run("http", func(b *testing.B) { crowd(b, "http", "/v1/events", time.Second) })
	b.Run("all at once", func(b *testing.B) { crowd(b, "splunk_hec", events, 0) })
}

// crowd has its senders begin over the time of spread.
func crowd(b *testing.B, source, path string, spread time.Duration) {
	const connections, seconds = 10_000, 8
	dir := b.TempDir()
	addr, err := loadtest.FreeAddr()
	require.NoError(b, err)
	options := loadtest.NodeOptions{Binary: testkit.Build(dir, "spillway/cmd/spillway"), ConfigFile: filepath.Join(dir, "spillway.yaml")}
	options.Admin, err = loadtest.FreeAddr()
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(options.ConfigFile, fmt.Appendf(nil, `
data_dir: %[1]s/data
min_free_disk: 1MB
admin: {listen: %s}
sources: {in: {type: %s, listen: %s}}
destinations: {out: {type: file, path: %[1]s/out}}
`, dir, options.Admin, source, addr), 0o600))
	node, err := loadtest.StartNode(b.Context(), options)
	require.NoError(b, err)
	defer node.Kill()

	body := fmt.Sprintf(`{"sourcetype":"app","event":"%0200d"}`, 0)
	request := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
	var senders errgroup.Group
	allOpen := make(chan struct{})
	for i := range connections {
		conn, err := net.Dial("tcp", addr)
		require.NoError(b, err)
		defer conn.Close()
		require.NoError(b, conn.SetDeadline(time.Now().Add(testkit.Patience)))
		senders.Go(func() error {
			replies := bufio.NewReaderSize(conn, 256)
			<-allOpen
			time.Sleep(time.Duration(i) * spread / connections)
			for tick, sent := time.Tick(time.Second), 0; sent < seconds; sent++ {
				<-tick
				_, _ = io.WriteString(conn, request) // a failure shows in the reply
				reply, err := http.ReadResponse(replies, nil)
				if err != nil {
					return err
				}
				if reply.Body.Close(); reply.StatusCode != http.StatusOK {
					return fmt.Errorf("%s: %s", reply.Status, reply.Header.Get(causeHeader))
				}
			}
			return nil
		})
	}
	close(allOpen)
	failure := senders.Wait()
	usage, err := node.Usage()
	require.NoError(b, err)
	require.NoError(b, failure, "%+v", usage)
	b.ReportMetric(usage.CPU.Seconds(), "cpu-s")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(usage.PeakRSS)/1e6, "peak-MB")
}
