package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"spillway/internal/admin"
	"spillway/internal/config"
	"spillway/internal/words"
	"spillway/spool"
)

// lossShownFor keeps a loss, which takes an instant, in sight.
const lossShownFor = 5 * time.Minute

// lossWatch follows a counter of lost events.
type lossWatch struct {
	total, before int64 // before this spell of losses
	grewAt        time.Time
}

func (w *lossWatch) see(total int64, now time.Time) {
	if total < w.total {
		*w = lossWatch{}
	}
	if now.Sub(w.grewAt) >= lossShownFor {
		w.before = w.total
	}
	if total > w.total {
		w.total, w.grewAt = total, now
	}
}

func (w *lossWatch) lately() int64 { return w.total - w.before }

// losses are a destination's, by cause. What an operator drops, by a command or by max_age, is none.
type losses struct{ streams, damaged, noRoom lossWatch }

func (l *losses) see(d *admin.Destination, now time.Time) {
	letters := d.DeadLetters
	l.noRoom.see(d.Dropped-d.Cleared-d.Damaged+letters.Dropped-letters.Purged-letters.Expired-letters.Damaged, now)
	l.damaged.see(d.Damaged+letters.Damaged, now)
	if d.Cluster != nil {
		l.streams.see(d.Cluster.StreamsLost, now)
	}
}

type problemKey struct {
	kind    admin.ProblemKind
	subject string
}

// findings collects the problems of one status.
type findings []admin.Problem

func (f *findings) warn(kind admin.ProblemKind, subject, format string, args ...any) {
	*f = append(*f, admin.Problem{Kind: kind, Subject: subject, Summary: fmt.Sprintf(format, args...)})
}

func (f *findings) alarm(kind admin.ProblemKind, subject, format string, args ...any) {
	f.warn(kind, subject, format, args...)
	(*f)[len(*f)-1].Critical = true
}

func (m *Monitor) problems(status *admin.Status, now time.Time) []admin.Problem {
	found := findings{}
	found.ofNode(status)
	for name := range status.Sources {
		if n := m.sources[name].kernelDrops.lately(); n > 0 {
			found.alarm(admin.DatagramsLost, name, "source %s lost %s, which found its receive buffer full", name, words.Count(n, "UDP datagram"))
		}
	}
	for name, d := range status.Destinations {
		found.ofLosses(name, &d, &m.destinations[name].losses)
		found.ofQueue(name, &d, m.queuePercent)
		found.ofDelivery(name, &d)
	}
	since := make(map[problemKey]time.Time, len(found))
	for i, p := range found {
		key := problemKey{p.Kind, p.Subject}
		since[key] = cmp.Or(m.problemSince[key], now)
		found[i].Since = since[key].UTC()
	}
	m.problemSince = since
	slices.SortFunc(found, func(a, b admin.Problem) int {
		return cmp.Or(slices.Index(admin.ProblemKinds, a.Kind)-slices.Index(admin.ProblemKinds, b.Kind), strings.Compare(a.Subject, b.Subject))
	})
	return found
}

func (f *findings) ofNode(s *admin.Status) {
	if s.DiskFailing {
		f.alarm(admin.DiskFailing, "", "writes to the disk fail, so senders are refused; the node's log has the cause")
	}
	switch free, reserve := config.Size(s.FreeDiskBytes), config.Size(s.MinFreeDiskBytes); {
	case free < reserve+diskSlack:
		f.alarm(admin.LowDisk, "", "the disk has %s free, which is its min_free_disk (%s), so senders are pushed back", free, reserve)
	case free < 2*reserve:
		f.warn(admin.LowDisk, "", "the disk has %s free; at %s senders are pushed back", free, reserve)
	}
	if s.Broker.Error != "" {
		f.alarm(admin.ClusterFailing, "", "the NATS cluster is not taking events: %s", s.Broker.Error)
	}
	if s.Config.Error != "" {
		f.warn(admin.ReloadFailed, "", "a reload failed: %s", strings.ReplaceAll(s.Config.Error, "\n", "; "))
	}
	if s.AWS != nil && s.AWS.Error != "" {
		f.warn(admin.LifecycleFailing, "", "the node may get no notice before its instance is taken away: %s", s.AWS.Error)
	}
	orphans := maps.Clone(s.Orphans)
	if s.Bucket != nil {
		if s.Bucket.Error != "" {
			f.alarm(admin.BucketFailing, "", "the bucket cannot be used, so backlogs stay on this disk: %s", s.Bucket.Error)
		}
		for name, left := range s.Bucket.Waiting {
			if _, configured := s.Destinations[name]; !configured && orphans != nil && left.Events+left.DeadLetters > 0 {
				orphans[name] = orphans[name].Plus(left)
			}
		}
	}
	for name, backlog := range orphans {
		f.warn(admin.OrphanedBacklog, name, "nothing delivers %s of %s, which is not in the config", words.Count(backlog.Events+backlog.DeadLetters, "event"), name)
	}
}

