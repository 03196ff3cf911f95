package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"spillway/internal/testkit"
	"spillway/loadtest"
)

const routeBatch, routeBatches = 500, 2000

// BenchmarkRoutes reports the events that a node on one core takes and delivers in a
// CPU second, as a share of what it does with no routes. The two take turns, on the
// same events. Run it with -benchtime 1x.
func BenchmarkRoutes(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var objects, accessLog [][]byte
	for n, line := range bytes.Split(bytes.TrimSpace(loadtest.Events{Seed: 6}.Sample()), []byte("\n")) {
		objects = append(objects, fmt.Appendf(nil, `{"at":%d,"tier":%q,%s`, 1777964889+n, pick("gold", "free", "free", "free"), line[1:]))
		query := pick("page=2", "q=shoes&sort=price", "ref=mail", "lang=en")
		if n%50 == 0 {
			query = "card=4111111111111111"
		}
		accessLog = append(accessLog, fmt.Appendf(nil, `203.0.%d.%d - user%d [05/May/2026:07:%02d:%02d +0000] "%s /shop/items/%d?%s HTTP/1.1" %s %d "https://example.com/" "%s"`,
			random.IntN(256), random.IntN(256), random.IntN(9999), n/60%60, n%60, pick("GET", "GET", "POST"), random.IntN(1e6), query, pick("200", "200", "304", "404"), random.IntN(1e5),
			pick("Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0", "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/126.0 Safari/537.36")))
	}
	for _, c := range []struct {
		name, contentType, routes string
		events                    [][]byte
	}{
		{"one-field", "application/json", `[{when: 'tier == "gold"', to: [other], final: true}, {to: [out]}]`, objects},
		{"absent-field", "application/json", `[{when: 'absent == "gold"', to: [other], final: true}, {to: [out]}]`, objects},
		{"chain", "text/plain", `[{to: [out], steps: [
			{parse: {dissect: '%{client} %{} %{user} [%{at}] "%{method} %{path} %{}" %{status} %{bytes} "%{referrer}" "%{agent}"'}},
			{convert: {status: int, bytes: int}}, {remove: [user]}, {mask: {pattern: card}}]}]`, accessLog},
	} {
		b.Run(c.name, func(b *testing.B) {
			var bodies [][]byte
			for batch := range slices.Chunk(c.events[:len(c.events)/routeBatch*routeBatch], routeBatch) {
				bodies = append(bodies, bytes.Join(batch, []byte("\n")))
			}
			var rates, shares []float64
			for range 3 {
				plain := routedRate(b, "destinations: {out: *sink}", c.contentType, bodies)
				rate := routedRate(b, "destinations: {out: *sink, other: *sink}\nroutes: "+c.routes, c.contentType, bodies)
				rates, shares = append(rates, rate), append(shares, 100*rate/plain)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(slices.Sorted(slices.Values(rates))[1], "events/cpu-s")
			b.ReportMetric(slices.Sorted(slices.Values(shares))[1], "%-of-plain")
		})
	}
}

func routedRate(b *testing.B, config, contentType string, bodies [][]byte) float64 {
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer sink.Close()
	core, release, err := loadtest.ReserveCore()
	require.NoError(b, err)
	defer release()
	s := newSite(b)
	s.cpus = []int{core}
	node := s.start(usualAdmin + usualSources + strings.ReplaceAll(config, "*sink", "{type: http, compression: none, endpoints: [{url: '"+sink.URL+"'}]}"))
	defer node.Kill()
	before, err := node.Usage()
	require.NoError(b, err)

	var taken atomic.Int64
	var senders errgroup.Group
	for range 16 {
		senders.Go(func() error {
			sender := http.Client{Transport: &http.Transport{}}
			defer sender.CloseIdleConnections()
			for i := taken.Add(1); i <= routeBatches; i = taken.Add(1) {
				reply, err := sender.Post("http://"+s.http+"/v1/events", contentType, bytes.NewReader(bodies[int(i)%len(bodies)]))
				if err != nil {
					return err
				}
				_, _ = io.Copy(io.Discard, reply.Body)
				if _ = reply.Body.Close(); reply.StatusCode != http.StatusOK {
					return errors.New(reply.Status)
				}
			}
			return nil
		})
	}
	require.NoError(b, senders.Wait())
	testkit.Eventually(b, "all is delivered", func() bool {
		time.Sleep(50 * time.Millisecond) // asking costs the node CPU too
		status := s.status()
		return status.Destinations["out"].Delivered+status.Destinations["other"].Delivered == routeBatch*routeBatches
	})
	after, err := node.Usage()
	require.NoError(b, err)
	return routeBatch * routeBatches / (after.CPU - before.CPU).Seconds()
}
