package httpserve

import (
	"container/list"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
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
	limit     int
	report    func(change int)
	replyTime time.Duration
	dormitory *dormitory // or nil
	// longHeads is the bytes by which heads under way exceed usualHeadSize.
	longHeads atomic.Int64

	mu   sync.Mutex
	open map[*connection]struct{}
	// Those between requests, longest first: in net/http, and outside it.
	waiting, resting list.List
	stopping         bool
}

type connectionKey struct{}

func connectionOf(r *http.Request) *connection {
	return r.Context().Value(connectionKey{}).(*connection)
}

// IsExcess reports whether r came on a connection past the cap. Its handler
// should refuse it; the connection closes after the reply.
func IsExcess(r *http.Request) bool { return connectionOf(r).excess }

func withConnection(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, c)
}

// admit reports whether a new connection is for net/http now.
func (cs *connections) admit(c *connection) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.excess = len(cs.open) >= cs.limit && !cs.evictFrom(&cs.resting, evictableAfter) && !cs.evictFrom(&cs.waiting, evictableAfter)
	if len(cs.open) >= cs.limit+maxExcess {
		c.socket.Close()
		return false
	}
	cs.open[c] = struct{}{}
	cs.report(1)
	if cs.dormitory == nil || !cs.isCrowded() && c.takePlace(cs.dormitory.places) {
		return true
	}
	cs.rest(c, cs.dormitory.headTime, c.socket.awaitFirstByte)
	return false
}

// evictFrom closes a connection that has no request under way, which HTTP allows
// at any time, so that idle or stalled peers cannot keep others out.
func (cs *connections) evictFrom(queue *list.List, after time.Duration) bool {
	oldest := queue.Front()
	if oldest == nil {
		return false
	}
	c := oldest.Value.(*connection)
	if time.Since(c.since) < after {
		return false
	}
	c.stopWaiting()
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
		c.stopWaiting()
		crowded := cs.isCrowded()
		cs.mu.Unlock()
		if r.ProtoMajor == 2 {
			// This deadline would reset the stream at once, with an error that gRPC clients do not retry.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
			defer cs.endStream(w, r.Body)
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
		if r.ProtoMajor == 1 && c.mayRest {
			if c.mayRest = false; crowded && w.Header().Get("Connection") == "" {
				cs.putToRest(c, w)
			}
		}
	}
}

// endStream comes before a reply is flushed, which an HTTP/2 peer can put off. No
// budget pays any longer for what it has sent and may still send.
func (cs *connections) endStream(w http.ResponseWriter, body io.Closer) {
	body.Close()
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(cs.replyTime))
}

func (cs *connections) track(conn net.Conn, state http.ConnState) {
	if state == http.StateActive {
		return
	}
	c := conn.(*connection)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.stopWaiting()
	cs.longHeads.Add(-c.longHead.Swap(0))
	_, open := cs.open[c]
	switch {
	case state == http.StateClosed:
		if c.leavePlace(); open {
			cs.forget(c)
		}
	case open && state != http.StateHijacked:
		c.expectHead()
		c.waitIn(&cs.waiting)
	}
}

func (c *connection) waitIn(queue *list.List) {
	c.since, c.queue, c.waiting = time.Now(), queue, queue.PushBack(c)
}

func (c *connection) stopWaiting() {
	if c.waiting != nil {
		c.queue.Remove(c.waiting)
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
	cs.stopping = true
	for _, queue := range [...]*list.List{&cs.waiting, &cs.resting} {
		for e := queue.Front(); e != nil; e = e.Next() {
			// HTTP/2 counts as idle before its last reply is flushed, and ends by GOAWAY.
			if c := e.Value.(*connection); !c.multiplexed.Load() {
				c.socket.Close()
			}
		}
	}
}
