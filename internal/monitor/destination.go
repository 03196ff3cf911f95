package monitor

import (
	"math"
	"time"

	"spillway/internal/admin"
	"spillway/internal/broker"
	"spillway/spool"
)

const (
	// A queue holds a backlog once events have waited this long, and not only for a confirmation.
	backlogAge = 5 * time.Second
	// A cluster's stream holds one once it is well over what forwarders have in hand.
	backlogInStream = 4 * broker.WindowBytes
)

type destinationWatch struct {
	samples []destinationSample
	state   admin.State
	since   time.Time
	// The change of the backlog a second, since the state began.
	eventGrowth, laneGrowth, streamGrowth float64

	losses  losses
	history admin.DestinationHistory
}

type destinationSample struct {
	at time.Time
	// in leaves out what was taken over, which comes in leaps.
	in, takenOver, out int64
	delivered          int64
	written            int64 // bytes
	waiting            int64 // events that are queued and not sent
	inCluster          int64 // bytes
}

func sampleOf(d *admin.Destination, now time.Time) destinationSample {
	s := destinationSample{
		at: now, in: d.Accepted, takenOver: d.TakenOver, out: d.Delivered + d.HandedOver,
		delivered: d.Delivered, written: d.WrittenBytes, waiting: max(d.Queued-d.Unconfirmed, 0),
	}
	if d.Cluster != nil {
		s.inCluster = d.Cluster.Bytes
	}
	return s
}

// assess sets d's rates and state, and returns the bytes a second by which its lane grows.
func (w *destinationWatch) assess(d *admin.Destination, node *admin.Status, now time.Time, isSample bool) float64 {
	current := sampleOf(d, now)
	if n := len(w.samples); n == 0 || current.in < w.samples[n-1].in || current.out < w.samples[n-1].out {
		w.samples = []destinationSample{current}
	}
	recent := newest(w.samples, rateSamples)
	then := recent[0]
	d.InPerSecond = max(perSecond(current.in+current.takenOver-then.in-then.takenOver, now.Sub(then.at)), 0)
	d.OutPerSecond = perSecond(current.out-then.out, now.Sub(then.at))
	// One refused event leaves an endpoint in doubt, but it is not down while it confirms others.
	d.Down = d.Down && current.delivered == newest(w.samples, 2)[0].delivered
	if state := w.stateOf(d, node, recent, current); state != w.state {
		w.state, w.since = state, now
	}
	d.State, d.StateSince = w.state, w.since.UTC()

	for _, s := range w.samples {
		// Older samples would mix the time before an outage into its forecast.
		if then = s; !s.at.Before(w.since) || s == newest(w.samples, 2)[0] {
			break
		}
	}
	over := now.Sub(then.at)
	w.eventGrowth, w.streamGrowth = perSecond(current.waiting-then.waiting, over), perSecond(current.inCluster-then.inCluster, over)
	w.laneGrowth = w.eventGrowth * bytesPerEvent(d, w.samples[0], current)

	w.losses.see(d, now)
	if isSample {
		w.samples = appendKeeping(w.samples, current, keptSamples)
	}
	return w.laneGrowth
}

func bytesPerEvent(d *admin.Destination, then, now destinationSample) float64 {
	if now.in > then.in && now.written > then.written {
		return float64(now.written-then.written) / float64(now.in-then.in)
	}
	return float64(d.DiskBytes) / float64(max(d.Queued, 1))
}

func (w *destinationWatch) stateOf(d *admin.Destination, node *admin.Status, recent []destinationSample, now destinationSample) admin.State {
	leastWaiting, leastInCluster := now.waiting, now.inCluster
	for _, s := range recent {
		leastWaiting, leastInCluster = min(leastWaiting, s.waiting), min(leastInCluster, s.inCluster)
	}
	// A stream also holds what awaits a confirmation, and a forwarder that runs out of work has no other.
	keepsUp := d.Unconfirmed > 0 && leastWaiting == 0
	hasBacklog := d.OldestSeconds >= backlogAge.Seconds() && float64(leastWaiting) > d.InPerSecond || leastInCluster > backlogInStream && !keepsUp
	isStuck := d.Down || d.Cluster != nil && d.Cluster.Fault != ""
	// After an outage, the peak shows sooner than the start of the window that the backlog shrinks.
	peak := recent[0]
	for _, s := range recent {
		if s.waiting+s.inCluster > peak.waiting+peak.inCluster {
			peak = s
		}
	}
	switch {
	case d.Paused:
		return admin.Paused
	case d.Full && d.WhenFull == spool.Block, node.DiskFailing, node.FreeDiskBytes < node.MinFreeDiskBytes+diskSlack:
		return admin.Blocked
	case isStuck && (d.Queued > 0 || now.inCluster > 0):
		return admin.Queueing
	case !hasBacklog && (w.state != admin.Draining || now.waiting == 0 || d.OldestSeconds < backlogAge.Seconds()):
		return admin.Flowing
	case now.out > peak.out && now.waiting+now.inCluster < min(peak.waiting+peak.inCluster, recent[len(recent)/2].waiting+recent[len(recent)/2].inCluster):
		return admin.Draining
	}
	return admin.Queueing
}

// diskSlack is what a disk that turns writers away can still have above min_free_disk.
const diskSlack = 256 << 10

// forecast sets how full d is, and for how much longer. diskGrowth is that of all lanes.
func (w *destinationWatch) forecast(d *admin.Destination, node *admin.Status, diskGrowth float64) {
	diskRoom := float64(max(node.FreeDiskBytes-node.MinFreeDiskBytes, 0))
	laneRoom := float64(max(d.MaxBytes-d.DiskBytes, 0))
	used, elsewhere := float64(d.DiskBytes+d.BucketBytes), roomElsewhere(d, node)
	if d.Cluster != nil {
		used += float64(d.Cluster.Bytes)
	}
	switch {
	case d.Full || d.State == admin.Blocked:
		d.Fill = 1
	case d.Queued > 0 || d.StreamBytes > 0:
		d.Fill = used / max(used+min(laneRoom, diskRoom)+elsewhere, 1)
	}

	growth := w.laneGrowth + w.streamGrowth
	switch {
	case d.State == admin.Draining && w.eventGrowth < 0:
		d.SecondsUntilDrained = new(float64(d.Queued) / -w.eventGrowth)
	case d.State == admin.Draining && w.streamGrowth < 0:
		d.SecondsUntilDrained = new(float64(d.StreamBytes) / -w.streamGrowth)
	case d.State != admin.Flowing && d.Fill < 1 && growth > 0 && !math.IsInf(elsewhere, 1):
		// Lanes that grow side by side share the disk.
		if w.laneGrowth > 0 {
			diskRoom *= w.laneGrowth / diskGrowth
		}
		d.SecondsUntilFull = new((min(laneRoom, diskRoom) + elsewhere) / growth)
	}
}

// roomElsewhere is what a working bucket and a working cluster can still take.
func roomElsewhere(d *admin.Destination, node *admin.Status) (room float64) {
	left := func(limit, used int64) float64 {
		if limit <= 0 {
			return math.Inf(1)
		}
		return float64(max(limit-used, 0))
	}
	if b := node.Bucket; b != nil && b.Error == "" {
		var used int64
		for _, other := range node.Destinations {
			used += other.BucketBytes
		}
		room += left(b.MaxBytes, used)
	}
	if c := d.Cluster; c != nil && c.Fault == "" {
		room += left(c.MaxBytes, c.Bytes)
	}
	return room
}
