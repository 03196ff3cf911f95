package s2ssource

import (
	"bufio"
	"errors"
	"io"

	"github.com/klauspost/compress/zlib"

	"spillway/gateway/tcpin"
)

const (
	// inflaterMemory is zlib's window and tables, and our two small buffers.
	inflaterMemory = 48 << 10
	ownBuffer      = 1 << 10
	busyBuffer     = 128 << 10
)

var errBadStream = errors.New("its compressed stream is damaged; set compressed = false and useClientSSLCompression = false in its outputs.conf")

// inflater is the input behind opCompressed. Between records it holds nothing of the budget.
type inflater struct {
	conn   *tcpin.Conn
	stream io.Reader
	err    error
	cause  error // the connection's, which the stream would take for damage

	own, buf          []byte
	start             int
	borrowed, between bool
}

func newInflater(conn *tcpin.Conn) *inflater {
	own := make([]byte, 0, ownBuffer)
	return &inflater{conn: conn, own: own, buf: own}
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
	f.conn.Urgent = f.borrowed
	if f.stream == nil {
		f.stream, f.err = zlib.NewReader(bufio.NewReaderSize(f, 2<<10))
	}
	n := 0
	if f.err == nil {
		n, f.err = f.stream.Read(f.buf[len(f.buf):cap(f.buf)])
	}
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
func (f *inflater) Read(p []byte) (n int, err error) {
	if f.between {
		err = f.conn.Next()
	}
	if err == nil {
		n, err = f.conn.Read(p)
	}
	f.cause = err
	return n, err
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
