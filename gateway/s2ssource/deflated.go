package s2ssource

import (
	"bufio"
	"bytes"
	"io"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/s2"

	"spillway/internal/bufpool"
)

const (
	// decoderMemory is deflate's tables, its window, the copy of that in a checkpoint, and a buffer.
	decoderMemory = 84 << 10
	deflateWindow = 32 << 10
	// restingDecoders is how many connections of a source keep their decoder between
	// messages. To put one aside and take it up again costs tens of microseconds.
	restingDecoders = 128
)

// compressed is where a deflated stream's bytes come from.
type compressed interface {
	io.Reader
	// await returns nil once Read would not wait.
	await() error
	isDrained() bool
	// keep counts a change in the memory that the stream has.
	keep(change int)
}

// deflated reads a deflate stream that lasts as long as its connection. Between two
// blocks, all that the stream needs is its last 32 KiB. So where the sender pauses
// there, and many do, it keeps only those, compressed, and the decoder serves another.
type deflated struct {
	from     compressed
	decoders *atomic.Int64 // in use, in the whole source

	decoder *decoder
	in, out int64 // since the decoder was taken
	window  []byte
	// resumable means that window is all there is to know, once windowEnd bytes are out.
	resumable bool
	windowEnd int64
}

type decoder struct {
	source *bufio.Reader
	stream resumer
}

type resumer interface {
	io.Reader
	ResetCP(io.Reader, flate.InflateCheckpoint) error
}

var decoders = sync.Pool{New: func() any {
	source := bufio.NewReaderSize(nil, 4<<10)
	return &decoder{source, flate.NewReader(source).(resumer)}
}}

// setOption is for a decoder that is used again, since a reset drops its options.
func setOption[T any](stream any, option func(*T)) { option(stream.(*T)) }

func (d *deflated) Read(p []byte) (int, error) {
	if d.resumable && d.out == d.windowEnd {
		d.putAside()
	}
	if d.decoder == nil {
		if err := d.from.await(); err != nil {
			return 0, err
		}
		d.takeUp()
	}
	n, err := d.decoder.stream.Read(p)
	d.out += int64(n)
	return n, err
}

func (d *deflated) takeUp() {
	buf := bufpool.Get(deflateWindow)
	defer bufpool.Put(buf)
	window, _ := s2.Decode(buf, d.window) // it is our own, or nil at the start
	d.setWindow(nil)
	d.decoder, d.in, d.out = decoders.Get().(*decoder), 0, 0
	d.decoder.source.Reset((*feed)(d))
	_ = d.decoder.stream.ResetCP(d.decoder.source, flate.InflateCheckpoint{Window: window}) // at a whole byte, it cannot fail
	setOption(d.decoder.stream, flate.WithEobCallback(d.atBlockEnd))
	d.decoders.Add(1)
	d.from.keep(decoderMemory)
}

func (d *deflated) atBlockEnd(at flate.InflateCheckpoint) {
	if at.Final || at.BitOffset != 0 || at.CompressedOffset != d.in || !d.from.isDrained() || d.decoders.Load() <= restingDecoders {
		return
	}
	buf := bufpool.Get(s2.MaxEncodedLen(deflateWindow))
	defer bufpool.Put(buf)
	d.setWindow(bytes.Clone(s2.Encode(buf, at.Window)))
	d.resumable, d.windowEnd = true, at.UncompressedOffset
}

func (d *deflated) setWindow(window []byte) {
	d.from.keep(cap(window) - cap(d.window))
	d.window, d.resumable = window, false
}

func (d *deflated) putAside() {
	if d.resumable = false; d.decoder == nil {
		return
	}
	d.decoder.source.Reset(nil)
	setOption(d.decoder.stream, flate.WithEobCallback(nil))
	decoders.Put(d.decoder)
	d.decoder = nil
	d.decoders.Add(-1)
	d.from.keep(-decoderMemory)
}

func (d *deflated) release() {
	d.putAside()
	d.setWindow(nil)
}

// feed is a deflated stream as its decoder sees it.
type feed deflated

func (f *feed) Read(p []byte) (int, error) {
	if f.resumable { // the decoder is going on
		(*deflated)(f).setWindow(nil)
	}
	n, err := f.from.Read(p)
	f.in += int64(n)
	return n, err
}
