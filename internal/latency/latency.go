// Package latency counts durations in buckets that suit anything from a sync to an outage.
package latency

import (
	"slices"
	"time"
)

// Bounds are the upper ends of the buckets, in seconds.
var Bounds = [...]float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800, 3600, 21600, 86400}

// Histogram is a plain value, so that it is read at the same instant as the counters
// beside it, under their lock. The zero value is empty.
type Histogram struct {
	Count   int64
	Sum     float64 // in seconds, since the ages of a large backlog overflow a Duration
	buckets [len(Bounds)]uint64
}

// Observe counts d, or zero if a clock has gone back.
func (h *Histogram) Observe(d time.Duration) {
	d = max(d, 0)
	h.Count, h.Sum = h.Count+1, h.Sum+d.Seconds()
	if i, _ := slices.BinarySearch(Bounds[:], d.Seconds()); i < len(Bounds) {
		h.buckets[i]++
	}
}

// Add counts all of other's durations.
func (h *Histogram) Add(other *Histogram) {
	h.Count, h.Sum = h.Count+other.Count, h.Sum+other.Sum
	for i, n := range other.buckets {
		h.buckets[i] += n
	}
}

// Cumulative returns the number of durations up to each bound.
func (h *Histogram) Cumulative() map[float64]uint64 {
	counts, soFar := make(map[float64]uint64, len(Bounds)), uint64(0)
	for i, bound := range Bounds {
		soFar += h.buckets[i]
		counts[bound] = soFar
	}
	return counts
}
