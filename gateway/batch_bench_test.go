package gateway_test

import (
	"net/netip"
	"testing"

	"spillway/internal/event"
)

// BenchmarkAdd is an event's cost with no routes, short of compression: each batch ends within its first frame.
func BenchmarkAdd(b *testing.B) {
	const perBatch = 2000
	r, data := start(b, ""), make([]byte, 100)
	for b.Loop() {
		batch := r.NewBatch(r.NewHold())
		batch.From(netip.Addr{}, "")
		for range perBatch {
			if err := batch.Add(event.Text, 0, data); err != nil {
				b.Fatal(err)
			}
		}
		batch.Release()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*perBatch), "ns/event")
}
