package forwarder

import (
	"errors"
	"time"

	"spillway/internal/dial"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"
)

const (
	// maxRetryDelay bounds the time between tries of a failing endpoint, unless
	// it asks for longer, up to maxRequestedDelay.
	maxRetryDelay     = 5 * time.Second
	maxRequestedDelay = time.Hour

	// maxFruitless batches in a row may fail event by event before the endpoint is blamed.
	maxFruitless = 3
	// sizeLimitLife is how long a size that was learned from a 413 is kept to.
	sizeLimitLife = 10 * time.Minute
)

// health is what sends have shown of an endpoint.
type health struct {
	// A fault or slowness benches it.
	fault        error
	slow         bool
	failedAt     time.Time // sends that began earlier say nothing new
	benchedUntil time.Time
	delay        backoff.ExponentialBackOff
	// doubted means that its fault is in confirming, which no acceptance disproves.
	doubted bool

	// These raise the alarm and bench nothing, since the next event may well be
	// accepted. A complaint lasts until one is, and holding while events are held.
	complaint, holding error
	complainedAt       time.Time
	fruitless          int

	// When the last sends began that were accepted and that were confirmed.
	lastAccepted, lastConfirmed time.Time
	latency, confirmLatency     average
	unconfirmed                 int
	owingSince                  time.Time // its last word on the unconfirmed batches

	sizeLimit    int
	limitedUntil time.Time

	counts  Totals
	warning *rate.Sometimes
	warned  bool
}

func newHealth() health {
	return health{delay: newDelay(), warning: &rate.Sometimes{Interval: 30 * time.Second}}
}

func newDelay() backoff.ExponentialBackOff {
	// The jitter goes on top of MaxInterval.
	return backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: maxRetryDelay * 3 / 5}
}

func (h *health) fit() bool { return h.fault == nil && !h.slow }

// isProbe reports whether try is news about a failing endpoint.
func (try *attempt) isProbe() bool {
	return try.endpoint.fault != nil && try.began.After(try.endpoint.failedAt)
}

// accepted ends an attempt of which the endpoint took that many bytes, and
// perhaps owes a confirmation.
func (b *balancer) accepted(try *attempt, bytes int, owing bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.end(try)
	e, now := try.endpoint, time.Now()
	e.counts.Batches++
	b.report.Batches++
	e.sent.at(b.slice(now)).add(bytes)
	e.latency.add(now.Sub(try.began))
	b.report.SendTime.Observe(now.Sub(try.began))
	if e.fruitless = 0; try.began.After(e.lastAccepted) {
		e.lastAccepted = try.began
	}
	if try.began.After(e.complainedAt) {
		e.complaint = nil
	}
	if owing {
		if e.unconfirmed++; e.unconfirmed == 1 {
			e.owingSince = now
		}
	}
	switch {
	case e.fit():
		if owing {
			b.checkConfirming(e, now)
		}
	case e.fault != nil && !try.isProbe():
		return
	case e.doubted && owing && try.trial:
		e.benchedUntil = now.Add(e.delay.NextBackOff())
	case b.tooSlow(e, now.Sub(try.began), true):
		e.fault, e.slow, e.benchedUntil = nil, true, now.Add(e.delay.NextBackOff())
		b.regroup()
	default:
		b.restore(e)
	}
	// A trial is too small to show that the trouble is over.
	if !owing && !try.trial && e.fit() {
		e.delay.Reset()
	}
	if e.warned && e.fit() && e.complaint == nil && e.holding == nil {
		e.warned = false
		b.log.Info("the endpoint takes events again", "endpoint", e.Name)
	}
}

func (b *balancer) restore(e *endpoint) {
	e.fault, e.slow, e.doubted, e.benchedUntil = nil, false, false, time.Time{}
	b.regroup()
}

// settled takes the word that was owed on an attempt.
func (b *balancer) settled(try *attempt, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e, now := try.endpoint, time.Now()
	e.unconfirmed--
	if cause != nil {
		b.countFailure(e)
		// One restart of an endpoint fails many batches, long after it is well again.
		if try.began.After(e.failedAt) && !e.lastConfirmed.After(try.began) && !b.closed {
			e.doubted = true
			b.bench(e, cause, true)
		}
		return
	}
	e.owingSince = now
	e.confirmLatency.add(now.Sub(try.began))
	if try.began.After(e.lastConfirmed) {
		e.lastConfirmed = try.began
	}
	if e.doubted {
		b.restore(e)
	} else if e.fit() && !try.trial && try.began.After(e.failedAt) {
		e.delay.Reset()
	}
}

