package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"spillway/gateway"
	"spillway/internal/admin"
	"spillway/internal/broker"
	"spillway/internal/config"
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
	// configFile is read again at a reload.
	configFile string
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

	config admin.Config

	// Once running is set, the pointers above are settled. The rest is changed only
	// by serve, which holds changing then.
	changing          sync.RWMutex
	chores            chan func() // for serve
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
	n.operations, n.chores = control.NewServer(), make(chan func())
	n.config = admin.Config{File: options.configFile, LoadedAt: n.started.UTC()}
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
		Destinations: lanesOf(n.settings.Destinations), Log: n.log,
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
		defer enterStage("admin", "")()
		if n.admin, err = admin.Listen(n.settings.Admin, n, n.operations, n.log); err != nil {
			return fmt.Errorf("admin: %w", err)
		}
	}
	options := gateway.Options{MaxInFlight: int64(n.settings.MaxInFlight), Ready: n.Ready, Log: n.log, Taps: &n.taps, Layout: n.settings.layout(n.spool)}
	if n.gateway = gateway.New(options); !n.opensSources() {
		return nil
	}
	for _, name := range names(n.settings.Sources) {
		if err := n.openSource(name); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) opensSources() bool { return n.role != roleForwarder && n.withSources }

// openSource takes over from the source of that name, if one is running.
func (n *node) openSource(name config.Name) (err error) {
	s, isRunning := n.sources[string(name)]
	if !isRunning {
		s.intake = n.gateway.NewIntake(string(name))
	}
	defer enterStage("source", string(name))()
	s.intake.Predecessor = s.Listener
	if s.Listener, err = n.settings.Sources[name].Listen(s.intake); err != nil {
		return fmt.Errorf("source %s: %w", name, err)
	}
	n.changing.Lock()
	defer n.changing.Unlock()
	n.sources[string(name)] = s
	return nil
}

func (n *node) deliver() (err error) {
	n.spool.LogRecovered()
	defer enterStage("broker", "")()
	if n.broker, err = broker.Open(n.settings.NATS, filepath.Join(n.settings.DataDir, "broker"), n.log); err != nil {
		return err
	}
	release, err := n.startDestinations(n.settings.Destinations)
	if err == nil {
		release()
	}
	return err
}

// serve returns when the node has to stop.
func (n *node) serve(hangUps <-chan os.Signal) {
	for {
		notice, changed := n.machine.notice()
		if notice.Phase == lifecycle.Leaving {
			return
		}
		n.spool.SetAdopting(notice.Phase == lifecycle.Serving)
		n.spool.SetHurried(notice.Phase == lifecycle.AtRisk)
		select {
		case <-changed:
		case <-hangUps:
			_, _ = n.reload() // it has logged the outcome
		case chore := <-n.chores:
			chore()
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
