package monitor

import (
	"time"

	"spillway/internal/admin"
)

type sourceWatch struct {
	samples     []sourceSample
	refusalRate float64
	kernelDrops lossWatch
	history     admin.SourceHistory
}

type sourceSample struct {
	at                      time.Time
	events, bytes, refusals int64
}

func (w *sourceWatch) assess(s *admin.Source, now time.Time, isSample bool) {
	current := sourceSample{at: now, events: s.Events, bytes: s.Bytes}
	for _, n := range s.Refusals {
		current.refusals += n
	}
	if len(w.samples) == 0 || current.events < w.samples[len(w.samples)-1].events {
		w.samples = []sourceSample{current} // it is new, or was started again
	}
	then := w.samples[0]
	over := now.Sub(then.at)
	s.EventsPerSecond, s.BytesPerSecond = perSecond(current.events-then.events, over), perSecond(current.bytes-then.bytes, over)
	w.refusalRate = max(perSecond(current.refusals-then.refusals, over), 0)
	w.kernelDrops.see(s.KernelDrops, now)
	if isSample {
		w.samples = appendKeeping(w.samples, current, rateSamples)
	}
}