// unused ends an attempt that told nothing, and lets another take its place.
func (b *balancer) unused(try *attempt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refund(try)
}

func (b *balancer) refund(try *attempt) {
	e := try.endpoint
	if e.tag -= try.charge; try.isProbe() || e.slow && try.charge == 0 {
		e.benchedUntil = time.Time{}
	}
	b.end(try)
	if e.slow {
		b.regroup() // it hangs no longer
	}
}

func (b *balancer) failed(try *attempt, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fail(try, cause)
}

func (b *balancer) fail(try *attempt, cause error) {
	e := try.endpoint
	b.end(try)
	b.countFailure(e)
	// Sends that fail together are one failure, and one that began before a success is old news.
	if _, throttled := errors.AsType[*Throttled](cause); throttled || !try.overdue || !e.lastAccepted.After(try.began) || !e.fit() {
		e.doubted = e.doubted && e.unconfirmed > 0
		b.bench(e, cause, e.fault == nil || try.isProbe())
	}
}

func (b *balancer) countFailure(e *endpoint) {
	e.counts.Failures++
	b.report.Failures++
}

func (b *balancer) bench(e *endpoint, cause error, anew bool) {
	now := time.Now()
	if anew {
		e.benchedUntil, e.failedAt = now.Add(e.delay.NextBackOff()), now
	}
	if throttled, ok := errors.AsType[*Throttled](cause); ok {
		if asked := now.Add(min(throttled.Wait, maxRequestedDelay)); asked.After(e.benchedUntil) {
			// No late confirmation may cut this short.
			e.benchedUntil, e.failedAt, e.doubted = asked, now, false
		}
	}
	e.fault, e.slow = cause, false
	b.regroup()
	b.warn(e, "the endpoint is failing; its events stay queued", cause)
}

func (b *balancer) warn(e *endpoint, message string, cause error) {
	if e.idle != nil || b.isOtherFamily(e) {
		return
	}
	b.report.LastError, b.report.LastErrorAt = e.Name+": "+dial.Explain(cause), time.Now()
	e.warning.Do(func() {
		e.warned = true
		b.log.Warn(message, "endpoint", e.Name, "error", cause)
	})
}

// undecided raises the alarm for refusals that condemn nothing. Only a long run
// of them benches the endpoint.
func (b *balancer) undecided(refused *refusal, longRun bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.countFailure(refused.endpoint)
	if longRun {
		b.bench(refused.endpoint, refused.Refusal, true)
	} else {
		b.complain(refused.endpoint, refused.Refusal)
	}
}

func (b *balancer) complain(e *endpoint, cause error) {
	e.complaint, e.complainedAt = cause, time.Now()
	b.warn(e, "the endpoint is failing; its events stay queued", cause)
}

// fruitless ends an attempt in which every event failed for a reason of its own.
// That says nothing against the endpoint if they had failed before.
func (b *balancer) fruitless(try *attempt, cause error, again bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := try.endpoint
	if !again {
		if e.fruitless++; e.fruitless >= maxFruitless || try.trial {
			b.fail(try, cause)
			return
		}
	}
	b.complain(e, cause)
	b.countFailure(e)
	b.refund(try)
}

// hold raises the alarm for events that e has failed while it may take others.
func (b *balancer) hold(e *endpoint, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e.holding = cause
	b.warn(e, "the endpoint fails some events; they stay queued", cause)
}

// keepHolding ends that alarm unless events are still held, and reports whether they are.
func (b *balancer) keepHolding(anyHeld func() bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if anyHeld() {
		return true
	}
	for _, e := range b.endpoints {
		e.holding = nil
	}
	return false
}

// limit keeps e's batches to a size for a while.
func (b *balancer) limit(e *endpoint, size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); now.After(e.limitedUntil) || size < e.sizeLimit {
		e.sizeLimit, e.limitedUntil = size, now.Add(sizeLimitLife)
		b.log.Info("the endpoint wants smaller batches than batch.max_size allows", "endpoint", e.Name, "bytes", size)
	}
}
