package s2ssource

import (
	"errors"
	"io"
	"sync/atomic"

	"spillway/gateway/tcpin"
	"spillway/internal/inflate"
)

const (
	ownBuffer  = 1 << 10
	busyBuffer = 128 << 10
)

var errBadStream = errors.New("its compressed stream is damaged; set compressed = false and useClientSSLCompression = false in its outputs.conf")

// inflater is the input behind opCompressed. Between records it holds nothing of the budget.
type inflater struct {
	conn   *tcpin.Conn
	stream deflated
	err    error
	cause  error // the connection's, which the stream would take for damage

	own, buf          []byte
	start             int
	borrowed, between bool
}

// newInflater takes zlib's header. Its checksum would come only after all is acknowledged.
func newInflater(conn *tcpin.Conn, owners *atomic.Int64) *inflater {
	own := make([]byte, 0, ownBuffer)
	f := &inflater{conn: conn, own: own, buf: own}
	f.stream = deflated{from: f, hold: conn.Hold, owners: owners}
	conn.Hold.Keep(ownBuffer)
	const headerSize, hasDictionary = 2, 0x20
	var header []byte
	if f.err = conn.Next(); f.err == nil {
		header, f.err = conn.Peek(headerSize)
	}
	switch {
	case f.err != nil:
	case !inflate.IsZlibHeader(header) || header[1]&hasDictionary != 0:
		f.err = errBadStream
	default:
		conn.Discard(headerSize)
	}
	return f
}

func (f *inflater) Buffered() []byte { return f.buf[f.start:] }

func (f *inflater) Discard(n int) { f.start += n }

func (f *inflater) Next() (err error) {
	f.between = true
	for err == nil && f.start == len(f.buf) {
		err = f.Fill()
	}
	f.between = false
	return err
}

func (f *inflater) Fill() error {
	if f.err != nil {
		return f.err
	}
	f.makeRoom()
	var n int
	n, f.err = f.stream.Read(f.buf[len(f.buf):cap(f.buf)])
	switch f.buf = f.buf[:len(f.buf)+n]; {
	case f.err == nil, errors.Is(f.err, io.EOF):
	case f.cause != nil:
		f.err = f.cause
	default:
		f.err = errBadStream
	}
	if n > 0 {
		return nil
	}
	return f.err
}

// Read gives the stream its compressed bytes.
func (f *inflater) Read(p []byte) (int, error) {
	if err := f.await(); err != nil {
		return 0, err
	}
	return f.conn.Read(p)
}

func (f *inflater) await() error {
	if f.conn.Urgent = f.borrowed || f.stream.isBorrowed(); f.between {
		f.cause = f.conn.Next()
	} else {
		_, f.cause = f.conn.Peek(1)
	}
	return f.cause
}

func (f *inflater) isDrained() bool { return len(f.conn.Buffered()) == 0 }

func (f *inflater) close() {
	f.release()
	f.stream.release()
	f.conn.Hold.Keep(-ownBuffer)
}

func (f *inflater) makeRoom() {
	held := f.Buffered()
	switch {
	case len(held) == cap(f.buf):
		grown, _ := f.conn.Hold.Buffer(max(2*len(held), busyBuffer)) // a patient hold never fails
		grown = append(grown, held...)
		f.release()
		f.buf, f.borrowed = grown, true
	case len(held) == 0:
		f.release()
	case f.start > 0:
		f.buf = f.buf[:copy(f.buf, held)]
	}
	f.start = 0
}

func (f *inflater) release() {
	if f.borrowed {
		f.conn.Hold.Free(f.buf)
	}
	f.buf, f.borrowed = f.own, false
}
