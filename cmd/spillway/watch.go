package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"spillway/internal/admin"
	"spillway/internal/config"
	"spillway/internal/monitor"
	"spillway/internal/notify"
)

// lastNotices bounds how long a stop waits for webhooks.
const lastNotices = 2 * time.Second

// watch is the part of a node that looks at the rest.
type watch struct {
	host     string
	monitor  *monitor.Monitor
	notifier *notify.Notifier

	stop    context.CancelFunc
	running sync.WaitGroup
}

func (n *node) prepareWatch() error {
	host, _ := os.Hostname()
	dir, _ := filepath.Abs(n.settings.DataDir)
	n.watch.host, n.watch.stop = host, func() {}
	n.watch.monitor = monitor.New(n.figures, n.settings.Notifications.QueuePercent)
	n.watch.notifier = notify.New(n.settings.Notifications, notify.Options{
		Host: host, Node: fmt.Sprintf("%.64s-%08x", host, crc32.ChecksumIEEE([]byte(dir))),
		RecordFile: filepath.Join(dir, "notified.json"), Log: n.log,
	})
	return nil
}

func (w *watch) configure(s notify.Settings) {
	w.monitor.SetQueuePercent(s.QueuePercent)
	w.notifier.Configure(s)
}

func (n *node) startWatch() {
	w := &n.watch
	var ctx context.Context
	ctx, w.stop = context.WithCancel(context.Background())
	defer enterStage("admin", "")()
	w.running.Go(func() { w.monitor.Run(ctx, func(status admin.Status) { w.notifier.Update(status.Problems) }) })
}

// closeWatch sends the node's last word. handOver is why it left events that its disk may not keep.
func (n *node) closeWatch(handOver error, isGoneForGood bool) {
	w := &n.watch
	w.stop()
	w.running.Wait()
	if handOver != nil {
		w.notifier.Announce(admin.Problem{Kind: admin.HandOverFailed, Critical: true, Summary: "the hand-over failed: " + handOver.Error(), Since: time.Now().UTC()})
	} else if isGoneForGood {
		w.notifier.Retire()
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastNotices)
	defer cancel()
	w.notifier.Close(ctx)
}

// Status implements admin.Node.
func (n *node) Status() admin.Status { return n.watch.monitor.Status() }

// History implements admin.Node.
func (n *node) History(after int64) admin.History { return n.watch.monitor.History(after) }

// figures is the status, less what follows from it over time.
func (n *node) figures() admin.Status {
	n.changing.RLock()
	defer n.changing.RUnlock()
	status := admin.Status{
		Config:  n.config,
		Version: version(), Host: n.watch.host, Role: string(n.role), Ready: true, UptimeSeconds: int64(time.Since(n.started).Seconds()),
		FreeDiskBytes: n.spool.FreeBytes(), MinFreeDiskBytes: n.spool.MinFreeDisk, DiskFailing: n.spool.Fault() != nil,
		Orphans: n.spool.Orphans(), Bucket: n.spool.Bucket(), AWS: n.machine.status(), Webhooks: n.watch.notifier.Status(),
		Broker: admin.Broker{Kind: "embedded"}, Sources: map[string]admin.Source{}, Destinations: map[string]admin.Destination{},
	}
	if cluster := n.settings.NATS; cluster != nil {
		status.Broker.Kind = "cluster"
		for _, url := range cluster.URLs {
			status.Broker.Servers = append(status.Broker.Servers, url.String())
		}
	}
	if err := n.Ready(); err != nil {
		status.Ready, status.NotReady = false, err.Error()
	}
	if !n.running.Load() {
		return status
	}
	status.InFlightBytes = n.gateway.InFlight()
	for _, name := range slices.Sorted(maps.Keys(n.destinations)) {
		d := n.destinations[name].status()
		d.DeadLetters.ByReason = n.operator.Reasons(name)
		if status.Destinations[name] = d; d.Cluster != nil && status.Broker.Error == "" {
			status.Broker.Error = d.Cluster.Fault
		}
	}
	for name, s := range n.sources {
		source := admin.SourceStatus(s.Addr(), &s.intake.Counters)
		source.Type = typeName(sourceTypes, n.settings.Sources[config.Name(name)])
		status.Sources[name] = source
	}
	status.AddRouting(n.gateway.Table())
	return status
}

func typeName[T any](types map[string]T, settings T) string {
	for name, example := range types {
		if reflect.TypeOf(example) == reflect.TypeOf(settings) {
			return name
		}
	}
	return ""
}
