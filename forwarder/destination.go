package forwarder

import (
	"context"
	"log/slog"
	"net/url"
	"time"

	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/render"
	"spillway/internal/steps"
	"spillway/spool"
)

// Destination is the settings of one destination. They embed Common.
type Destination interface {
	Shared() *Common
	// Open prepares the destination. It waits for no server, so that a node starts
	// whatever state its destinations are in.
	Open(Env) (Output, error)
}

// Env is what a node lends a destination.
type Env struct {
	Name string
	// Dir is the destination's own, and may not exist yet. It outlives a restart
	// but not the machine, so nothing in it may be the only copy of an event.
	Dir string
	Log *slog.Logger
	// Hurried, if set, reports whether someone is waiting for the queue to empty: a
	// stop, a drain, or a sender. What is being gathered should then go out soon.
	Hurried func() bool
}

// Common is the settings that every destination has.
type Common struct {
	Lanes     spool.Settings `yaml:",inline"`
	Batch     BatchSettings  `yaml:"batch"`
	RateLimit int            `yaml:"rate_limit" min:"1"` // events a second
	// Steps are applied by whatever puts events in the queue.
	Steps steps.List `yaml:"steps"`
}

// Shared implements Destination for the settings that embed c.
func (c *Common) Shared() *Common { return c }

// BatchSettings bound one send. An event larger than MaxSize goes alone.
type BatchSettings struct {
	MaxSize   config.Size `yaml:"max_size" default:"1MB" min:"1KB" max:"16MiB"`
	MaxEvents int         `yaml:"max_events" default:"10000" min:"1"`
}

// Output is an open destination.
type Output struct {
	// NewEncoder is called once for each worker.
	NewEncoder func() Encoder
	// Workers is the number of sends at a time, not counting those that an endpoint
	// is overdue with. No one sender ever has more.
	Workers int
	Pool    Pool
	// Connect is called for each target that joins the pool, and does no I/O.
	Connect func(Target) Sender
}

// Pool is where a destination's batches may go.
type Pool struct {
	// Watch reports the targets, and again whenever they change, until ctx ends.
	Watch func(ctx context.Context, update func([]Target))
	// Prepare, if set, is called once before the first send, while Watch runs.
	Prepare func(ctx context.Context)
	// Fault, if set, says why the targets are unknown or may be out of date.
	Fault func() error
	// History is the time over which shares are kept; five minutes if zero.
	History time.Duration
}

// Target is one place that takes a destination's batches.
type Target struct {
	Name string // differs among the targets of a pool, and holds no secret
	URL  *url.URL
	// Address is the ip:port to connect to. If it is empty, the URL's host is.
	Address string
	Weight  int
	Backup  bool
	// Group is the same for the addresses of one name, which share one Weight.
	Group string
}

// Single is the output of a destination that has no list of endpoints.
func Single(name string, newEncoder func() Encoder, workers int, sender Sender) Output {
	return Output{
		NewEncoder: newEncoder, Workers: workers, Connect: func(Target) Sender { return sender },
		Pool: Pool{Watch: func(_ context.Context, update func([]Target)) { update([]Target{{Name: name, Weight: 1}}) }},
	}
}

// Encoder appends an event to a batch. Any run of its outputs is a valid batch,
// which lets a refused one be split without encoding it again. An event that the
// protocol cannot carry is dead-lettered with the refusal, and what was appended
// for it is ignored.
type Encoder func(batch []byte, e *event.Event) ([]byte, *Refusal)

// JSONLines is a NewEncoder for destinations that take one JSON event a line.
func JSONLines() Encoder {
	var json render.JSON
	return func(batch []byte, e *event.Event) ([]byte, *Refusal) {
		return append(json.Append(batch, e), '\n'), nil
	}
}
