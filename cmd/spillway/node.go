package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"spillway/gateway"
	"spillway/internal/admin"
	"spillway/internal/broker"
	"spillway/internal/control"
	"spillway/internal/httpserve"
	"spillway/internal/lifecycle"
	"spillway/internal/operate"
	"spillway/internal/tap"
	"spillway/spool"
	"spillway/spool/bucket"
	"spillway/spool/disk"
)

var (
	errStarting = errors.New("the node is starting")
	errStopping = errors.New("the node is stopping")
	errDisk     = errors.New("the node cannot write to its disk; its log has the cause")
)

// role is which half of the work a node does. Every role has lanes and relays.
type role string

const (
	roleAll       role = "all"
	roleGateway   role = "gateway"
	roleForwarder role = "forwarder"
)

type nodeOptions struct {
	role                   role
	machine                *machine
	withSources, withAdmin bool
	// drains waits for all nodes' backlogs, and so has to know of them.
	drains bool
}

// node is a running spillway.
type node struct {
	nodeOptions
	settings *settings
	log      *slog.Logger
	started  time.Time

	spool        *spool.Spool
	broker       *broker.Broker
	gateway      *gateway.Gateway
	admin        *httpserve.Server
	operations   *control.Server
	operator     *operate.Operator
	taps         tap.Hub
	watch        watch
	sources      map[string]source
	destinations map[string]*destination

	// The maps and pointers above are settled once running is set.
	running, stopping atomic.Bool
	// leftNothing means that a stop has left no event only on this disk.
	leftNothing bool
}

type source struct {
	gateway.Listener
	intake *gateway.Intake
}

// startNode opens every port before it delivers anything, so that a start that
// fails has done nothing but say why.
func startNode(s *settings, options nodeOptions, log *slog.Logger) (*node, error) {
	n := &node{nodeOptions: options, settings: s, log: log, started: time.Now(), sources: map[string]source{}, destinations: map[string]*destination{}}
	n.operations = control.NewServer()
	for _, step := range []func() error{n.openSpool, n.prepareWatch, n.listen, n.deliver, n.operate} {
		if err := step(); err != nil {
			n.abandon()
			return nil, err
		}
	}
	n.stopping.Store(n.machine.isLeaving())
	n.running.Store(true)
	n.startWatch()
	for _, name := range slices.Sorted(maps.Keys(n.sources)) {
		log.Info("listening", "source", name, "address", n.sources[name].Addr())
	}
	if n.admin != nil {
		log.Info("ready", "version", version(), "admin", n.admin.Addr(), "data_dir", s.DataDir)
	}
	return n, nil
}

func (n *node) openSpool() (err error) {
	options := spool.Options{
		FS: disk.OS{}, Dir: n.settings.DataDir, MinFreeDisk: int64(n.settings.MinFreeDisk),
		Destinations: map[string]spool.Settings{}, Log: n.log,
	}
	for name, d := range n.settings.Destinations {
		options.Destinations[string(name)] = d.Shared().Lanes
	}
	if b := n.settings.Bucket; b != nil {
		options.Bucket = &spool.BucketOptions{MaxSize: int64(b.MaxSize), UploadAfter: b.UploadAfter.Std(), AdoptAfter: b.AdoptAfter.Std(), CountLiveNodes: n.drains}
		if options.Bucket.Store, err = bucket.Open(b); err != nil {
			return err
		}
	}
	defer enterStage("spool", "")()
	n.spool, err = spool.Open(options)
	return err
}

func (n *node) listen() (err error) {
	if n.withAdmin {
		if n.admin, err = admin.Listen(n.settings.Admin, n, n.operations, n.log); err != nil {
			return fmt.Errorf("admin: %w", err)
		}
	}
	options := gateway.Options{MaxInFlight: int64(n.settings.MaxInFlight), Ready: n.Ready, Log: n.log, Layout: n.settings.layout(n.spool)}
	if n.gateway = gateway.New(options); n.role == roleForwarder || !n.withSources {
		return nil
	}
	for _, name := range names(n.settings.Sources) {
		intake := n.gateway.NewIntake(string(name))
		leave := enterStage("source", string(name))
		listener, err := n.settings.Sources[name].Listen(intake)
		leave()
		if err != nil {
			return fmt.Errorf("source %s: %w", name, err)
		}
		n.sources[string(name)] = source{listener, intake}
	}
	return nil
}

func (n *node) deliver() (err error) {
	n.spool.LogRecovered()
	defer enterStage("broker", "")()
	if n.broker, err = broker.Open(n.settings.NATS, filepath.Join(n.settings.DataDir, "broker"), n.log); err != nil {
		return err
	}
	for name, s := range n.settings.Destinations {
		d, err := startDestination(string(name), n.settings.DataDir, s, n.spool.Lanes(string(name)), n.broker, n.role, n.log)
		if err != nil {
			return fmt.Errorf("destination %s: %w", name, err)
		}
		n.destinations[string(name)] = d
	}
	return nil
}

// serve returns when the node has to stop.
func (n *node) serve() {
	for {
		notice, changed := n.machine.notice()
		if notice.Phase == lifecycle.Leaving {
			return
		}
		n.spool.SetAdopting(notice.Phase == lifecycle.Serving)
		n.spool.SetHurried(notice.Phase == lifecycle.AtRisk)
		select {
		case <-changed:
		case <-n.machine.signalled.Done():
			return
		}
	}
}

// Ready implements admin.Node. No destination has a say in it.
func (n *node) Ready() error {
	switch {
	case n.stopping.Load():
		return errStopping
	case !n.running.Load():
		return errStarting
	case n.spool.Fault() != nil:
		return errDisk
	}
	return nil
}
