package monitor

import (
	"slices"
	"time"

	"spillway/internal/admin"
)

// A point of the history stands for the rateSamples before it, so it misses no burst.
const historyPoints = int(time.Hour/sampleInterval) / rateSamples

func (m *Monitor) remember(status *admin.Status, now time.Time) {
	if m.samples++; m.samples%rateSamples != 1 {
		return
	}
	m.times = appendKeeping(m.times, now.Unix(), historyPoints)
	for name, s := range status.Sources {
		w := m.sources[name]
		record(&w.history.EventsPerSecond, float32(s.EventsPerSecond))
		record(&w.history.RefusalsPerSecond, float32(w.refusalRate))
	}
	for name, d := range status.Destinations {
		h := &m.destinations[name].history
		record(&h.InPerSecond, float32(d.InPerSecond))
		record(&h.OutPerSecond, float32(d.OutPerSecond))
		record(&h.Queued, d.Queued)
		record(&h.OldestSeconds, float32(d.OldestSeconds))
	}
}

func record[T any](column *[]T, v T) { *column = appendKeeping(*column, v, historyPoints) }

// History returns the points after a Unix time.
func (m *Monitor) History(after int64) admin.History {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := 0
	for n < len(m.times) && m.times[len(m.times)-1-n] > after {
		n++
	}
	history := admin.History{Times: column(m.times, n), Sources: map[string]admin.SourceHistory{}, Destinations: map[string]admin.DestinationHistory{}}
	for name, w := range m.sources {
		history.Sources[name] = admin.SourceHistory{EventsPerSecond: column(w.history.EventsPerSecond, n), RefusalsPerSecond: column(w.history.RefusalsPerSecond, n)}
	}
	for name, w := range m.destinations {
		history.Destinations[name] = admin.DestinationHistory{
			InPerSecond: column(w.history.InPerSecond, n), OutPerSecond: column(w.history.OutPerSecond, n),
			Queued: column(w.history.Queued, n), OldestSeconds: column(w.history.OldestSeconds, n),
		}
	}
	return history
}

// column returns a copy of the last n values, with zeros before them if there are fewer.
func column[T any](values []T, n int) []T {
	values = newest(values, n)
	return append(slices.Grow(make([]T, n-len(values)), len(values)), values...)
}
