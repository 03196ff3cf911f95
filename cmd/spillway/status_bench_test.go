package main

import (
	"context"
	"fmt"
	"math"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/control"
	"spillway/internal/operate"
	"spillway/internal/wait"
	"spillway/loadtest"
)

// BenchmarkBeingWatched has a node on one core at full load, watched and unwatched in
// short turns. A watcher makes the page's requests, scrapes, and reads a tap of every event.
func BenchmarkBeingWatched(b *testing.B) {
	const pairs, turn = 50, time.Second
	sink := httptest.NewServer(&lateSink{})
	defer sink.Close()
	core, release, err := loadtest.ReserveCore()
	require.NoError(b, err)
	defer release()
	s := newSite(b)
	s.cpus = []int{core}
	s.start(usualAdmin + usualSources + "destinations: {out: {type: http, compression: none, endpoints: [{url: " + sink.URL + "}]}}")
	client, err := control.NewClient(s.admin, "", nil)
	require.NoError(b, err)

	tally := loadtest.NewTally(loadtest.Events{})
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() {
		_ = loadtest.Send(b.Context(), tally, loadtest.Load{Target: "http://" + s.http, Connections: 16, Batch: 500, Duration: (2*pairs + 4) * turn})
	})
	rate := func(watched bool) float64 {
		ctx, cancel := context.WithTimeout(b.Context(), turn)
		defer cancel()
		before, began := tally.Counts().Acknowledged, time.Now()
		if watched {
			background.Go(func() {
				_, _ = operate.Tap.Call(ctx, client, operate.TapRequest{Destination: "out", Envelope: true}, control.Unwatched{})
			})
			for _, path := range []string{"/api/status", "/api/history", "/metrics"} {
				s.get(s.admin, path)
			}
		}
		wait.For(ctx, turn)
		return float64(tally.Counts().Acknowledged-before) / time.Since(began).Seconds()
	}
	rate(false)
	var drops []float64
	for pair := range pairs {
		first := rate(pair%2 == 0)
		unwatched, watched := rate(pair%2 != 0), first
		if pair%2 != 0 {
			unwatched, watched = watched, unwatched
		}
		drops = append(drops, 100*math.Log(unwatched/watched))
	}
	b.ReportMetric(0, "ns/op")
	var mean, variance float64
	for _, drop := range drops {
		mean += drop / pairs
	}
	for _, drop := range drops {
		variance += (drop - mean) * (drop - mean) / (pairs - 1)
	}
	b.ReportMetric(mean, "%-slower")
	b.ReportMetric(math.Sqrt(variance/pairs), "standard-error")
}

// BenchmarkStatus times the whole command against a node with 120 failing endpoints and a
// backlog of 50 GB, which is one real segment under many names.
func BenchmarkStatus(b *testing.B) {
	s := newSite(b)
	var endpoints []string
	for n := range 120 {
		endpoints = append(endpoints, fmt.Sprintf("{url: 'http://127.0.0.%d:1/'}", n+1))
	}
	config := usualAdmin + usualSources + "destinations: {out: {type: http, queue: {max_size: 60GB}, endpoints: [" + strings.Join(endpoints, ",") + "]}}"
	node := s.start(config)
	require.NoError(b, loadtest.Send(b.Context(), loadtest.NewTally(loadtest.Events{}), loadtest.Load{Target: "http://" + s.http, Batch: 500, Events: 700_000}))
	require.NoError(b, node.Stop())
	sealed, err := filepath.Glob(filepath.Join(s.dir, "data/lanes/out/queue/*.seg"))
	require.NoError(b, err)
	info, err := os.Stat(sealed[0])
	require.NoError(b, err)
	afterSeq := strings.SplitN(info.Name(), "-", 3)[2]
	for n := range 50e9 / info.Size() {
		require.NoError(b, os.Link(sealed[0], filepath.Join(filepath.Dir(sealed[0]), fmt.Sprintf("v1-%d-%s", info.ModTime().UnixMilli()+1e6+n, afterSeq))))
	}
	s.start(config)
	require.GreaterOrEqual(b, s.out().DiskBytes, int64(50e9))

	var command, request []float64
	for range 50 {
		began := time.Now()
		s.operate("status")
		answered := time.Now()
		s.get(s.admin, "/api/status")
		command, request = append(command, answered.Sub(began).Seconds()), append(request, time.Since(answered).Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*median(command), "command-ms")
	b.ReportMetric(1000*slices.Max(command), "slowest-command-ms")
	b.ReportMetric(1000*median(request), "request-ms")
}
