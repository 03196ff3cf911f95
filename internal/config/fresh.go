package config

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// rereadAfter is the longest that a changed file goes unnoticed by its next use.
const rereadAfter = time.Second

// fresh is a value that comes from files, and follows them. Files are read again
// when the value is used, not watched: that also works for a symbolic link that is
// swapped, as Kubernetes does, and needs no goroutine.
type fresh[T any] struct {
	what string // for the log
	read func() (T, error)

	value  atomic.Pointer[T]
	readAt atomic.Pointer[time.Time]

	reading sync.Mutex
	failing bool
}

func newFresh[T any](what string, first T, read func() (T, error)) *fresh[T] {
	f, now := &fresh[T]{what: what, read: read}, time.Now()
	f.value.Store(&first)
	f.readAt.Store(&now)
	return f
}

// get returns the last value that could be read.
func (f *fresh[T]) get() *T {
	if f.read != nil && f.isStale() {
		f.reread()
	}
	return f.value.Load()
}

func (f *fresh[T]) isStale() bool { return time.Since(*f.readAt.Load()) >= rereadAfter }

// reread makes other callers wait, or a revoked token would pass once more after a quiet spell.
func (f *fresh[T]) reread() {
	f.reading.Lock()
	defer f.reading.Unlock()
	if !f.isStale() {
		return
	}
	value, err := f.read()
	if err == nil {
		f.value.Store(&value)
	} else if !f.failing {
		slog.Warn("cannot read "+f.what+" again, so the last good one stays in use", "error", err)
	}
	now := time.Now()
	f.failing = err != nil
	f.readAt.Store(&now)
}
