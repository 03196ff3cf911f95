package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"spillway/internal/admin"
	"spillway/internal/lifecycle"
	"spillway/internal/wait"
)

// releaseTime is what completing a lifecycle hook gets if the stop has used up its time.
const releaseTime = 3 * time.Second

var errParked = errors.New("the instance is out of service")

// machine tells a node when it must stop, and by when: after a signal, or when
// AWS says that the instance is leaving.
type machine struct {
	signalled context.Context
	timeout   time.Duration      // after a signal
	watcher   *lifecycle.Watcher // nil without aws

	mu       sync.Mutex
	signalAt time.Time
}

// notice's channel is closed when it changes.
func (m *machine) notice() (lifecycle.Notice, <-chan struct{}) {
	if m.watcher == nil {
		return lifecycle.Notice{Phase: lifecycle.Serving}, nil
	}
	return m.watcher.Notice()
}

func (m *machine) isLeaving() bool {
	notice, _ := m.notice()
	return notice.Phase == lifecycle.Leaving
}

func (m *machine) status() *admin.AWS {
	if m.watcher == nil {
		return nil
	}
	notice, _ := m.notice()
	status := &admin.AWS{Phase: notice.Phase.String(), Cause: notice.Cause}
	if err := m.watcher.Fault(); err != nil {
		status.Error = err.Error()
	}
	return status
}

// timeLeft is until a stop must be over. A signal or a Spot notice that comes
// during a long drain shortens it.
func (m *machine) timeLeft() time.Duration {
	notice, _ := m.notice()
	leaving := notice.Phase == lifecycle.Leaving
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.signalAt.IsZero() && (m.signalled.Err() != nil || !leaving) {
		m.signalAt = time.Now()
	}
	left := time.Until(m.signalAt.Add(m.timeout))
	if leaving && (m.signalAt.IsZero() || time.Until(notice.Deadline) < left) {
		left = time.Until(notice.Deadline)
	}
	return left
}

// until returns a context that ends when only that much time is left.
func (m *machine) until(reserve time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		defer cancel()
		for ctx.Err() == nil && m.timeLeft() > reserve {
			wait.For(ctx, 50*time.Millisecond)
		}
	})
	return ctx, func() { cancel(); watching.Wait() }
}

// release lets Auto Scaling go on. If that fails, the hook times out by itself.
func (m *machine) release(log *slog.Logger) {
	ctx, cancel := m.until(min(m.timeLeft()-releaseTime, 0))
	defer cancel()
	if err := m.watcher.Release(ctx); err != nil {
		log.Warn("nothing is left on this disk, but the lifecycle hook was not completed", "error", err)
	}
}

// awaitReturn follows a stop, and reports whether the node should start again:
// an instance in a warm pool waits, unready, to be put back in service.
func (m *machine) awaitReturn(s *settings, leftNothing bool, log *slog.Logger) (bool, error) {
	if m.watcher == nil || !leftNothing {
		return false, nil
	}
	notice, changed := m.notice()
	m.release(log)
	if m.signalled.Err() != nil || notice.Phase == lifecycle.Leaving && !notice.MayReturn {
		return false, nil
	}
	port, err := admin.Listen(s.Admin, parked{m}, nil, log)
	if err != nil {
		return false, fmt.Errorf("admin: %w", err)
	}
	defer closeAdmin(port)
	log.Info("waiting until the instance is in service")
	for notice.Phase == lifecycle.Leaving {
		select {
		case <-m.signalled.Done():
			return false, nil
		case <-changed:
		}
		// Leaving the pool for good runs the hook once more.
		if notice, changed = m.notice(); notice.Phase == lifecycle.Leaving {
			m.release(log)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.signalAt = time.Time{}
	return true, nil
}

// parked is the admin port's view of an instance that is out of service.
type parked struct{ machine *machine }

func (parked) Ready() error { return errParked }

func (p parked) Status() admin.Status {
	return admin.Status{Version: version(), NotReady: errParked.Error(), AWS: p.machine.status()}
}

func (parked) History(int64) admin.History { return admin.History{} }
