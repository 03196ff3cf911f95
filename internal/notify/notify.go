// Package notify tells webhooks of a node's problems: once when each starts, and
// once when it clears.
//
// Each webhook has a record of what it has been told, which outlives a restart, and
// is brought up to date for as long as that takes. One that is away holds up no other.
package notify

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"spillway/internal/admin"
	"spillway/internal/config"
	"spillway/internal/dial"
	"spillway/internal/wait"
)

// Options describe the node that is reported on.
type Options struct {
	Host string
	// Node differs among nodes, and is the same after a restart.
	Node string
	// RecordFile keeps what has been told.
	RecordFile string
	Log        *slog.Logger
}

// Notifier is safe for concurrent use.
type Notifier struct {
	options  Options
	stopping context.Context
	stop     context.CancelFunc
	posting  sync.WaitGroup

	saving sync.Mutex // held while the record is written

	mu        sync.Mutex
	after     time.Duration
	receivers map[config.Name]*receiver
}

// receiver is a webhook, and what it has been told or has yet to be.
type receiver struct {
	Webhook
	alerts map[string]*alert // by keyOf

	isPosting bool
	hurried   bool // by a stop
	delay     backoff.ExponentialBackOff
	retryAt   time.Time
	status    admin.Webhook
}

// alert is a problem that has lasted long enough to be told.
type alert struct {
	admin.Problem
	told   bool
	goneAt time.Time // zero while the problem lasts
	// cleared means that it has been gone long enough to say so.
	cleared bool
}

func keyOf(p admin.Problem) string { return strings.TrimSuffix(string(p.Kind)+"/"+p.Subject, "/") }

// New returns a notifier that carries on from the last run's record.
func New(settings Settings, options Options) *Notifier {
	n := &Notifier{options: options, receivers: map[config.Name]*receiver{}}
	n.stopping, n.stop = context.WithCancel(context.Background())
	n.Configure(settings)
	n.loadRecord()
	return n
}

// Configure replaces the settings. A webhook that keeps its name is not told anything twice.
func (n *Notifier) Configure(settings Settings) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.after = settings.After.Std()
	maps.DeleteFunc(n.receivers, func(name config.Name, _ *receiver) bool { _, kept := settings.Webhooks[name]; return !kept })
	for name, webhook := range settings.Webhooks {
		if n.receivers[name] == nil {
			n.receivers[name] = &receiver{
				alerts: map[string]*alert{},
				delay:  backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: time.Minute},
			}
		}
		n.receivers[name].Webhook, n.receivers[name].retryAt = webhook, time.Time{}
	}
}

// Update takes all the problems that the node has now. It never waits for a webhook,
// and is to be called every second or so.
func (n *Notifier) Update(problems []admin.Problem) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, r := range n.receivers {
		r.update(problems, n.after)
		n.startPosting(name, r)
	}
}

func (r *receiver) update(problems []admin.Problem, after time.Duration) {
	present := map[string]bool{}
	for _, p := range problems {
		if !r.caresFor(p) {
			continue // which clears one that is critical no longer
		}
		key := keyOf(p)
		a := r.alerts[key]
		// A loss is over at once, and cannot be taken back.
		isRipe := time.Since(p.Since) >= after || p.Kind == admin.EventsLost || p.Kind == admin.HandOverFailed
		switch present[key] = true; {
		case a != nil:
			a.goneAt, a.cleared = time.Time{}, false
			if p.Critical && !a.Critical {
				a.Critical, a.Summary, a.told = true, p.Summary, false // it is worse than was said
			}
		case isRipe && r.wants(p):
			r.alerts[key] = &alert{Problem: p}
		}
	}
	for key, a := range r.alerts {
		if !present[key] && a.goneAt.IsZero() {
			a.goneAt = time.Now()
		}
		a.cleared = !present[key] && time.Since(a.goneAt) >= after
	}
}

// due returns the alerts that need a message, oldest first.
func (r *receiver) due() []*alert {
	due := slices.DeleteFunc(slices.Collect(maps.Values(r.alerts)), func(a *alert) bool { return a.told && !a.cleared })
	slices.SortFunc(due, func(a, b *alert) int { return a.Since.Compare(b.Since) })
	return due
}

func (n *Notifier) startPosting(name config.Name, r *receiver) {
	if due := r.due(); len(due) > 0 && !r.isPosting && !time.Now().Before(r.retryAt) && n.stopping.Err() == nil {
		r.isPosting = true
		n.posting.Go(func() { n.postAll(name, r, due) })
	}
}

// postAll tries each alert, so that one which the webhook refuses keeps no other back.
func (n *Notifier) postAll(name config.Name, r *receiver, due []*alert) {
	var failure error
	for _, a := range due {
		if err := n.postNext(r, a); err != nil {
			failure = err
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if r.isPosting = false; failure == nil {
		r.status.Error = ""
		r.delay.Reset()
		return
	}
	if r.status.Error == "" {
		n.options.Log.Warn("cannot notify a webhook; trying again", "webhook", name, "error", failure)
	}
	r.status.Error, r.retryAt = dial.Explain(failure), time.Now().Add(r.delay.NextBackOff())
}

func (n *Notifier) postNext(r *receiver, a *alert) error {
	n.mu.Lock()
	status := firing
	if a.told {
		status = resolved
	}
	webhook, m, isDue, wasCritical := r.Webhook, n.message(*a, status), !a.told || a.cleared, a.Critical
	n.mu.Unlock()
	if !isDue {
		return nil
	}
	if err := webhook.post(n.stopping, m); err != nil {
		return err
	}
	n.mu.Lock()
	r.status.Sent++
	// If it has turned critical meanwhile, that is yet to be told.
	if a.told = a.Critical == wasCritical; status == resolved {
		delete(r.alerts, keyOf(a.Problem))
	}
	n.mu.Unlock()
	n.saveRecord()
	return nil
}

// Status says how each webhook is doing.
func (n *Notifier) Status() map[string]admin.Webhook {
	n.mu.Lock()
	defer n.mu.Unlock()
	statuses := map[string]admin.Webhook{}
	for name, r := range n.receivers {
		statuses[string(name)] = r.status
	}
	return statuses
}

// Announce adds a problem that only a stopping node can know of. It clears once a
// node runs on this disk again.
func (n *Notifier) Announce(p admin.Problem) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.receivers {
		if r.wants(p) {
			r.alerts[keyOf(p)] = &alert{Problem: p}
		}
	}
}

// Retire clears every alert, for a node that has left nothing behind and may never return.
func (n *Notifier) Retire() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.receivers {
		for _, a := range r.alerts {
			a.goneAt, a.cleared = time.Now(), true
			a.Summary = "the node has stopped and left nothing behind, so it no longer reports that " + a.Summary
		}
	}
}

// Close sends what is due until ctx ends. No Update may follow.
func (n *Notifier) Close(ctx context.Context) {
	wait.Until(ctx, 50*time.Millisecond, func() bool { return !n.hurry() })
	n.stop()
	n.posting.Wait()
}

// hurry reports whether a message is due that may still be sent. One more try is all that a failing webhook gets.
func (n *Notifier) hurry() (busy bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, r := range n.receivers {
		if !r.hurried {
			r.hurried, r.retryAt = true, time.Time{}
		}
		n.startPosting(name, r)
		busy = busy || r.isPosting
	}
	return busy
}
