// Package inflate lends the decoders with which sources read what senders compress.
package inflate

import (
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const (
	flateMemory = 64 << 10
	// zstdWindow is the most that RFC 9659 lets an HTTP sender ask for.
	zstdWindow = 8 << 20
)

// Codec is a kind of compression.
type Codec struct {
	// Memory is what one decoder allocates, for the memory budget.
	Memory int

	reset    func(old, source io.Reader) (io.Reader, error)
	recycled sync.Pool // of *Decoder
}

// The codecs.
var (
	Zlib = &Codec{Memory: flateMemory, reset: func(old, source io.Reader) (io.Reader, error) {
		if old == nil {
			return zlib.NewReader(source)
		}
		return old, old.(zlib.Resetter).Reset(source, nil)
	}}
	Gzip = &Codec{Memory: flateMemory, reset: func(old, source io.Reader) (io.Reader, error) {
		if old == nil {
			old = new(gzip.Reader)
		}
		return old, old.(*gzip.Reader).Reset(source)
	}}
	Zstd = &Codec{Memory: zstdWindow + 2<<20, reset: func(old, source io.Reader) (io.Reader, error) {
		if old == nil {
			// With one goroutine and constant options, this cannot fail and needs no Close.
			old, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(zstdWindow))
		}
		return old, old.(*zstd.Decoder).Reset(source)
	}}
)

// Decoder reads what its source inflates to, once Reset has succeeded.
type Decoder struct {
	io.Reader
	codec *Codec
}

// Lend returns a decoder, to be Reset and in the end released.
func (c *Codec) Lend() *Decoder {
	if d, ok := c.recycled.Get().(*Decoder); ok {
		return d
	}
	return &Decoder{codec: c}
}

// Reset starts on a new stream. Give it an io.ByteReader, or it may read past the stream's end.
func (d *Decoder) Reset(source io.Reader) (err error) {
	d.Reader, err = d.codec.reset(d.Reader, source)
	return err
}

// Release ends the loan.
func (d *Decoder) Release() {
	_ = d.Reset(strings.NewReader("")) // drops the source
	d.codec.recycled.Put(d)
}

// IsZlibHeader reports whether head begins with the two bytes that zlib puts before deflate's.
func IsZlibHeader(head []byte) bool {
	return len(head) >= 2 && head[0]&0x8F == 8 && (int(head[0])<<8|int(head[1]))%31 == 0
}
