package admin

import (
	"maps"
	"net/http"
	"strings"

	"spillway/internal/latency"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func metricsHandler(node Node) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{node})
	prometheus.WrapRegistererWithPrefix("spillway_", registry).MustRegister(
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
}

// collector turns one Status into metrics, so that a scrape's ledger balances.
type collector struct{ node Node }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	status := c.node.Status()
	node := emitter{out: out}
	node.with("version", status.Version).emit("build_info", 1, "Always 1.")
	node.emit("ready", count(status.Ready), "1 if /readyz answers 200.")
	node.emit("config_last_reload_successful", count(status.Config.Error == ""), "0 if the last reload failed.")
	node.emit("disk_free_bytes", status.FreeDiskBytes, "Free space on the spool's disk.")
	node.emit("disk_min_free_bytes", status.MinFreeDiskBytes, "min_free_disk.")
	node.emit("disk_healthy", count(!status.DiskFailing), "0 while writes to the spool's disk fail.")
	node.emit("in_flight_bytes", status.InFlightBytes, "Memory held by events that are not yet durable.")
	node.bucket(status.Bucket)
	node.aws(status.AWS)
	node.routing(&status)
	for name, source := range status.Sources {
		node.with("source", name).source(source)
	}
	for name, destination := range status.Destinations {
		node.with("destination", name).destination(destination)
	}
	for name, webhook := range status.Webhooks {
		node.with("webhook", name).emit("webhook_healthy", count(webhook.Error == ""), "0 while a notification cannot be sent.")
	}
	for name, orphan := range status.Orphans {
		node.with("destination", name).emit("orphaned_events", orphan.Events+orphan.DeadLetters, "Events kept for a destination that is not in the config.")
	}
}

func (e emitter) source(s Source) {
	e.emit("source_events_total", s.Events, "Events admitted.")
	e.emit("source_bytes_total", s.Bytes, "Bytes of the events admitted.")
	e.emit("source_truncated_events_total", s.Truncated, "Events that were cut short.")
	e.emit("source_connections", s.Connections, "Open connections.")
	e.emit("source_kernel_drops_total", s.KernelDrops, "UDP datagrams that found the receive buffer full.")
	for reason, n := range s.Refusals {
		e.with("reason", reason).emit("source_refusals_total", n, "Requests and connections refused or cut off.")
	}
}

func (e emitter) destination(d Destination) {
	e.emit("accepted_events_total", d.Accepted, "Events accepted for the destination.")
	e.emit("taken_over_events_total", d.TakenOver, "Events recovered from an earlier run, replayed, moved here, or taken from a cluster or another node.")
	e.emit("delivered_events_total", d.Delivered, "Events that the destination has confirmed.")
	e.emit("queued_events", d.Queued, "Events that await delivery.")
	e.emit("dead_lettered_events_total", d.DeadLettered, "Events moved to the dead letters.")
	e.emit("handed_over_events_total", d.HandedOver, "Events left to a cluster or another node, or moved to another destination.")
	const droppedHelp = "Events dropped for lack of room or by an operator, or lost to damage on disk."
	e.with("reason", "no_room").emit("dropped_events_total", d.Dropped-d.Damaged-d.Cleared, droppedHelp)
	e.with("reason", "cleared").emit("dropped_events_total", d.Cleared, droppedHelp)
	e.with("reason", "damaged").emit("dropped_events_total", d.Damaged, droppedHelp)
	e.emit("paused", count(d.Paused), "1 while an operator has paused the destination.")
	e.emit("damaged_frames_total", d.DamagedFrames, "Damaged or half-written stretches of the spool that were set aside.")
	e.emit("queue_bytes", d.DiskBytes, "Size of the queue on disk.")
	e.emit("queue_max_bytes", d.MaxBytes, "queue.max_size.")
	e.tiers(d.Tiers)
	e.deadLetters(d.DeadLetters)
	e.emit("stream_bytes", d.StreamBytes, "Size of the frames in the destination's stream.")
	e.emit("destination_up", count(!d.Down), "0 while no endpoint takes events.")
	e.emit("queue_full", count(d.Full), "1 while the queue is at its max_size, and pushes back or drops.")
	e.emitFloat("queue_oldest_seconds", d.OldestSeconds, "How long the oldest queued event has waited.")
	e.outlook(d.Outlook)
	e.histogram("sync_seconds", &d.SyncTime, "Time that syncs of the queue took.")
	e.histogram("send_seconds", &d.SendTime, "Time that endpoints took to accept a batch.")
	e.histogram("delivery_lag_seconds", &d.Lag, "Time from the arrival of a frame's first event to the frame's confirmation.")

	e.endpoints(d.Endpoints)
	e.emit("sent_batches_total", d.SentBatches, "Batches that an endpoint accepted.")
	e.emit("failed_sends_total", d.FailedSends, "Sends that failed and will be tried again.")
	e.cluster(d.Cluster)
}

func (e emitter) deadLetters(d DeadLetters) {
	e.emit("dead_letter_events", d.Events, "Dead letters held.")
	e.emit("dead_letter_replayed_events_total", d.Replayed, "Dead letters put in a queue again.")
	for reason, n := range map[string]int64{"no_room": d.Dropped - d.Purged - d.Expired - d.Damaged, "purged": d.Purged, "max_age": d.Expired, "damaged": d.Damaged} {
		e.with("reason", reason).emit("dead_letter_dropped_events_total", n, "Dead letters dropped by when_full, an operator or max_age, or lost to damage on disk.")
	}
	e.emit("dead_letter_bytes", d.DiskBytes, "Size of the dead letters on disk.")
	e.emit("dead_letter_full", count(d.Full), "1 while the dead letters are at their max_size.")
	e.emit("dead_letter_max_bytes", d.MaxBytes, "dead_letters.max_size.")
}

// emitter writes metrics that share labels.
type emitter struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (e emitter) with(label, value string) emitter {
	labels := prometheus.Labels{label: value}
	maps.Copy(labels, e.labels)
	return emitter{e.out, labels}
}

func (e emitter) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("spillway_"+name, help, nil, e.labels)
}

func (e emitter) emit(name string, value int64, help string) { e.emitFloat(name, float64(value), help) }

func (e emitter) emitFloat(name string, value float64, help string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	e.out <- prometheus.MustNewConstMetric(e.describe(name, help), kind, value)
}

func (e emitter) histogram(name string, h *latency.Histogram, help string) {
	e.out <- prometheus.MustNewConstHistogram(e.describe(name, help), uint64(h.Count), h.Sum, h.Cumulative())
}

func count(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
