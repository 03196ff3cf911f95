package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"spillway/internal/control"
	"spillway/internal/operate"
)

type tapCmd struct {
	Name       string `arg:"" help:"A source or a destination."`
	At         string `enum:"either,source,destination" default:"either" placeholder:"KIND" help:"source or destination, where one of each has that name."`
	When       string `short:"w" placeholder:"EXPR" help:"Only events for which this holds, as in a route: 'level == \"error\"'."`
	Limit      uint32 `short:"n" default:"100" placeholder:"N" help:"Stop after N events; by default ${default}. 0 is no limit."`
	Envelope   bool   `help:"Wrap each event with its source, sender, time of arrival and metadata."`
	JSON       bool   `hidden:"" help:"It always is."`
	adminFlags `embed:""`
}

func (tapCmd) Help() string {
	return "At a source, events are as they were sent. At a destination they have been through their steps, and are shown even while its queue is full. A tap never slows the node: on a busy one it shows a sample."
}

func (c *tapCmd) Run(ctx context.Context) error {
	request := operate.TapRequest{When: c.When, Envelope: c.Envelope, Limit: int64(c.Limit)}
	if c.At != "destination" {
		request.Source = c.Name
	}
	if c.At != "source" {
		request.Destination = c.Name
	}
	screen := newScreen("tapping")
	screen.onItem = func(line []byte) error { return errors.Join(screen.print(line), screen.out.Flush()) }
	if _, err := callNode(ctx, c.adminFlags, operate.Tap, request, screen); ctx.Err() == nil {
		return err
	}
	return nil // an interrupt is the usual end
}

// tap takes whichever of the request's source and destination the node has.
func (n *node) tap(ctx context.Context, r operate.TapRequest, report control.Reporter) (operate.Result, error) {
	parts := n.figures()
	_, isSource := parts.Sources[r.Source]
	_, isDestination := parts.Destinations[r.Destination]
	switch {
	case isSource && isDestination:
		return operate.Result{}, errors.New("that is both a source and a destination; choose with --at source or --at destination")
	case isSource:
		r.Destination = ""
		return operate.Watch(ctx, n.taps.Source(r.Source), r, report)
	case isDestination:
		return operate.Watch(ctx, n.taps.Destination(r.Destination), r, report)
	}
	return operate.Result{}, fmt.Errorf("there is nothing of that name to tap; this node has the sources [%s] and the destinations [%s]",
		strings.Join(slices.Sorted(maps.Keys(parts.Sources)), ", "), strings.Join(slices.Sorted(maps.Keys(parts.Destinations)), ", "))
}
