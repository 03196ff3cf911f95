package httpserve

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// net/http keeps two buffers and a grown stack for a connection that is doing nothing.
// In a crowd, such a connection rests outside it, for a tenth of the memory, and is
// handed to it anew at its next request. Only so many are awake at a time, so that
// neither a burst nor stalled peers can make all of them expensive.
const (
	leastPlaces = 2048
	// One in so many of max_connections may be awake, if that is more.
	connectionsPerPlace = 8
	// placePatience is how long a request waits for a place before it is refused.
	placePatience = 15 * time.Second
	// stalledAfter is how long a place may be kept from others with no request to show for it.
	stalledAfter = 4 * time.Second
)

// resters counts the connections of all servers that rest or wait for a place.
var resters atomic.Int64

// Churn is how much garbage it makes if every resting connection wakes once,
// since net/http gives each new buffers.
func Churn() int64 { return resters.Load() * (8 << 10) }

// places holds a token for each connection that is awake.
type places chan struct{}

// dormitory is a listener whose connections are those that have woken.
type dormitory struct {
	addr               net.Addr
	headTime, idleTime time.Duration
	places, forExcess  places
	woken              chan *connection
	closed             chan struct{}
	closeOnce          sync.Once
}

// newDormitory returns nil if the connections are too few to need one, or may be HTTP/2's.
func newDormitory(o *Options, addr net.Addr) *dormitory {
	if o.HTTP2 || o.MaxConnections <= leastPlaces {
		return nil
	}
	return &dormitory{
		addr: addr, headTime: o.headTime(), idleTime: o.IdleTimeout,
		places: make(places, max(leastPlaces, o.MaxConnections/connectionsPerPlace)), forExcess: make(places, maxExcess),
		woken: make(chan *connection), closed: make(chan struct{}),
	}
}

func (d *dormitory) Accept() (net.Conn, error) {
	select {
	case c := <-d.woken:
		return c, nil
	case <-d.closed:
		return nil, net.ErrClosed
	}
}

func (d *dormitory) Close() error {
	d.closeOnce.Do(func() { close(d.closed) })
	return nil
}

func (d *dormitory) Addr() net.Addr { return d.addr }

// MayRest says that r's body has been read to its end, and that its reply has been
// written whole with a Content-Length.
func MayRest(r *http.Request) {
	if r.ProtoMajor == 1 && r.ProtoMinor == 1 && !r.Close {
		connectionOf(r).mayRest = true
	}
}

// isCrowded needs the mutex.
func (cs *connections) isCrowded() bool {
	return cs.dormitory != nil && len(cs.open) > cap(cs.dormitory.places)/2
}

// putToRest takes a connection from net/http after a request.
func (cs *connections) putToRest(c *connection, w http.ResponseWriter) {
	control := http.NewResponseController(w)
	if control.Flush() != nil {
		return
	}
	_, buffered, err := control.Hijack()
	if err != nil {
		return
	}
	pipelined, _ := buffered.Peek(buffered.Reader.Buffered()) // it has that many
	c.early = append(bytes.Clone(pipelined), c.early...)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.rest(c, cs.dormitory.idleTime, c.awaitRequest)
}

// awaitRequest skips the line ending that some clients put after a body.
func (c *connection) awaitRequest() (err error) {
	for err == nil {
		if c.early = bytes.TrimLeft(c.early, "\r\n"); len(c.early) > 0 {
			return nil
		}
		c.early, err = readByte(c.Conn)
	}
	return err
}

// awaitFirstByte leaves a PROXY header and TLS for when the connection is awake.
func (s *socket) awaitFirstByte() (err error) {
	s.early, err = readByte(s.TCPConn)
	return err
}

func readByte(source io.Reader) ([]byte, error) {
	b := make([]byte, 1)
	_, err := io.ReadFull(source, b)
	return b, err
}

// rest needs the mutex. The connection wakes when await returns.
func (cs *connections) rest(c *connection, patience time.Duration, await func() error) {
	if cs.stopping {
		c.socket.Close()
	}
	c.leavePlace()
	c.waitIn(&cs.resting)
	go func() {
		resters.Add(1)
		defer resters.Add(-1)
		_ = c.SetReadDeadline(time.Now().Add(patience))
		if await() != nil || !cs.wake(c) {
			c.socket.Close()
			cs.track(c, http.StateClosed)
		}
	}()
}

// wake reports whether net/http has taken c.
func (cs *connections) wake(c *connection) bool {
	cs.mu.Lock()
	c.stopWaiting()
	cs.mu.Unlock()
	if !cs.findPlace(c) {
		return false
	}
	select {
	case cs.dormitory.woken <- c:
		return true
	case <-cs.dormitory.closed:
		return false
	}
}

func (cs *connections) findPlace(c *connection) bool {
	d := cs.dormitory
	if c.takePlace(d.places) {
		return true
	}
	// Not at once: in a burst, those that look idle have a request that is not yet read.
	defer time.AfterFunc(stalledAfter, cs.evictStalled).Stop()
	select {
	case d.places <- struct{}{}: // first come, first served
		c.place = d.places
		return true
	case <-d.closed:
		return false
	case <-time.After(placePatience):
		c.excess = true
		return c.takePlace(d.forExcess)
	}
}

func (cs *connections) evictStalled() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.evictFrom(&cs.waiting, stalledAfter)
}

func (c *connection) takePlace(among places) bool {
	select {
	case among <- struct{}{}:
		c.place = among
		return true
	default:
		return false
	}
}

func (c *connection) leavePlace() {
	if c.place != nil {
		<-c.place
		c.place = nil
	}
}
