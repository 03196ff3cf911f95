package httpserve

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"spillway/internal/access"
)

const (
	// A connection that has waited this long for a request gives way to a new one.
	evictableAfter = time.Second
	// Past the cap, this many connections are let in only to be told so.
	maxExcess = 128
)

// connections keeps a server's connections within their cap.
type connections struct {
	limit  int
	report func(change int)

	mu      sync.Mutex
	open    map[*connection]struct{}
	waiting list.List // of *connection between requests, longest first
}

type connectionKey struct{}

func connectionOf(r *http.Request) *connection {
	return r.Context().Value(connectionKey{}).(*connection)
}

// IsExcess reports whether r came on a connection past the cap. Its handler
// should refuse it; the connection closes after the reply.
func IsExcess(r *http.Request) bool { return connectionOf(r).excess }

func (cs *connections) admit(ctx context.Context, conn net.Conn) context.Context {
	c := conn.(*connection)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.excess = len(cs.open) >= cs.limit && !cs.evictOne()
	if len(cs.open) >= cs.limit+maxExcess {
		c.socket.Close()
	} else {
		cs.open[c] = struct{}{}
		cs.report(1)
	}
	return context.WithValue(ctx, connectionKey{}, c)
}

// evictOne closes a connection that has no request under way, which HTTP allows
// at any time, so that idle or stalled peers cannot keep others out.
func (cs *connections) evictOne() bool {
	oldest := cs.waiting.Front()
	if oldest == nil {
		return false
	}
	c := oldest.Value.(*connection)
	if time.Since(c.since) < evictableAfter {
		return false
	}
	cs.stopWaiting(c)
	cs.forget(c)
	c.socket.Close()
	return true
}

// serve marks a connection as busy. StateActive would miss a pipelined request.
func (cs *connections) serve(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := connectionOf(r)
		c.inHead.Store(false)
		cs.mu.Lock()
		cs.stopWaiting(c)
		cs.mu.Unlock()
		if r.ProtoMajor == 2 {
			// This deadline would reset the stream at once, with an error that gRPC clients do not retry.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
		}
		visitor := &c.socket.visitor
		if c.excess || visitor.IsOld() {
			w.Header().Set("Connection", "close")
		}
		if visitor.MustIntroduce() {
			r.RemoteAddr = visitor.Addr.String()
		}
		if visitor.ProbeOnly && r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
			c.listener.options.Refused(r.RemoteAddr, access.ErrNotAllowed)
			panic(http.ErrAbortHandler) // some senders would drop their events at a 403
		}
		next.ServeHTTP(w, r)
	}
}

func (cs *connections) track(conn net.Conn, state http.ConnState) {
	if state == http.StateActive {
		return
	}
	c := conn.(*connection)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.stopWaiting(c)
	if _, open := cs.open[c]; open && (state == http.StateNew || state == http.StateIdle) {
		c.expectHead()
		c.since, c.waiting = time.Now(), cs.waiting.PushBack(c)
	} else if open {
		cs.forget(c)
	}
}

func (cs *connections) stopWaiting(c *connection) {
	if c.waiting != nil {
		cs.waiting.Remove(c.waiting)
		c.waiting = nil
	}
}

func (cs *connections) forget(c *connection) {
	delete(cs.open, c)
	cs.report(-1)
}

func (cs *connections) closeWaiting() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for e := cs.waiting.Front(); e != nil; e = e.Next() {
		// HTTP/2 counts as idle before its last reply is flushed, and ends by GOAWAY.
		if c := e.Value.(*connection); !c.multiplexed.Load() {
			c.socket.Close()
		}
	}
}
