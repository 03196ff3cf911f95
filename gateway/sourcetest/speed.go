package sourcetest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"spillway/internal/testkit"
	"spillway/loadtest"
)

const (
	speedClients = 16
	speedBatch   = 500
	speedBatches = 2000
	speedRounds  = 3
)

// Speed reports the bytes of events that a node on one core takes and delivers in a
// CPU second, as a share of what it does with the http source. The two take turns,
// on the same events. A few dozen batches go round, so a client may keep their
// encodings, by the address of their first event. Run it with -benchtime 1x.
// If SPILLWAY_PROFILE names a file, it gets a CPU profile of the protocol's last turn.
func Speed(b *testing.B, p Protocol) {
	binary := build(b)
	lines := bytes.Split(bytes.TrimSpace(loadtest.Events{Seed: 6}.Sample()), []byte("\n"))
	batches := slices.Collect(slices.Chunk(lines[:len(lines)/speedBatch*speedBatch], speedBatch))
	core, release, err := loadtest.ReserveCore()
	require.NoError(b, err)
	defer release()

	var rates, shares []float64
	var peak int64
	for round := range speedRounds {
		reference, _ := HTTP.turn(b, binary, core, batches, "")
		profile := ""
		if round == speedRounds-1 {
			profile = os.Getenv("SPILLWAY_PROFILE")
		}
		rate, memory := p.turn(b, binary, core, batches, profile)
		rates, shares, peak = append(rates, rate), append(shares, 100*rate/reference), max(peak, memory)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slices.Sorted(slices.Values(rates))[speedRounds/2]/1e6, "MB/cpu-s")
	b.ReportMetric(slices.Sorted(slices.Values(shares))[speedRounds/2], "%-of-http")
	b.ReportMetric(float64(peak)/1e6, "peak-MB")
}

func (p Protocol) turn(b *testing.B, binary string, core int, batches [][][]byte, profile string) (bytesPerCPUSecond float64, peak int64) {
	n := newNode(b, binary, p.Source, "", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	n.options.CPUs = []int{core}
	n.start()
	defer n.Kill()
	before, err := n.Usage()
	require.NoError(b, err)

	var taken, sent atomic.Int64
	next := func() [][]byte {
		if i := taken.Add(1); i <= speedBatches {
			return batches[int(i)%len(batches)]
		}
		return nil
	}
	acknowledged := func(events [][]byte) {
		size := 0
		for _, e := range events {
			size += len(e)
		}
		sent.Add(int64(size))
	}
	var clients errgroup.Group
	if profile != "" {
		clients.Go(func() error { return n.saveProfile(profile) })
	}
	for range speedClients {
		clients.Go(func() error { return p.converse(b.Context(), n.addr, next, acknowledged) })
	}
	require.NoError(b, clients.Wait())
	testkit.Eventually(b, "all is delivered", func() bool {
		time.Sleep(50 * time.Millisecond) // asking costs the node CPU too
		return n.ledger().Delivered >= speedBatches*speedBatch
	})
	after, err := n.Usage()
	require.NoError(b, err)
	return float64(sent.Load()) / (after.CPU - before.CPU).Seconds(), after.PeakRSS
}

func (n *node) saveProfile(path string) error {
	profile, err := exchange(n.t.Context(), http.DefaultClient, http.MethodGet, n.Admin.URL+"/debug/pprof/profile?seconds=3", nil)
	if err != nil {
		return err
	}
	return os.WriteFile(path, profile, 0o600)
}

// HTTP is the http source, which the others are measured against.
var HTTP = Protocol{Source: "type: http", Dial: func(_ context.Context, addr string) (Client, error) {
	return &httpClient{url: "http://" + addr + "/v1/events", client: http.Client{Transport: &http.Transport{}}}, nil
}}

type httpClient struct {
	url    string
	client http.Client
}

func (c *httpClient) Send(ctx context.Context, events [][]byte) error {
	_, err := exchange(ctx, &c.client, http.MethodPost, c.url, bytes.Join(events, []byte("\n")))
	return err
}

func (c *httpClient) Close() error {
	c.client.CloseIdleConnections()
	return nil
}

func exchange(ctx context.Context, client *http.Client, method, url string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, reply)
	}
	return reply, err
}
