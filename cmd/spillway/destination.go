package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync/atomic"
	"time"

	"spillway/forwarder"
	"spillway/internal/admin"
	"spillway/internal/broker"
	"spillway/internal/config"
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
	kind   string
	lanes  spool.Lanes
	valve  *operate.Valve
	stream *broker.Stream
	relay  *relay.Relay

	// A gateway has none of these. Other roles have an inbox with the embedded
	// broker, and a puller with a cluster.
	inbox     *broker.Inbox
	puller    *broker.Puller
	forwarder *forwarder.Forwarder

	operated operate.Destination
	emptying atomic.Bool // a stop or a drain is waiting
	stopped  bool
	// replaced is the counts of those that a reload has replaced by this one.
	replaced admin.Destination
}

// startDestinations starts those that are not running. They deliver nothing until release is called.
func (n *node) startDestinations(wanted map[config.Name]forwarder.Destination) (release func(), err error) {
	var holds []func()
	for _, name := range names(wanted) {
		earlier := n.destinations[string(name)]
		if earlier != nil && !earlier.stopped {
			continue
		}
		d, startErr := n.startDestination(string(name), wanted[name], earlier)
		if startErr != nil {
			err = errors.Join(err, fmt.Errorf("destination %s: %w", name, startErr))
			continue
		}
		holds = append(holds, d.operated.Valve.Hold())
		if d.forwarder != nil {
			d.valve.Control(d.forwarder.SetPaused)
		}
		n.changing.Lock()
		n.destinations[string(name)] = d
		n.changing.Unlock()
	}
	return func() {
		for _, release := range holds {
			release()
		}
	}, err
}

// startDestination leaves the forwarder paused. It carries on from earlier, which may be nil.
func (n *node) startDestination(name string, settings forwarder.Destination, earlier *destination) (_ *destination, err error) {
	ctx, log, lanes := context.Background(), n.log.With("destination", name), n.spool.Lanes(name)
	dir := filepath.Join(n.settings.DataDir, "destinations", name)
	d := &destination{kind: typeName(destinationTypes, settings), lanes: lanes}
	if earlier != nil {
		d.valve = earlier.valve
		earlier.addDelivery(&d.replaced)
	} else if d.valve, err = operate.OpenValve(disk.OS{}, dir); err != nil {
		return nil, err
	}
	defer enterStage("relay", name)()
	stream, err := n.broker.OpenStream(ctx, name, lanes.Queue.Order())
	if err != nil {
		return nil, err
	}
	d.stream, d.relay = stream, relay.Start(lanes, stream, log)
	enterStage("destination", name)
	options := forwarder.Options{
		Env:         forwarder.Env{Name: name, Dir: dir, Log: log, Hurried: d.hurried},
		Destination: settings, DeadLetters: lanes.Dead, StartPaused: true,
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
	case n.role != roleGateway:
		d.puller = stream.NewPuller(lanes.Dead)
		if options.Deliveries = d.puller.Deliveries; n.role == roleForwarder {
			options.Tap = n.taps.Destination(name).Bodies // no gateway of its own shows them
		}
		if d.forwarder, err = forwarder.Start(options); err == nil {
			d.puller.Start(d.forwarder.Failing)
		}
	}
	if err != nil {
		d.relay.Stop(ctx)
		d.relay.Rewind()
		stream.Close(ctx)
		return nil, err
	}
	d.openToOperator()
	if d.operated.Valve.Paused() {
		log.Warn("the destination is paused, so its events queue up until `spillway queue resume`")
	}
	return d, nil
}

func (d *destination) openToOperator() {
	d.operated = operate.Destination{Lanes: d.lanes}
	if d.forwarder != nil {
		d.operated.Valve = d.valve
	}
	if d.stream.Durable() {
		d.operated.Cluster = &broker.Emptier{Stream: d.stream, Own: d.puller, DeadLetters: d.lanes.Dead}
		d.operated.RelayFault = d.relay.Fault
	}
}

func (d *destination) status() admin.Destination {
	status := admin.DestinationStatus(d.lanes)
	status.Type, status.Paused = d.kind, d.operated.Valve.Paused()
	d.addDelivery(&status)
	return status
}

// addDelivery adds all that the lanes do not know.
func (d *destination) addDelivery(status *admin.Destination) {
	if d.forwarder != nil {
		status.AddForwarder(d.forwarder)
	}
	status.StreamBytes = d.relay.WindowBytes()
	if d.stream.Durable() {
		status.Cluster = admin.ClusterStatus(d.stream.Status(), d.relay.Fault())
		status.StreamBytes = status.Cluster.Bytes
		status.AddPulled(d.operated.Cluster.Stats())
	}
	if d.puller != nil {
		status.AddPulled(d.puller.Stats())
	}
	status.AddReplaced(&d.replaced)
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
	for feeding.Err() == nil && !d.stopped && d.flowing() {
		time.Sleep(5 * time.Millisecond)
	}
	d.halt(ctx)
}

// halt waits only for the publishes and sends that are under way.
func (d *destination) halt(ctx context.Context) {
	if d.stopped {
		return
	}
	d.stopped = true
	d.emptying.Store(true)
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
