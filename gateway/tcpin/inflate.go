package tcpin

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"

	"spillway/gateway"
	"spillway/internal/config"
	"spillway/internal/inflate"
)

const sourceBuffer = 16 << 10

var sources = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, sourceBuffer) }}

var errTrailing = errors.New("more bytes follow the compressed stream")

// Inflation is inlined in the settings of a source that calls Inflate.
type Inflation struct {
	MaxInflatedSize config.Size `yaml:"max_inflated_size" default:"256MiB" min:"1KB"`
}

// Inflate reads the next size bytes as a compressed stream, and calls each for as
// long as that has bytes left. It holds only a window of the stream at a time.
func (c *Conn) Inflate(codec *inflate.Codec, size int, limit Inflation, each func(*Reader) error) error {
	// A decoder is large, so it is taken only when most streams have arrived whole.
	if _, err := c.Peek(min(size, busyBuffer)); err != nil || size == 0 {
		return err
	}
	_ = c.Hold.Take(codec.Memory + sourceBuffer) // a patient hold never fails
	defer c.Hold.Give(codec.Memory + sourceBuffer)
	defer func(was bool) { c.Urgent = was }(c.Urgent)
	c.Urgent = true

	source, decoder := sources.Get().(*bufio.Reader), codec.Lend()
	defer func() {
		decoder.Release()
		source.Reset(nil)
		sources.Put(source)
	}()
	compressed := &io.LimitedReader{R: &c.Reader, N: int64(size)}
	source.Reset(compressed)
	if err := decoder.Reset(source); err != nil {
		return c.inflateError(err)
	}
	if err := c.readInflated(decoder, limit.MaxInflatedSize, each); err != nil {
		return err
	}
	// Whatever followed the stream would be acknowledged unread.
	if compressed.N > 0 || source.Buffered() > 0 {
		return c.inflateError(errTrailing)
	}
	return nil
}

func (c *Conn) readInflated(decoded io.Reader, limit config.Size, each func(*Reader) error) error {
	var r Reader
	var ended error
	defer func() { c.Hold.Free(r.buf) }()
	r.fill = func() error {
		if ended != nil {
			return ended
		}
		if r.compact(); len(r.buf) == cap(r.buf) {
			r.buf, _ = c.Hold.Resize(r.buf, nextSize(len(r.buf), c.MaxEvent)) // a patient hold never fails
		}
		n, err := decoded.Read(r.buf[len(r.buf):cap(r.buf)])
		r.buf = r.buf[:len(r.buf)+n]
		switch {
		case r.passed+int64(len(r.buf)) > int64(limit):
			ended = Refuse(gateway.TooLarge, fmt.Errorf("a compressed message is larger than max_inflated_size (%s)", limit))
			return ended
		case errors.Is(err, io.EOF):
			ended = io.EOF
		case err != nil:
			ended = c.inflateError(err)
			return ended
		}
		return nil
	}
	for {
		var err error
		if r.start < len(r.buf) {
			err = each(&r)
		} else if err = r.fill(); errors.Is(err, io.EOF) {
			return nil
		}
		if errors.Is(err, io.ErrUnexpectedEOF) && c.ended == nil {
			return errors.New("a compressed message ends inside an event")
		} else if err != nil {
			return err
		}
	}
}

func (c *Conn) inflateError(err error) error {
	switch {
	case c.ended == nil:
		return errors.New("a compressed message cannot be inflated: " + err.Error()) // its EOF is not the connection's
	case errors.Is(c.ended, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return c.ended
}
