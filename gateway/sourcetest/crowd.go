package sourcetest

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// Crowd reports the peak memory of a node while 10,000 connections each have a line
// a second acknowledged. Run it with -benchtime 1x.
func Crowd(b *testing.B, p Protocol) {
	const connections, seconds = 10_000, 5
	n := newNode(b, build(b), p.Source, "max_size: 1GB", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	n.start()
	clients := make([]Client, connections)
	var dialers errgroup.Group
	dialers.SetLimit(32)
	for i := range clients {
		dialers.Go(func() (err error) {
			if clients[i], err = p.Dial(b.Context(), n.addr); err == nil {
				b.Cleanup(func() { _ = clients[i].Close() })
			}
			return err
		})
	}
	require.NoError(b, dialers.Wait())
	var senders errgroup.Group
	for i, client := range clients {
		senders.Go(func() (err error) {
			time.Sleep(time.Duration(i) * time.Second / connections)
			for tick, sent := time.Tick(time.Second), 0; sent < seconds && err == nil; sent++ {
				<-tick
				err = client.Send(b.Context(), [][]byte{fmt.Appendf(nil, `{"sender":%d,"line":"%0200d"}`, i, sent)})
			}
			return err
		})
	}
	require.NoError(b, senders.Wait())
	usage, err := n.Usage()
	require.NoError(b, err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(usage.CPU.Seconds(), "cpu-s")
	b.ReportMetric(float64(usage.PeakRSS)/1e6, "peak-MB")
}
