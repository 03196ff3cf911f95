package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"spillway/gateway"
	"spillway/internal/config"
)

// fixedAtStart are the node's own keys that a reload cannot change.
var fixedAtStart = []string{"data_dir", "min_free_disk", "max_in_flight", "admin", "shutdown", "nats", "bucket", "aws"}

// reloadPlan is the way from the running config to the next. A part that is in no list stays as it is.
type reloadPlan struct {
	closedSources, openedSources, renewedSources                []config.Name
	removedDestinations, addedDestinations, changedDestinations []config.Name
	// summary says it in words, and is empty if the file says what it said before.
	summary []string
}

// planReload fails if any change needs a restart, and names them all.
func (n *node) planReload(next *settings) (p reloadPlan, err error) {
	changes := n.settings.values.ChangesTo(next.values)
	fixed := changes.Under(fixedAtStart...)
	if n.opensSources() {
		fixed = append(fixed, p.planSources(n, next, changes)...)
	}
	fixed = append(fixed, p.planDestinations(n, next, changes)...)
	for _, key := range []string{"routes", "notifications"} {
		if len(changes.Under(key)) > 0 {
			p.summary = append(p.summary, "changed "+key)
		}
	}
	if len(fixed) > 0 {
		return p, errors.New("a restart is needed to change " + strings.Join(fixed, ", "))
	}
	return p, nil
}

func namesInEither[T any](a, b map[config.Name]T) []config.Name {
	return slices.Compact(slices.Sorted(slices.Values(append(names(a), names(b)...))))
}

func (p *reloadPlan) say(deed, kind string, name config.Name) {
	p.summary = append(p.summary, fmt.Sprint(deed, " ", kind, " ", name))
}

func (p *reloadPlan) planSources(n *node, next *settings, changes config.Changes) (fixed config.Changes) {
	for _, name := range namesInEither(n.settings.Sources, next.Sources) {
		key := "sources." + string(name)
		running, isRunning := n.sources[string(name)]
		renewable, canRenew := running.Listener.(gateway.Renewable)
		switch changed := changes.Under(key); {
		case !isRunning && next.Sources[name] == nil, isRunning && len(changed) == 0:
		case !isRunning:
			p.openedSources = append(p.openedSources, name)
			p.say("added", "source", name)
		case next.Sources[name] == nil:
			p.closedSources = append(p.closedSources, name)
			p.say("removed", "source", name)
		case len(changed.Under(key+".listen")) > 0:
			p.closedSources, p.openedSources = append(p.closedSources, name), append(p.openedSources, name)
			p.say("moved", "source", name)
		case canRenew:
			for _, ofTheSocket := range append(renewable.SocketKeys(), "type") {
				fixed = append(fixed, changed.Under(key+"."+ofTheSocket)...)
			}
			p.renewedSources = append(p.renewedSources, name)
			p.say("changed", "source", name)
		default:
			fixed = append(fixed, changed...)
		}
	}
	return fixed
}

func (p *reloadPlan) planDestinations(n *node, next *settings, changes config.Changes) (fixed config.Changes) {
	for _, name := range namesInEither(n.settings.Destinations, next.Destinations) {
		key := "destinations." + string(name)
		// These are the gateway's and the spool's to apply, with no pause in delivery.
		beforeDelivery := []string{key + ".steps", key + ".dead_letters", key + ".queue.max_size", key + ".queue.when_full", key + ".queue.compression"}
		switch changed := changes.Under(key); {
		case len(changed) == 0:
			continue
		case next.Destinations[name] == nil:
			p.removedDestinations = append(p.removedDestinations, name)
			p.say("removed", "destination", name)
			continue
		case n.settings.Destinations[name] == nil:
			p.addedDestinations = append(p.addedDestinations, name)
			p.say("added", "destination", name)
		case len(changed.Without(beforeDelivery...)) > 0:
			p.changedDestinations = append(p.changedDestinations, name)
			fallthrough
		default:
			fixed = append(fixed, changed.Under(key+".queue.mode")...)
			p.say("changed", "destination", name)
		}
		if !n.gateway.Suits(int64(next.Destinations[name].Shared().Lanes.Queue.MaxSize)) {
			fixed = append(fixed, key+".queue.max_size (to less than the running sources have sized their batches for)")
		}
	}
	return fixed
}
