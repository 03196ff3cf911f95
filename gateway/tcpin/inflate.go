package tcpin

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"spillway/gateway"
	"spillway/internal/config"
)

const (
	sourceBuffer = 16 << 10
	flateMemory  = 64 << 10
	zstdWindow   = 8 << 20
)

// Codec is a kind of compression. Its decoders are recycled.
type Codec struct {
	memory   int
	open     func(old io.Reader, source io.Reader) (io.Reader, error)
	recycled sync.Pool // of *decoder
}

type decoder struct {
	source  *bufio.Reader
	decoded io.Reader
}

// The codecs.
var (
	Zlib = &Codec{memory: flateMemory, open: func(old, source io.Reader) (io.Reader, error) {
		if old == nil {
			return zlib.NewReader(source)
		}
		return old, old.(zlib.Resetter).Reset(source, nil)
	}}
	Gzip = &Codec{memory: flateMemory, open: func(old, source io.Reader) (io.Reader, error) {
		if old == nil {
			old = new(gzip.Reader)
		}
		return old, old.(*gzip.Reader).Reset(source)
	}}
	Zstd = &Codec{memory: zstdWindow + 2<<20, open: func(old, source io.Reader) (io.Reader, error) {
		if old == nil {
			// With one goroutine, it needs no Close.
			return zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(zstdWindow))
		}
		return old, old.(*zstd.Decoder).Reset(source)
	}}
)

var errTrailing = errors.New("more bytes follow the compressed stream")

// Inflation is inlined in the settings of a source that calls Inflate.
type Inflation struct {
	MaxInflatedSize config.Size `yaml:"max_inflated_size" default:"256MiB" min:"1KB"`
}

// Inflate reads the next size bytes as a compressed stream, and calls each for as
// long as that has bytes left. It holds only a window of the stream at a time.
func (c *Conn) Inflate(codec *Codec, size int, limit Inflation, each func(*Reader) error) error {
	// A decoder is large, so it is taken only when most streams have arrived whole.
	if _, err := c.Peek(min(size, busyBuffer)); err != nil || size == 0 {
		return err
	}
	_ = c.Hold.Take(codec.memory + sourceBuffer) // a patient hold never fails
	defer c.Hold.Give(codec.memory + sourceBuffer)
	defer func(was bool) { c.Urgent = was }(c.Urgent)
	c.Urgent = true

	d, _ := codec.recycled.Get().(*decoder)
	if d == nil {
		d = &decoder{source: bufio.NewReaderSize(nil, sourceBuffer)}
	}
	compressed := &io.LimitedReader{R: &c.Reader, N: int64(size)}
	d.source.Reset(compressed)
	var err error
	if d.decoded, err = codec.open(d.decoded, d.source); err != nil {
		return c.inflateError(err)
	}
	if err := c.readInflated(d.decoded, limit.MaxInflatedSize, each); err != nil {
		return err
	}
	// Whatever followed the stream would be acknowledged unread.
	if compressed.N > 0 || d.source.Buffered() > 0 {
		return c.inflateError(errTrailing)
	}
	d.source.Reset(nil)
	codec.recycled.Put(d)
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
