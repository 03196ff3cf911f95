package admin

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"spillway/forwarder"
	"spillway/gateway"
	"spillway/internal/latency"
	"spillway/internal/routing"
	"spillway/spool"
)

// Status is the reply of /api/status. Metrics are drawn from it too, so the two agree.
type Status struct {
	Version  string    `json:"version"`
	Ready    bool      `json:"ready"`
	NotReady string    `json:"not_ready,omitempty"`
	Time     time.Time `json:"time"`
	Host     string    `json:"host"`
	Role     string    `json:"role"`
	// Problems are all that needs a look, the gravest first.
	Problems         []Problem                `json:"problems"`
	UptimeSeconds    int64                    `json:"uptime_seconds"`
	FreeDiskBytes    int64                    `json:"free_disk_bytes"`
	MinFreeDiskBytes int64                    `json:"min_free_disk_bytes"`
	DiskFailing      bool                     `json:"disk_failing"`
	InFlightBytes    int64                    `json:"in_flight_bytes"`
	Sources          map[string]Source        `json:"sources"`
	Routes           []routing.RouteStatus    `json:"routes,omitempty"`
	Destinations     map[string]Destination   `json:"destinations"`
	Orphans          map[string]spool.Backlog `json:"orphans"`
	Config           Config                   `json:"config"`
	Broker           Broker                   `json:"broker"`
	Bucket           *spool.BucketStatus      `json:"bucket,omitempty"`
	AWS              *AWS                     `json:"aws,omitempty"`
	Webhooks         map[string]Webhook       `json:"webhooks,omitempty"`
}

// Config says which config is in force.
type Config struct {
	File     string    `json:"file,omitempty"`
	LoadedAt time.Time `json:"loaded_at,omitzero"`
	// Error is that of the last reload, if it failed.
	Error string `json:"error,omitempty"`
}

// Webhook is how notifications to one webhook are going.
type Webhook struct {
	Sent  int64  `json:"sent"`
	Error string `json:"error,omitempty"`
}

// Source is a source's traffic in this run.
type Source struct {
	Type            string           `json:"type"`
	Listen          string           `json:"listen"`
	EventsPerSecond float64          `json:"events_per_second"`
	BytesPerSecond  float64          `json:"bytes_per_second"`
	Events          int64            `json:"events"`
	Bytes           int64            `json:"bytes"`
	Truncated       int64            `json:"truncated"`
	Connections     int64            `json:"connections"`
	KernelDrops     int64            `json:"kernel_drops"`
	Refusals        map[string]int64 `json:"refusals"`
	TopSenders      []gateway.Sender `json:"top_senders"`
	// Destinations are those that its events can reach.
	Destinations []string `json:"destinations"`
}

// SourceStatus reads a source's counters.
func SourceStatus(listen string, c *gateway.Counters) Source {
	s := Source{
		Listen: listen, Events: c.Events.Load(), Bytes: c.Bytes.Load(), Truncated: c.Truncated.Load(),
		Connections: c.Connections.Load(), KernelDrops: c.KernelDrops.Load(), Refusals: map[string]int64{},
		TopSenders: c.Senders.Top(),
	}
	for reason, name := range gateway.Reasons {
		s.Refusals[name] = c.Refusals[reason].Load()
	}
	return s
}

// Destination is a destination's ledger for this run, in events, and its state:
//
//	accepted + taken_over = delivered + queued + dead_lettered + handed_over + dropped
type Destination struct {
	Accepted     int64 `json:"accepted"`
	TakenOver    int64 `json:"taken_over"`
	Delivered    int64 `json:"delivered"`
	Queued       int64 `json:"queued"`
	DeadLettered int64 `json:"dead_lettered"`
	HandedOver   int64 `json:"handed_over"`
	Dropped      int64 `json:"dropped"`

	Type string `json:"type"`
	Outlook
	// OldestSeconds is how long the oldest queued event has waited.
	OldestSeconds float64 `json:"oldest_seconds"`
	// Unconfirmed is the part of Queued that was sent, and awaits a late confirmation.
	Unconfirmed int64 `json:"unconfirmed"`
	// Down means that no endpoint takes events.
	Down bool `json:"down"`
	// Full means that the queue is at its max_size, where WhenFull applies.
	Full        bool         `json:"full"`
	WhenFull    spool.Policy `json:"when_full"`
	LastError   string       `json:"last_error,omitempty"`
	LastErrorAt time.Time    `json:"last_error_at,omitzero"`

	Paused bool `json:"paused"`
	// Cleared is the part of Dropped that an operator chose, and Damaged the part that nobody did.
	Cleared       int64   `json:"cleared"`
	Damaged       int64   `json:"damaged"`
	DamagedFrames int64   `json:"damaged_frames"`
	DiskBytes     int64   `json:"disk_bytes"`
	MaxBytes      int64   `json:"max_bytes"`
	StreamBytes   int64   `json:"stream_bytes"`
	WrittenBytes  int64   `json:"written_bytes"`
	Syncs         int64   `json:"syncs"`
	SyncSeconds   float64 `json:"sync_seconds"`
	// SentBatches and FailedSends include those of endpoints that have left.
	SentBatches int64 `json:"sent_batches"`
	FailedSends int64 `json:"failed_sends"`

	routing.DestinationStatus
	Tiers
	DeadLetters DeadLetters                `json:"dead_letters"`
	Endpoints   []forwarder.EndpointStatus `json:"endpoints"`
	Cluster     *Cluster                   `json:"cluster,omitempty"`

	// For the metrics alone.
	SyncTime, SendTime, Lag latency.Histogram `json:"-"`
}

