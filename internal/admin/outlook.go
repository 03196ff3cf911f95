package admin

import (
	"time"

	"spillway/internal/words"
)

// State is what a destination's queue is doing.
type State string

// The states.
const (
	Flowing  State = "flowing"  // events leave as they come
	Queueing State = "queueing" // there is a backlog, and it is not shrinking
	Draining State = "draining" // there is a backlog, and it is shrinking
	Blocked  State = "blocked"  // senders are pushed back
	Paused   State = "paused"   // by an operator
)

var states = []State{Flowing, Queueing, Draining, Blocked, Paused}

// Outlook is what follows from a destination's figures over time.
type Outlook struct {
	State      State     `json:"state"`
	StateSince time.Time `json:"state_since,omitzero"`
	// Events a second: accepted and taken over, and delivered or handed over.
	InPerSecond  float64 `json:"in_per_second"`
	OutPerSecond float64 `json:"out_per_second"`
	// Fill is the part of its room that the backlog takes, from 0 to 1. The room is that
	// of max_size and the disk, with a cluster's stream and a working bucket added.
	Fill float64 `json:"fill"`
	// Each is absent unless the backlog is heading that way.
	SecondsUntilFull    *float64 `json:"seconds_until_full,omitempty"`
	SecondsUntilDrained *float64 `json:"seconds_until_drained,omitempty"`
}

// Forecast says in words where the backlog is heading, if anywhere.
func (o Outlook) Forecast() string {
	switch {
	case o.SecondsUntilFull != nil:
		return "full in " + words.Seconds(*o.SecondsUntilFull)
	case o.SecondsUntilDrained != nil:
		return "drained in " + words.Seconds(*o.SecondsUntilDrained)
	}
	return ""
}

func (e emitter) outlook(o Outlook) {
	for _, state := range states {
		e.with("state", string(state)).emit("destination_state", count(o.State == state), "1 for the state that the destination is in.")
	}
	e.emitFloat("queue_fill_ratio", o.Fill, "The part of its room that the backlog takes: on disk, in a cluster and in the bucket.")
	if o.SecondsUntilFull != nil {
		e.emitFloat("queue_until_full_seconds", *o.SecondsUntilFull, "Time until the queue is full, while it grows.")
	}
}

// Problem is something that an operator should look at. The runbook has a section for each kind.
type Problem struct {
	Kind     ProblemKind `json:"kind"`
	Critical bool        `json:"critical"`
	// Subject is the destination or the source, if it concerns one.
	Subject string    `json:"subject,omitempty"`
	Summary string    `json:"summary"`
	Since   time.Time `json:"since"`
}

// ProblemKind names a kind of problem.
type ProblemKind string

// The kinds.
const (
	EventsLost       ProblemKind = "events_lost"
	DatagramsLost    ProblemKind = "datagrams_lost"
	HandOverFailed   ProblemKind = "hand_over_failed"
	DiskFailing      ProblemKind = "disk_failing"
	QueueFull        ProblemKind = "queue_full"
	DestinationDown  ProblemKind = "destination_down"
	ClusterFailing   ProblemKind = "cluster_failing"
	BucketFailing    ProblemKind = "bucket_failing"
	LowDisk          ProblemKind = "low_disk"
	QueueFilling     ProblemKind = "queue_filling"
	QueueEngaged     ProblemKind = "queue_engaged"
	EndpointFailing  ProblemKind = "endpoint_failing"
	DeadLettersHeld  ProblemKind = "dead_letters"
	OrphanedBacklog  ProblemKind = "orphaned_backlog"
	ReloadFailed     ProblemKind = "reload_failed"
	LifecycleFailing ProblemKind = "aws_failing"
)

// ProblemKinds lists them, the gravest first.
var ProblemKinds = []ProblemKind{
	EventsLost, DatagramsLost, HandOverFailed, DiskFailing, QueueFull, DestinationDown, ClusterFailing, BucketFailing,
	LowDisk, QueueFilling, QueueEngaged, EndpointFailing, DeadLettersHeld, OrphanedBacklog, ReloadFailed, LifecycleFailing,
}

// History is the reply of /api/history: the last hour, in columns of one length.
type History struct {
	// Times are Unix seconds, oldest first.
	Times        []int64                       `json:"times"`
	Sources      map[string]SourceHistory      `json:"sources"`
	Destinations map[string]DestinationHistory `json:"destinations"`
}

// SourceHistory is zero for times before the source was in the config.
type SourceHistory struct {
	EventsPerSecond   []float32 `json:"events_per_second"`
	RefusalsPerSecond []float32 `json:"refusals_per_second"`
}

// DestinationHistory is zero for times before the destination was in the config.
type DestinationHistory struct {
	InPerSecond   []float32 `json:"in_per_second"`
	OutPerSecond  []float32 `json:"out_per_second"`
	Queued        []int64   `json:"queued"`
	OldestSeconds []float32 `json:"oldest_seconds"`
}
