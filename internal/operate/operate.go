// Package operate does to a node's backlogs what an operator asks.
//
// Invariants:
//   - An event leaves a backlog for another only once it is as safe there as it
//     was here. A crash between the two leaves it in both, under one id.
//   - An operation covers what a backlog held when it began, so it ends.
//   - One operation at a time takes from a backlog.
package operate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"spillway/internal/broker"
	"spillway/internal/control"
	"spillway/internal/routing"
	"spillway/spool"
)

// The operations.
const (
	List   control.Operation[ListRequest, Listing]   = "list"
	Print  control.Operation[PrintRequest, Result]   = "print"
	Verify control.Operation[VerifyRequest, Result]  = "verify"
	Move   control.Operation[MoveRequest, Result]    = "move"
	Clear  control.Operation[ClearRequest, Result]   = "clear"
	Pause  control.Operation[PauseRequest, struct{}] = "pause"
)

// Destination is a destination of the config.
type Destination struct {
	Lanes spool.Lanes
	// MaxAge is that of its dead letters, or 0.
	MaxAge time.Duration
	// Valve is nil on a node that delivers nothing.
	Valve *Valve
	// Cluster and RelayFault are set with an external cluster.
	Cluster    *broker.Emptier
	RelayFault func() error
}

// Operator acts on one node, or reads one directory.
type Operator struct {
	// Table returns the steps in force. It is set before Start, by a node that has any.
	Table func() *routing.Table

	spool *spool.Spool
	log   *slog.Logger

	destinations atomic.Pointer[map[string]*Destination]
	stopExpiring context.CancelFunc

	// The operator's own work ends with open.
	open       context.Context
	close      context.CancelFunc
	background sync.WaitGroup

	mu       sync.Mutex
	turns    map[spool.Stock]chan struct{}
	censuses map[string]*census
}

// New returns an operator that has started nothing.
func New(s *spool.Spool, destinations map[string]*Destination, log *slog.Logger) *Operator {
	o := &Operator{spool: s, log: log, turns: map[spool.Stock]chan struct{}{}, censuses: map[string]*census{}}
	o.open, o.close = context.WithCancel(context.Background())
	o.destinations.Store(&destinations)
	o.stopExpiring = func() {}
	return o
}

// Start has server answer the operations, and applies dead_letters.max_age until Close.
func (o *Operator) Start(server *control.Server) {
	List.Handle(server, o.List)
	Print.Handle(server, o.Print)
	Verify.Handle(server, o.Verify)
	Move.Handle(server, o.Move)
	Clear.Handle(server, o.Clear)
	Pause.HandleBrief(server, o.Pause)
	o.Configure(o.all())
}

// Configure replaces the destinations, for the operations that begin from now on.
// It may not run beside another, or Close.
func (o *Operator) Configure(destinations map[string]*Destination) {
	o.stopExpiring()
	o.destinations.Store(&destinations)
	var ctx context.Context
	ctx, o.stopExpiring = context.WithCancel(o.open)
	for name, d := range destinations {
		if d.MaxAge > 0 {
			o.background.Go(func() { o.keepExpiring(ctx, name, d) })
		}
	}
}

func (o *Operator) all() map[string]*Destination { return *o.destinations.Load() }

// Close ends the operator's own work. That of its callers ends with their server.
func (o *Operator) Close() {
	o.mu.Lock()
	o.close()
	o.mu.Unlock()
	o.background.Wait()
}

func (o *Operator) configured(name string) (*Destination, error) {
	if d := o.all()[name]; d != nil {
		return d, nil
	}
	return nil, fmt.Errorf("this node's config has no destination %q; it has %s", name, strings.Join(slices.Sorted(maps.Keys(o.all())), ", "))
}

// stock also finds those of destinations that have left the config.
func (o *Operator) stock(ctx context.Context, s Selection) (spool.Stock, error) {
	if !s.DeadLetters && s.filters() {
		return spool.Stock{}, errors.New("only dead letters have a reason and a detail")
	}
	if !o.spool.HasLanes(s.Destination) {
		if names, err := o.spool.Names(ctx); err != nil {
			return spool.Stock{}, fmt.Errorf("this node has no destination %q, but has %s; the bucket: %w", s.Destination, strings.Join(names, ", "), err)
		} else if !slices.Contains(names, s.Destination) {
			return spool.Stock{}, fmt.Errorf("there is no destination %q; there is %s", s.Destination, strings.Join(names, ", "))
		}
	}
	if s.DeadLetters {
		return o.spool.DeadLetters(s.Destination), nil
	}
	return o.spool.Queue(s.Destination), nil
}