// DeadLetters describes what a dead-letter lane holds, from any run.
type DeadLetters struct {
	Events int64 `json:"events"`
	// ByReason is counted in the background, and so may lag behind Events.
	ByReason map[string]int64 `json:"by_reason"`
	// In this run. Purged, Expired and Damaged are parts of Dropped.
	Replayed int64 `json:"replayed"`
	Dropped  int64 `json:"dropped"`
	Purged   int64 `json:"purged"`
	Expired  int64 `json:"expired"`
	Damaged  int64 `json:"damaged"`

	DiskBytes int64 `json:"disk_bytes"`
	MaxBytes  int64 `json:"max_bytes"`
	Full      bool  `json:"full"`
}

// Reasons returns those of ByReason, the most frequent first.
func (d DeadLetters) Reasons() []string {
	return slices.SortedFunc(maps.Keys(d.ByReason), func(a, b string) int {
		return cmp.Or(cmp.Compare(d.ByReason[b], d.ByReason[a]), cmp.Compare(a, b))
	})
}

// DestinationStatus reads a destination's lanes.
func DestinationStatus(lanes spool.Lanes) Destination {
	queue, dead := lanes.Queue.Stats(), lanes.Dead.Stats()
	d := Destination{
		Accepted: queue.Accepted, TakenOver: queue.TakenOver, Delivered: queue.Delivered, Queued: queue.Queued,
		DeadLettered: queue.DeadLettered, HandedOver: queue.HandedOver, Dropped: queue.Dropped + queue.Damaged,
		Cleared: queue.Cleared, Damaged: queue.Damaged, DamagedFrames: queue.DamagedFrames + dead.DamagedFrames,
		DiskBytes: queue.DiskBytes, MaxBytes: queue.MaxBytes, WrittenBytes: queue.WrittenBytes,
		Full: queue.Full, WhenFull: lanes.Queue.WhenFull(), Syncs: queue.Syncs.Count, SyncSeconds: queue.Syncs.Sum, SyncTime: queue.Syncs,
		DeadLetters: DeadLetters{
			Events: dead.Queued, Replayed: dead.Moved, Dropped: dead.Dropped + dead.Damaged, Purged: dead.Cleared, Expired: dead.Expired, Damaged: dead.Damaged,
			DiskBytes: dead.DiskBytes, MaxBytes: dead.MaxBytes, Full: dead.Full,
		},
		Tiers:     tiersOf(queue, dead),
		Endpoints: []forwarder.EndpointStatus{},
	}
	if !queue.Oldest.IsZero() {
		d.OldestSeconds = max(time.Since(queue.Oldest).Seconds(), 0)
	}
	return d
}

// AddForwarder adds what the node's own forwarder knows.
func (d *Destination) AddForwarder(f *forwarder.Forwarder) {
	report := f.Report()
	d.Endpoints, d.SentBatches, d.FailedSends = f.Endpoints(), report.Batches, report.Failures
	d.Unconfirmed, d.SendTime, d.Lag, d.Down = report.Unconfirmed, report.SendTime, report.Lag, !f.Paused() && f.Failing()
	d.LastError, d.LastErrorAt = report.LastError, report.LastErrorAt.UTC()
	// Discovery fails without a send.
	if i := slices.IndexFunc(d.Endpoints, func(e forwarder.EndpointStatus) bool { return e.LastError != "" }); i >= 0 && d.Down {
		d.LastError = d.Endpoints[i].Name + ": " + d.Endpoints[i].LastError
	}
}

// AddReplaced adds the counts of a relay and a forwarder that a reload has ended, so that none falls.
func (d *Destination) AddReplaced(old *Destination) {
	d.AddPulled(spool.Stats{
		TakenOver: old.TakenOver, Delivered: old.Delivered, DeadLettered: old.DeadLettered,
		HandedOver: old.HandedOver + old.Queued, // what it still held is the cluster's again
		Dropped:    old.Dropped - old.Damaged, Cleared: old.Cleared, Damaged: old.Damaged, DamagedFrames: old.DamagedFrames,
	})
	d.SentBatches += old.SentBatches
	d.FailedSends += old.FailedSends
	d.SendTime.Add(&old.SendTime)
	d.Lag.Add(&old.Lag)
	if old.Cluster != nil {
		d.Cluster.StreamsLost += old.Cluster.StreamsLost
	}
}
