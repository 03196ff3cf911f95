package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"spillway/forwarder"
	"spillway/gateway"
	"spillway/internal/admin"
	"spillway/internal/config"
	"spillway/internal/control"
	"spillway/internal/wait"
	"spillway/internal/words"
	"spillway/spool"
)

// lastOfAPart is how long a source or a destination that a reload replaces has to finish what is under way.
const lastOfAPart = 10 * time.Second

const reloadOperation control.Operation[struct{}, reloadResult] = "reload"

type reloadResult struct {
	Changes []string `json:"changes"`
}

type reloadCmd struct {
	adminFlags `embed:""`
}

func (reloadCmd) Help() string {
	return "The node reads its own config file again, as on SIGHUP. A config with a fault, or with a change that needs a restart, is refused whole."
}

func (c *reloadCmd) Run(ctx context.Context) error {
	result, err := callNode(ctx, c.adminFlags, reloadOperation, struct{}{}, newScreen("reloading"))
	if err != nil {
		return err
	}
	_, err = fmt.Println(words.Printable(result.String()))
	return err
}

func (r reloadResult) String() string {
	return strings.Join(append([]string{"reloaded"}, r.Changes...), "; ")
}

// askToReload has serve do it, so that a reload never meets a stop or another reload.
func (n *node) askToReload(ctx context.Context, _ struct{}, _ control.Reporter) (result reloadResult, err error) {
	if n.configFile == "" {
		return result, errNoConfigFile
	}
	done := make(chan struct{})
	select {
	case n.chores <- func() { result, err = n.reload(); close(done) }:
		<-done
		return result, err
	case <-ctx.Done():
		return reloadResult{}, ctx.Err()
	}
}

var errNoConfigFile = errors.New("this node has no config file to read again")

func (n *node) reload() (reloadResult, error) {
	result, err := n.applyConfigFile()
	n.changing.Lock()
	if err != nil {
		n.config.Error = err.Error()
	} else {
		n.config = admin.Config{File: n.configFile, LoadedAt: time.Now().UTC()}
	}
	n.changing.Unlock() // status must not wait for a log that nobody reads
	if err != nil {
		n.log.Error("cannot reload", "error", err)
	} else {
		n.log.Info(result.String())
	}
	return result, err
}

func (n *node) applyConfigFile() (result reloadResult, err error) {
	if n.configFile == "" {
		return result, errNoConfigFile
	}
	var plan reloadPlan
	next, err := loadConfig(n.configFile)
	if err == nil {
		plan, err = n.planReload(next)
	}
	if err == nil {
		err = n.tryPorts(plan, next)
	}
	var release func()
	if err == nil {
		release, err = n.replaceDestinations(plan, next)
	}
	if err != nil {
		return result, fmt.Errorf("the old config stays in force: %w", err)
	}
	release()

	// A source needs its routes up to its last event, and from its first.
	closed := map[string]source{}
	for _, name := range plan.closedSources {
		closed[string(name)] = n.sources[string(name)]
	}
	closeAll(n.machine.signalled, closed, lastOfAPart, source.Shutdown)
	next.MaxInFlight = n.settings.MaxInFlight // as lowered to fit the memory
	n.changing.Lock()
	n.settings = next
	maps.DeleteFunc(n.sources, func(name string, _ source) bool { return slices.Contains(plan.closedSources, config.Name(name)) })
	n.changing.Unlock()
	oldBatchesEnded := n.gateway.Reconfigure(next.layout(n.spool))
	n.operator.Configure(n.operated())
	n.watch.configure(next.Notifications)
	fitMemoryTo(next)
	for _, name := range slices.Concat(plan.renewedSources, plan.openedSources) {
		err = errors.Join(err, n.openSource(name))
	}

	// A removed destination that is well takes its last events, and leaves no orphans.
	if len(plan.removedDestinations) > 0 {
		wait.Or(n.machine.signalled, lastDeliveries, oldBatchesEnded)
		n.retireDestinations(plan.removedDestinations, (*destination).stop)
		_, forgetErr := n.keepDestinations(next.Destinations, lanesOf(next.Destinations))
		err = errors.Join(err, forgetErr)
	}
	if err != nil {
		return result, fmt.Errorf("the new config is in force, but for this: %w", err)
	}
	return reloadResult{plan.summary}, nil
}

// tryPorts finds a port that cannot be had before anything has changed.
func (n *node) tryPorts(plan reloadPlan, next *settings) (err error) {
	var trial gateway.Trial
	defer trial.Close()
	for _, name := range plan.closedSources {
		trial.WillFree(gateway.SocketsOf(n.settings.Sources[name]))
	}
	for _, name := range plan.openedSources {
		if taken := trial.Open(gateway.SocketsOf(next.Sources[name])); taken != nil {
			err = errors.Join(err, fmt.Errorf("source %s: %w", name, taken))
		}
	}
	return err
}

// replaceDestinations starts those that are new or changed: all, or none. They deliver
// nothing until release is called.
func (n *node) replaceDestinations(plan reloadPlan, next *settings) (release func(), err error) {
	both := maps.Clone(n.settings.Destinations)
	maps.Copy(both, next.Destinations)
	n.retireDestinations(plan.changedDestinations, (*destination).halt)
	// Until nothing can refuse them, new limits and policies must drop no event.
	onTrial := lanesOf(both)
	for name, old := range lanesOf(n.settings.Destinations) {
		old.Queue.Order, old.Queue.DrainRate = onTrial[name].Queue.Order, onTrial[name].Queue.DrainRate
		onTrial[name] = old
	}
	if release, err = n.keepDestinations(both, onTrial); err == nil {
		err = n.spool.Configure(lanesOf(both))
	}
	if err == nil {
		return release, nil
	}
	n.retireDestinations(slices.Concat(plan.changedDestinations, plan.addedDestinations), (*destination).halt)
	release()
	resume, lost := n.keepDestinations(n.settings.Destinations, lanesOf(n.settings.Destinations))
	if resume(); lost != nil {
		err = errors.Join(err, fmt.Errorf("nor could the old settings be taken up again, so events queue up until a reload succeeds: %w", lost))
	}
	return nil, err
}

func (n *node) retireDestinations(which []config.Name, stop func(*destination, context.Context)) {
	named := map[string]*destination{}
	for _, name := range which {
		if d := n.destinations[string(name)]; d != nil {
			named[string(name)] = d
		}
	}
	closeAll(n.machine.signalled, named, lastOfAPart, func(d *destination, ctx context.Context) {
		stop(d, ctx)
		d.relay.Rewind()
	})
}

// keepDestinations gives the spool those lanes, starts each destination that is not running,
// and forgets the rest, which must have been retired.
func (n *node) keepDestinations(wanted map[config.Name]forwarder.Destination, lanes map[string]spool.Settings) (release func(), err error) {
	if err := n.spool.Configure(lanes); err != nil {
		return func() {}, err
	}
	release, err = n.startDestinations(wanted)
	n.changing.Lock()
	maps.DeleteFunc(n.destinations, func(name string, _ *destination) bool { return wanted[config.Name(name)] == nil })
	n.changing.Unlock()
	n.operator.Configure(n.operated())
	return release, err
}
