package operate

import (
	"time"

	"spillway/internal/control"
)

const (
	// A census rests this many times as long as it took, so it costs 1% of a core at most.
	censusRest    = 100
	minCensusRest = time.Second
	// maxReasons keeps a status short. The rest are counted together.
	maxReasons = 20
)

// census is the last count of a destination's dead letters.
type census struct {
	byReason map[string]int64 // never changed once set
	// of is what the lane's ledger was then.
	of      [2]int64
	running bool
	nextAt  time.Time
}

// Reasons returns the last count of a destination's dead letters by reason, and
// has them counted again in the background if they have changed. It never waits.
func (o *Operator) Reasons(destination string) map[string]int64 {
	d, err := o.configured(destination)
	if err != nil {
		return nil
	}
	stats := d.Lanes.Dead.Stats()
	if stats.Queued == 0 {
		return map[string]int64{}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	c := o.censuses[destination]
	if c == nil {
		c = &census{byReason: map[string]int64{}}
		o.censuses[destination] = c
	}
	if ledger := [2]int64{stats.Accepted + stats.TakenOver, stats.Queued}; ledger != c.of && !c.running && time.Now().After(c.nextAt) && o.open.Err() == nil {
		c.running = true
		o.background.Go(func() { o.takeCensus(destination, c, ledger) })
	}
	return c.byReason
}

func (o *Operator) takeCensus(destination string, c *census, ledger [2]int64) {
	began := time.Now()
	listing, err := o.List(o.open, ListRequest{Selection: Selection{Destination: destination, DeadLetters: true}, GroupBy: "reason"}, control.Unwatched{})
	byReason := map[string]int64{}
	for i, group := range listing.Groups {
		if i >= maxReasons {
			group.Key = otherKey
		}
		byReason[group.Key] += group.Events
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	c.running, c.nextAt = false, time.Now().Add(max(censusRest*time.Since(began), minCensusRest))
	if err == nil {
		c.byReason, c.of = byReason, ledger
	}
}
