// Package monitor watches a node's figures over time, and draws from them what an
// operator asks: how fast, in what state, for how much longer, and what is wrong.
// It only reads counters, so it sees as well in an outage as at any other time.
package monitor

import (
	"context"
	"maps"
	"sync"
	"time"

	"spillway/internal/admin"
	"spillway/internal/wait"
)

const (
	sampleInterval = time.Second
	// Rates and states go by the last rateSamples, and forecasts by up to keptSamples.
	rateSamples = 5
	keptSamples = 60
)

// Monitor is safe for concurrent use.
type Monitor struct {
	read func() admin.Status

	mu           sync.Mutex
	queuePercent int
	sources      map[string]*sourceWatch
	destinations map[string]*destinationWatch
	problemSince map[problemKey]time.Time
	times        []int64 // of the history
	samples      int
}

// New returns a monitor of the bare figures that read returns.
func New(read func() admin.Status, queuePercent int) *Monitor {
	return &Monitor{read: read, queuePercent: queuePercent, sources: map[string]*sourceWatch{}, destinations: map[string]*destinationWatch{}}
}

// SetQueuePercent says from how full a queue is a problem.
func (m *Monitor) SetQueuePercent(queuePercent int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queuePercent = queuePercent
}

// Run takes samples until ctx ends, and passes each on.
func (m *Monitor) Run(ctx context.Context, sampled func(admin.Status)) {
	for first := true; first || wait.For(ctx, sampleInterval); first = false {
		sampled(m.assess(true))
	}
}

// Status returns the figures of this instant, with all that follows from them.
func (m *Monitor) Status() admin.Status { return m.assess(false) }

func (m *Monitor) assess(isSample bool) admin.Status {
	// Reading under the lock keeps an older status from being judged after a newer one.
	m.mu.Lock()
	defer m.mu.Unlock()
	status, now := m.read(), time.Now()
	status.Time = now.UTC()
	keepOnly(m.sources, status.Sources)
	keepOnly(m.destinations, status.Destinations)
	for name, s := range status.Sources {
		m.sources[name].assess(&s, now, isSample)
		status.Sources[name] = s
	}
	diskGrowth := 0.0
	for name, d := range status.Destinations {
		diskGrowth += max(m.destinations[name].assess(&d, &status, now, isSample), 0)
		status.Destinations[name] = d
	}
	for name, d := range status.Destinations {
		m.destinations[name].forecast(&d, &status, diskGrowth)
		status.Destinations[name] = d
	}
	status.Problems = m.problems(&status, now)
	if isSample {
		m.remember(&status, now)
	}
	return status
}

// keepOnly gives watches the names of parts, which a reload can change.
func keepOnly[Watch, Part any](watches map[string]*Watch, parts map[string]Part) {
	maps.DeleteFunc(watches, func(name string, _ *Watch) bool { _, ok := parts[name]; return !ok })
	for name := range parts {
		if watches[name] == nil {
			watches[name] = new(Watch)
		}
	}
}

// appendKeeping appends v, and drops the oldest beyond limit.
func appendKeeping[T any](values []T, v T, limit int) []T {
	if len(values) >= limit {
		values = values[:copy(values, values[len(values)-limit+1:])]
	}
	return append(values, v)
}

// newest returns the last n values, or all if there are fewer.
func newest[T any](values []T, n int) []T { return values[max(len(values)-n, 0):] }

// perSecond takes less than a sample's interval for a whole one, or a first burst would be a huge rate.
func perSecond(change int64, over time.Duration) float64 {
	return float64(change) / max(over, sampleInterval).Seconds()
}