func (f *findings) ofLosses(name string, d *admin.Destination, l *losses) {
	var causes []string
	if d.Missing > 0 {
		causes = append(causes, fmt.Sprintf("%s of %s should be in the bucket, and cannot be found", words.Count(d.Missing, "event"), name))
	}
	if l.streams.lately() > 0 {
		causes = append(causes, fmt.Sprintf("the stream of %s was deleted with whatever it held", name))
	}
	if n := l.damaged.lately(); n > 0 {
		causes = append(causes, fmt.Sprintf("%s lost %s to damage on disk", name, words.Count(n, "event")))
	}
	if n := l.noRoom.lately(); n > 0 {
		causes = append(causes, fmt.Sprintf("%s dropped %s for lack of room", name, words.Count(n, "event")))
	}
	if len(causes) > 0 {
		f.alarm(admin.EventsLost, name, "%s", strings.Join(causes, "; "))
	}
}

func (f *findings) ofQueue(name string, d *admin.Destination, queuePercent int) {
	switch limit := config.Size(d.MaxBytes); {
	case d.Full && d.WhenFull == spool.Block:
		f.alarm(admin.QueueFull, name, "the queue of %s is full (%s), so senders are pushed back", name, limit)
	case d.Full:
		f.alarm(admin.QueueFull, name, "the queue of %s is full (%s), so events are dropped (%s)", name, limit, d.WhenFull)
	case d.DeadLetters.Full:
		f.alarm(admin.QueueFull, name, "the dead letters of %s are full (%s)", name, config.Size(d.DeadLetters.MaxBytes))
	}
	if d.Fill*100 >= float64(queuePercent) && d.Queued+d.StreamBytes > 0 {
		f.warn(admin.QueueFilling, name, "the queue of %s is %.0f%% full%s", name, d.Fill*100, outlook(d))
	}
	switch {
	case d.State == admin.Flowing:
	case d.Queued > 0:
		f.warn(admin.QueueEngaged, name, "%s is %s with %s, the oldest %s old%s", name, d.State, words.Count(d.Queued, "event"), words.Seconds(d.OldestSeconds), outlook(d))
	case d.Cluster != nil && d.StreamBytes > 0:
		f.warn(admin.QueueEngaged, name, "%s is %s with %s in its stream%s", name, d.State, config.Size(d.StreamBytes), outlook(d))
	}
}

func outlook(d *admin.Destination) string {
	if forecast := d.Forecast(); forecast != "" {
		return "; " + forecast
	}
	return ""
}

func (f *findings) ofDelivery(name string, d *admin.Destination) {
	var failing int64
	var example string
	for _, e := range d.Endpoints {
		if !e.Healthy {
			failing, example = failing+1, cmp.Or(example, e.Name+": "+e.LastError)
		}
	}
	switch {
	case d.Down:
		f.alarm(admin.DestinationDown, name, "%s is down: %s", name, d.LastError)
	case failing > 0:
		f.warn(admin.EndpointFailing, name, "%s has trouble with %d of %s: %s", name, failing, words.Count(int64(len(d.Endpoints)), "endpoint"), example)
	}
	if letters := d.DeadLetters; letters.Events > 0 {
		why := ""
		if reasons := letters.Reasons(); len(reasons) > 0 {
			why = "; the usual reason is: " + reasons[0]
		}
		f.warn(admin.DeadLettersHeld, name, "%s has %s%s", name, words.Count(letters.Events, "dead letter"), why)
	}
}
