package gateway

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"spillway/internal/bufpool"
	"spillway/internal/config"
)

var (
	// ErrBusy means that other senders hold the memory that this one needs.
	ErrBusy = errors.New("too many bytes are in flight")
	// ErrOverBudget means that this sender alone needs more memory than there is.
	ErrOverBudget = errors.New("the request needs more memory than one request may hold")
)

const (
	// A share of the budget is kept for holds of at most smallHold, so that large
	// or stalled senders do not shut out ordinary ones.
	smallHold  = 1 << 20
	smallShare = 12
	// maxWait rides out a burst. It also ends the deadlock of requests that each
	// wait for memory that the others hold.
	maxWait = time.Second

	// connectionAllowance is the memory that connections get beside the budget.
	// What they take beyond it comes out of the budget, up to two thirds.
	connectionAllowance = 48 << 20
	tlsMemory           = 32 << 10
)

// budget bounds the memory held by events that are not yet durable.
type budget struct {
	limit       int64
	connections atomic.Int64 // their memory

	mu        sync.Mutex
	used      int64
	overdrawn *Hold         // the one hold that may exceed the limit
	freed     chan struct{} // closed when memory is given back, if anyone waits
}

func newBudget(limit int64) *budget { return &budget{limit: limit} }

func (b *budget) inUse() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Hold is one sender's part of the memory budget, for one goroutine at a time.
type Hold struct {
	budget *budget
	bytes  int64
	// A patient hold waits for memory for as long as it takes, and never fails.
	// So that such holds cannot deadlock, one at a time may overdraw. That needs
	// each to be able to finish without another.
	patient bool
}

// NewHold returns a hold for a sender that can be told to try again.
func (in *Intake) NewHold() *Hold { return &Hold{budget: in.gateway.budget} }

// NewPatientHold returns a hold for a sender that can only be made to wait.
func (in *Intake) NewPatientHold() *Hold { return &Hold{budget: in.gateway.budget, patient: true} }

// NewUnchargedHold returns a patient hold that never waits, for a reader that
// bounds its own memory and must not be held up by other senders.
func NewUnchargedHold() *Hold { return &Hold{budget: newBudget(math.MaxInt64), patient: true} }

// Take charges n bytes to the hold.
func (h *Hold) Take(n int) error {
	b := h.budget
	ceiling := b.limit
	if h.patient || h.bytes+int64(n) > smallHold {
		ceiling -= b.limit / smallShare
	}
	if !h.patient && h.bytes+int64(n) > ceiling {
		return b.limitError(ErrOverBudget)
	}
	var timeout <-chan time.Time
	for {
		freed := h.tryTake(int64(n), ceiling-b.lentToConnections())
		if freed == nil {
			return nil
		}
		if timeout == nil && !h.patient {
			timeout = time.After(maxWait)
		}
		select {
		case <-freed:
		case <-timeout:
			return b.limitError(ErrBusy)
		}
	}
}

func (b *budget) lentToConnections() int64 {
	return min(max(b.connections.Load()-connectionAllowance, 0), b.limit/3*2)
}

func (b *budget) limitError(cause error) error {
	return fmt.Errorf("%w (max_in_flight is %s)", cause, config.Size(b.limit))
}

// tryTake returns nil if it took n bytes, or else what to wait on.
func (h *Hold) tryTake(n, ceiling int64) <-chan struct{} {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used+n > ceiling && h.patient && b.overdrawn == nil {
		b.overdrawn = h
	}
	if b.used+n <= ceiling || b.overdrawn == h {
		b.used += n
		h.bytes += n
		return nil
	}
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return b.freed
}

// Give returns n bytes that were taken.
func (h *Hold) Give(n int) {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= int64(n)
	h.bytes -= int64(n)
	if b.overdrawn == h && (h.bytes == 0 || b.used <= b.limit-b.limit/smallShare-b.lentToConnections()) {
		b.overdrawn = nil
	}
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

// Release returns all that the hold still has.
func (h *Hold) Release() { h.Give(int(h.bytes)) }

// Buffer returns an empty buffer for at least n bytes, charged to the hold.
func (h *Hold) Buffer(n int) ([]byte, error) {
	if err := h.Take(bufpool.Size(n)); err != nil {
		return nil, err
	}
	return bufpool.Get(n), nil
}

// Free gives back a buffer from Buffer or Resize. It ignores nil.
func (h *Hold) Free(buf []byte) {
	if buf != nil {
		h.Give(cap(buf))
		bufpool.Put(buf)
	}
}

// Resize moves buf, which may be nil, to a buffer for at least n bytes. After an
// error it returns buf as it was.
func (h *Hold) Resize(buf []byte, n int) ([]byte, error) {
	resized, err := h.Buffer(n)
	if err != nil {
		return buf, err
	}
	resized = append(resized, buf...)
	h.Free(buf)
	return resized, nil
}
