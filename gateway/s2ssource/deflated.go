package s2ssource

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/s2"

	"spillway/gateway"
	"spillway/internal/bufpool"
)

const (
	// decoderMemory is deflate's tables, its window, the copy of that in a checkpoint, and a buffer.
	decoderMemory = 84 << 10
	deflateWindow = 32 << 10
	// ownDecoders is how many connections of a source keep a decoder to themselves. To
	// put one aside and take it up again costs tens of microseconds.
	ownDecoders = 128
)

var errPaused = errors.New("the sender has paused between two blocks")

// compressed is where a deflated stream's bytes come from.
type compressed interface {
	io.Reader
	// await returns nil once Read would not wait.
	await() error
	isDrained() bool
}

// deflated reads a deflate stream that lasts as long as its connection. Between two
// blocks, all that the stream needs is its last 32 KiB. So where the sender pauses
// there, it keeps only those, compressed, and gives its decoder back to the budget.
type deflated struct {
	from   compressed
	hold   *gateway.Hold
	owners *atomic.Int64 // of decoders, in the whole source

	decoder *decoder
	owned   bool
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
	if d.decoder == nil {
		if err := d.from.await(); err != nil {
			return 0, err
		}
		d.takeUp()
	}
	n, err := d.decoder.stream.Read(p)
	if d.out += int64(n); d.isPaused() {
		d.putAside()
		return n, nil
	}
	return n, err
}

func (d *deflated) isPaused() bool { return d.resumable && d.out == d.windowEnd }

// isBorrowed reports whether it has memory of the hold.
func (d *deflated) isBorrowed() bool { return d.decoder != nil && !d.owned }

func (d *deflated) takeUp() {
	if d.owned = d.owners.Add(1) <= ownDecoders; d.owned {
		d.hold.Keep(decoderMemory)
	} else {
		d.owners.Add(-1)
		_ = d.hold.Take(decoderMemory) // a patient hold never fails
	}
	buf := bufpool.Get(deflateWindow)
	defer bufpool.Put(buf)
	window, _ := s2.Decode(buf, d.window) // it is our own, or nil at the start
	d.setWindow(nil)
	d.decoder, d.in, d.out = decoders.Get().(*decoder), 0, 0
	d.decoder.source.Reset((*feed)(d))
	_ = d.decoder.stream.ResetCP(d.decoder.source, flate.InflateCheckpoint{Window: window}) // at a whole byte, it cannot fail
	if !d.owned {
		setOption(d.decoder.stream, flate.WithEobCallback(d.atBlockEnd))
	}
}

func (d *deflated) atBlockEnd(at flate.InflateCheckpoint) {
	if at.Final || at.BitOffset != 0 || at.CompressedOffset != d.in || !d.from.isDrained() {
		return
	}
	buf := bufpool.Get(s2.MaxEncodedLen(deflateWindow))
	defer bufpool.Put(buf)
	d.setWindow(bytes.Clone(s2.Encode(buf, at.Window)))
	d.resumable, d.windowEnd = true, at.UncompressedOffset
}

func (d *deflated) setWindow(window []byte) {
	d.hold.Keep(cap(window) - cap(d.window))
	d.window, d.resumable = window, false
}

func (d *deflated) putAside() {
	d.decoder.source.Reset(nil)
	setOption(d.decoder.stream, flate.WithEobCallback(nil))
	decoders.Put(d.decoder)
	if d.decoder, d.resumable = nil, false; d.owned {
		d.owners.Add(-1)
		d.hold.Keep(-decoderMemory)
	} else {
		d.hold.Give(decoderMemory)
	}
}

func (d *deflated) release() {
	if d.decoder != nil {
		d.putAside()
	}
	d.setWindow(nil)
}

// feed is a deflated stream as its decoder sees it.
type feed deflated

func (f *feed) Read(p []byte) (int, error) {
	switch d := (*deflated)(f); {
	case d.isPaused(): // after a flush with no text
		return 0, errPaused
	case d.resumable:
		d.setWindow(nil)
	}
	n, err := f.from.Read(p)
	f.in += int64(n)
	return n, err
}
