package forwarder

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"spillway/internal/dial"
	"spillway/internal/latency"
)

// State is what an endpoint is doing.
type State string

// The states. The first four are healthy.
const (
	Searching State = "searching" // stands in for the endpoints until the pool has reported
	Active    State = "active"
	Standby   State = "standby" // a backup that is not needed
	Drained   State = "drained" // its weight is 0
	Holding   State = "holding" // in service, but some events keep failing
	Slow      State = "slow"
	Failing   State = "failing"
)

// EndpointStatus is what an operator sees of an endpoint.
type EndpointStatus struct {
	Name    string `json:"name"`
	State   State  `json:"state"`
	Healthy bool   `json:"healthy"`
	Weight  int    `json:"weight"`
	Backup  bool   `json:"backup,omitempty"`
	// Share is its fraction of the bytes of the history, and DueShare that of the weights in service.
	Share          float64 `json:"share"`
	DueShare       float64 `json:"due_share"`
	LatencySeconds float64 `json:"latency_seconds"`
	LastError      string  `json:"last_error,omitempty"`
	Batches        int64   `json:"batches"`
	Failures       int64   `json:"failures"`
	Unconfirmed    int     `json:"unconfirmed_batches"`
}

// Totals count sends.
type Totals struct{ Batches, Failures int64 }

// Report covers all endpoints, those that have left included, so its counts never fall.
type Report struct {
	Totals
	// SendTime is that of each accepted batch. Lag runs from the arrival of a frame's
	// first event to the confirmation of the frame, or of a part of it.
	SendTime, Lag latency.Histogram
	// Unconfirmed is the events that were sent and await a late confirmation.
	Unconfirmed int64
	LastError   string
	LastErrorAt time.Time
}

// Report returns what has become of the sends so far.
func (f *Forwarder) Report() Report {
	f.balancer.mu.Lock()
	defer f.balancer.mu.Unlock()
	report := f.balancer.report
	report.Unconfirmed = f.unsettled.events.Load()
	return report
}

func (b *balancer) confirmed(arrived time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.report.Lag.Observe(time.Since(arrived))
}

// Endpoints returns the state of each endpoint. If the pool is in trouble or
// empty, a last entry named "discovery" says why.
func (f *Forwarder) Endpoints() []EndpointStatus { return f.balancer.status() }

// Failing reports whether no endpoint is taking events. A pool that has yet to
// make its first report is not failing.
func (f *Forwarder) Failing() bool { return f.Paused() || f.balancer.failing() }

func (b *balancer) failing() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reported && !slices.ContainsFunc(b.endpoints, func(e *endpoint) bool {
		return e.due > 0 && e.complaint == nil
	})
}

func (b *balancer) status() []EndpointStatus {
	var trouble error
	if b.output.Pool.Fault != nil {
		trouble = b.output.Pool.Fault()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	all := max(b.sentTo(b.endpoints, time.Now()), 1)
	statuses := make([]EndpointStatus, 0, len(b.endpoints))
	for _, e := range b.endpoints {
		if b.isOtherFamily(e) {
			continue
		}
		state, cause := e.state()
		status := EndpointStatus{
			Name: e.Name, State: state, Healthy: cause == nil, Weight: e.Weight, Backup: e.Backup,
			Share: float64(e.sent.total) / float64(all), DueShare: e.due, LatencySeconds: e.latency.Seconds(),
			Batches: e.counts.Batches, Failures: e.counts.Failures, Unconfirmed: e.unconfirmed,
		}
		if cause != nil {
			status.LastError = dial.Explain(cause)
		}
		statuses = append(statuses, status)
	}
	if trouble == nil && len(statuses) == 0 {
		if !b.reported {
			return append(statuses, EndpointStatus{Name: "discovery", State: Searching, Healthy: true})
		}
		trouble = errors.New("no endpoint is known")
	}
	if trouble != nil {
		statuses = append(statuses, EndpointStatus{Name: "discovery", State: Failing, LastError: dial.Explain(trouble)})
	}
	return statuses
}

func (e *endpoint) state() (State, error) {
	switch fault := cmp.Or(e.fault, e.complaint); {
	case e.Weight == 0:
		return Drained, nil
	case e.fit() && e.holding != nil:
		return Holding, e.holding
	case fault != nil:
		return Failing, fault
	case e.slow:
		return Slow, errSlow
	case e.due == 0:
		return Standby, nil
	}
	return Active, nil
}

// isOtherFamily reports whether e is an address that has never worked, of a name
// that may well work over the other version of IP. That is usual, and no alarm.
func (b *balancer) isOtherFamily(e *endpoint) bool {
	if e.fault == nil || e.counts.Batches > 0 || e.Group == "" {
		return false
	}
	return slices.ContainsFunc(b.endpoints, func(other *endpoint) bool {
		return other.Group == e.Group && other.fault == nil && isIPv4(other.Address) != isIPv4(e.Address)
	})
}

func isIPv4(address string) bool {
	parsed, _ := netip.ParseAddrPort(address)
	return parsed.Addr().Is4()
}
