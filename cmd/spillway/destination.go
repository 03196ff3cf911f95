package main

import (
	"context"
	"log/slog"
	"math"
	"path/filepath"
	"sync/atomic"
	"time"

	"spillway/forwarder"
	"spillway/internal/admin"
	"spillway/internal/broker"
	"spillway/internal/operate"
	"spillway/internal/relay"
	"spillway/spool"
	"spillway/spool/disk"
)

const (
	// lastDeliveries is how long a stopping node goes on feeding a healthy
	// destination, which is enough to leave nothing behind unless there is a backlog.
	lastDeliveries = 2 * time.Second
	// lastAnswers bounds each wait of a stopping node for a cluster.
	lastAnswers = 3 * time.Second
)

// destination is the way from one lane to its endpoints.
type destination struct {
	lanes  spool.Lanes
	stream *broker.Stream
	relay  *relay.Relay

	// A gateway has none of these. Other roles have an inbox with the embedded
	// broker, and a puller with a cluster.
	inbox     *broker.Inbox
	puller    *broker.Puller
	forwarder *forwarder.Forwarder

	operated operate.Destination
	emptying atomic.Bool // a stop or a drain is waiting
}

func startDestination(name, dataDir string, settings forwarder.Destination, lanes spool.Lanes, b *broker.Broker, role role, log *slog.Logger) (*destination, error) {
	ctx, log := context.Background(), log.With("destination", name)
	dir := filepath.Join(dataDir, "destinations", name)
	valve, err := operate.OpenValve(disk.OS{}, dir)
	if err != nil {
		return nil, err
	}
	defer enterStage("relay", name)()
	stream, err := b.OpenStream(ctx, name, lanes.Queue.Order())
	if err != nil {
		return nil, err
	}
	d := &destination{lanes: lanes, stream: stream, relay: relay.Start(lanes, stream, log)}
	enterStage("destination", name)
	options := forwarder.Options{
		Env:         forwarder.Env{Name: name, Dir: dir, Log: log, Hurried: d.hurried},
		Destination: settings, DeadLetters: lanes.Dead, StartPaused: valve.Paused(),
	}
	switch {
	case !stream.Durable():
		if d.inbox, err = stream.Consume(ctx, d.relay); err != nil {
			break
		}
		options.Ahead, options.Deliveries, options.Stalled = d.inbox.Ahead, d.inbox.Deliveries, d.relay.Recall
		if d.forwarder, err = forwarder.Start(options); err != nil {
			d.inbox.Close()
		}
	case role != roleGateway:
		d.puller = stream.NewPuller(lanes.Dead)
		options.Deliveries = d.puller.Deliveries
		if d.forwarder, err = forwarder.Start(options); err == nil {
			d.puller.Start(d.forwarder.Failing)
		}
	}
	if err != nil {
		d.relay.Stop(ctx)
		stream.Close(ctx)
		return nil, err
	}
	d.openToOperator(valve, settings.Shared().Lanes.DeadLetters.MaxAge.Std())
	if d.operated.Valve.Paused() {
		log.Warn("the destination is paused, so its events queue up until `spillway queue resume`")
	}
	return d, nil
}

func (d *destination) openToOperator(valve *operate.Valve, maxAge time.Duration) {
	d.operated = operate.Destination{Lanes: d.lanes, MaxAge: maxAge}
	if d.forwarder != nil {
		d.operated.Valve = valve
		valve.Control(d.forwarder.SetPaused)
	}
	if d.stream.Durable() {
		d.operated.Cluster = &broker.Emptier{Stream: d.stream, Own: d.puller, DeadLetters: d.lanes.Dead}
		d.operated.RelayFault = d.relay.Fault
	}
}

func (d *destination) status() admin.Destination {
	status := admin.DestinationStatus(d.lanes)
	if d.forwarder != nil {
		status.AddForwarder(d.forwarder)
	}
	status.StreamBytes = d.relay.WindowBytes()
	if status.Paused = d.operated.Valve.Paused(); d.stream.Durable() {
		status.AddPulled(d.operated.Cluster.Stats())
		status.Cluster = admin.ClusterStatus(d.stream.Status(), d.relay.Fault())
		status.StreamBytes = status.Cluster.Bytes
	}
	if d.puller != nil {
		status.AddPulled(d.puller.Stats())
	}
	return status
}

func (d *destination) hurried() bool { return d.emptying.Load() || d.lanes.Queue.Awaited() }

// waiting is zero only if the broker holds no event that the lane no longer
// counts. A cluster counts frames, so any other figure is a lower bound.
func (d *destination) waiting(ctx context.Context) (int64, error) {
	if !d.stream.Durable() {
		return 0, nil
	}
	return d.stream.Waiting(ctx)
}

// flowing reports whether the lane has events and a place that takes them.
func (d *destination) flowing() bool {
	if d.lanes.Queue.Stats().Queued == 0 {
		return false
	}
	if d.stream.Durable() {
		return d.relay.Fault() == nil
	}
	return !d.forwarder.Failing()
}

// stop empties the lane for up to half of ctx's time, and waits for publishes and
// sends under way for the rest.
func (d *destination) stop(ctx context.Context) {
	d.emptying.Store(true)
	feeding, cancel := share(ctx, 2, lastDeliveries)
	defer cancel()
	for feeding.Err() == nil && d.flowing() {
		time.Sleep(5 * time.Millisecond)
	}
	publishing, cancel := share(ctx, 3, lastAnswers)
	defer cancel()
	d.relay.Stop(publishing)
	switch {
	case d.inbox != nil:
		d.forwarder.Stop(ctx)
		d.inbox.Close()
	case d.puller != nil:
		d.stopPulling(ctx)
	}
	closing, cancel := share(ctx, 1, lastAnswers)
	defer cancel()
	d.stream.Close(closing)
}

// stopPulling keeps some of ctx's time for telling the cluster what became of the frames.
func (d *destination) stopPulling(ctx context.Context) {
	pulling, cancel := share(ctx, 2, lastAnswers)
	defer cancel()
	d.puller.StopPulling(pulling)
	left := timeLeft(ctx)
	sending, cancel := context.WithTimeout(ctx, left-min(left/2, lastAnswers))
	defer cancel()
	d.forwarder.Stop(sending)
	acking, cancel := share(ctx, 1, lastAnswers)
	defer cancel()
	d.puller.Close(acking)
}

// share returns one of that many parts of ctx's time, up to limit.
func share(ctx context.Context, parts int, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(limit, timeLeft(ctx)/time.Duration(parts)))
}

func timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return math.MaxInt64
}
