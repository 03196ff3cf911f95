package tcpin

import (
	"errors"
	"io"
)

// Reader is a window on a stream. Its buffer grows with what arrives, never with
// what is asked for. A slice that it returns is valid until it is asked for more.
type Reader struct {
	buf    []byte
	start  int   // of what is not yet discarded
	passed int64 // bytes that came before buf
	fill   func() error
}

// ReaderOf reads whole as if it arrived step bytes at a time. It lets a parser be fuzzed without a socket.
func ReaderOf(whole []byte, step int) *Reader {
	r := &Reader{buf: whole[:0]}
	r.fill = func() error {
		if len(r.buf) == len(whole) {
			return io.EOF
		}
		r.buf = whole[:min(len(r.buf)+step, len(whole))]
		return nil
	}
	return r
}

// Buffered returns what has been read and not discarded.
func (r *Reader) Buffered() []byte { return r.buf[r.start:] }

// Discard drops n bytes of those that are buffered.
func (r *Reader) Discard(n int) { r.start += n }

// Offset is the number of bytes discarded so far.
func (r *Reader) Offset() int64 { return r.passed + int64(r.start) }

// Fill reads more, or returns why nothing more will come. The caller bounds how
// much it leaves buffered. Some may be buffered from the start, behind a PROXY header.
func (r *Reader) Fill() error { return r.fill() }

// Peek returns all that is buffered, once that is at least n bytes. The caller
// has checked n against a limit. An earlier end is io.ErrUnexpectedEOF.
func (r *Reader) Peek(n int) ([]byte, error) {
	if len(r.buf)-r.start >= n {
		return r.buf[r.start:], nil
	}
	return r.await(n)
}

func (r *Reader) await(n int) ([]byte, error) {
	for len(r.buf)-r.start < n {
		if err := r.fill(); errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, err
		}
	}
	return r.buf[r.start:], nil
}

// Skip drops n bytes, buffered or not.
func (r *Reader) Skip(n int) error {
	for n > 0 {
		buf, err := r.Peek(1)
		if err != nil {
			return err
		}
		r.start += min(n, len(buf))
		n -= len(buf)
	}
	return nil
}

// Read implements io.Reader.
func (r *Reader) Read(p []byte) (int, error) {
	for r.start == len(r.buf) {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.buf[r.start:])
	r.start += n
	return n, nil
}

// compact moves what is buffered to the front, and returns the room that it won.
func (r *Reader) compact() (won int) {
	if won = r.start; won > 0 {
		r.buf, r.start, r.passed = r.buf[:copy(r.buf, r.buf[won:])], 0, r.passed+int64(won)
	}
	return won
}
