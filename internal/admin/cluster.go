package admin

import (
	"errors"

	"spillway/internal/broker"
	"spillway/internal/dial"
	"spillway/spool"
)

// Broker says what carries frames from the lanes to the forwarders.
type Broker struct {
	// Kind is embedded or cluster.
	Kind    string   `json:"kind"`
	Servers []string `json:"servers,omitempty"`
	// Error is that of one of the destinations' streams.
	Error string `json:"error,omitempty"`
}

// Cluster is a destination's stream in an external cluster, as this node last saw it.
type Cluster struct {
	Stream string `json:"stream"`
	// Fault is why the stream is not taking this node's frames.
	Fault    string `json:"fault,omitempty"`
	Refused  bool   `json:"refused"`
	Frames   int64  `json:"frames"`
	Bytes    int64  `json:"bytes"`
	MaxBytes int64  `json:"max_bytes"`
	// StreamsLost counts the times that the stream was found to have been deleted.
	StreamsLost int64 `json:"streams_lost"`
}

// ClusterStatus describes a stream, and the fault of the relay that feeds it, if any.
func ClusterStatus(s broker.Status, fault error) *Cluster {
	c := &Cluster{Stream: s.Stream, Frames: s.Frames, Bytes: s.Bytes, MaxBytes: s.MaxBytes, StreamsLost: s.Lost}
	if fault != nil {
		c.Fault, c.Refused = dial.Explain(fault), errors.Is(fault, broker.ErrRefused)
	}
	return c
}

// AddPulled adds the ledger of what was pulled from a cluster. Each of the two
// balances by itself, so they need not be read at the same instant.
func (d *Destination) AddPulled(pulled spool.Stats) {
	d.TakenOver += pulled.TakenOver
	d.Delivered += pulled.Delivered
	d.Queued += pulled.Queued
	d.DeadLettered += pulled.DeadLettered
	d.HandedOver += pulled.HandedOver
	d.Dropped += pulled.Dropped + pulled.Damaged
	d.Cleared += pulled.Cleared
	d.Damaged += pulled.Damaged
	d.DamagedFrames += pulled.DamagedFrames
}

func (e emitter) cluster(c *Cluster) {
	if c == nil {
		return
	}
	e.emit("cluster_healthy", count(c.Fault == ""), "1 unless the cluster's stream is away, full or refused.")
	e.emit("cluster_refused", count(c.Refused), "1 if the cluster's settings could lose events.")
	e.emit("cluster_stream_frames", c.Frames, "Frames in the cluster's stream.")
	e.emit("cluster_stream_bytes", c.Bytes, "Size of the cluster's stream.")
	e.emit("cluster_stream_max_bytes", c.MaxBytes, "The stream's max_bytes, or 0 if it has none.")
	e.emit("cluster_streams_lost_total", c.StreamsLost, "Times that the stream was deleted with whatever it held.")
}
