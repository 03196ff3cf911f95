package httpin

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"spillway/gateway"
	"spillway/internal/inflate"
)

const (
	maxEncodings = 2
	// snappyMemory is what its decoder allocates, for the memory budget.
	snappyMemory = 160 << 10

	snappyStreamMagic = "\xff\x06\x00\x00sNaPpY"
	snappyBlockSize   = 64 << 10
	// A snappy copy of 3 bytes yields at most 64.
	maxSnappyRatio = 22
)

var errTrailing = errors.New("more bytes follow the compressed stream")

// maxWireSize allows for what compression adds to a body that it cannot shrink.
func maxWireSize(s *Settings) int64 { return int64(s.MaxBodySize + s.MaxBodySize/64 + 1024) }

// inflater undoes a body's Content-Encoding, within the size and memory limits.
type inflater struct {
	settings *Settings
	hold     *gateway.Hold
	cleanups []func()
}

// open returns the inflated body. The reader repeats its first error for ever.
func (f *inflater) open(body io.Reader, wireSize int64, headers []string) (io.Reader, error) {
	var encodings []string
	for _, header := range headers {
		for name := range strings.SplitSeq(strings.ToLower(header), ",") {
			if name = strings.TrimSpace(name); name != "" && name != "identity" {
				encodings = append(encodings, name)
			}
		}
	}
	if len(encodings) > maxEncodings {
		return nil, Refuse(http.StatusUnsupportedMediaType, "a body may have at most %d Content-Encodings", maxEncodings)
	}
	for _, name := range slices.Backward(encodings) {
		decoded, err := f.decode(name, f.bounded(body, maxWireSize(f.settings)), wireSize)
		if err != nil {
			return nil, readFailure(err, 1)
		}
		body = decoded
	}
	return f.bounded(body, int64(f.settings.MaxBodySize)), nil
}

func (f *inflater) close() {
	for _, cleanup := range f.cleanups {
		cleanup()
	}
	f.cleanups = nil
}

func (f *inflater) take(memory int) error {
	err := f.hold.Take(memory)
	if err == nil {
		f.cleanups = append(f.cleanups, func() { f.hold.Give(memory) })
	}
	return err
}

func (f *inflater) decode(name string, body io.Reader, wireSize int64) (io.Reader, error) {
	var open func(*bufio.Reader) (io.Reader, error)
	bufferSize := 16 << 10
	switch name {
	case "gzip", "x-gzip":
		open = f.with(inflate.Gzip)
	case "deflate":
		open = f.deflate
	case "zstd":
		// Its decoder is large, so it is taken only when most bodies have arrived whole.
		open, bufferSize = f.with(inflate.Zstd), 256<<10
	case "snappy", "x-snappy-framed":
		open = f.snappy
	default:
		return nil, Refuse(http.StatusUnsupportedMediaType, "the Content-Encoding %.40q is not known; use gzip, zstd, deflate or snappy", name)
	}
	if wireSize >= 0 {
		bufferSize = int(min(int64(bufferSize), wireSize+1))
	}
	if err := f.take(bufferSize); err != nil {
		return nil, err
	}
	source := bufio.NewReaderSize(body, bufferSize)
	if start, err := source.Peek(source.Size()); len(start) == 0 {
		return source, nil
	} else if err != nil && !errors.Is(err, io.EOF) && name == "zstd" {
		return nil, err
	}
	decoded, err := open(source)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return &exhaustive{decoded, source}, err
}

func (f *inflater) with(codec *inflate.Codec) func(*bufio.Reader) (io.Reader, error) {
	return func(source *bufio.Reader) (io.Reader, error) {
		decoder, err := f.lend(codec)
		if err != nil {
			return nil, err
		}
		return decoder, decoder.Reset(source)
	}
}

// GzipReader lends a reader, to be Reset, for what a body has compressed inside it.
// It is valid until the commit.
func (r *Request) GzipReader() (*inflate.Decoder, error) { return r.inflater.lend(inflate.Gzip) }

func (f *inflater) lend(codec *inflate.Codec) (*inflate.Decoder, error) {
	if err := f.take(codec.Memory); err != nil {
		return nil, err
	}
	decoder := codec.Lend()
	f.cleanups = append(f.cleanups, decoder.Release)
	return decoder, nil
}

// deflate means zlib by the standard, and a bare stream to some senders.
func (f *inflater) deflate(source *bufio.Reader) (io.Reader, error) {
	if head, _ := source.Peek(2); inflate.IsZlibHeader(head) {
		return f.with(inflate.Zlib)(source)
	}
	if err := f.take(inflate.Zlib.Memory); err != nil {
		return nil, err
	}
	return flate.NewReader(source), nil
}

// snappy takes the framed format, and the single block that Prometheus and
// Vector send. A block has to be in memory whole.
func (f *inflater) snappy(source *bufio.Reader) (io.Reader, error) {
	if head, _ := source.Peek(len(snappyStreamMagic)); string(head) == snappyStreamMagic {
		return s2.NewReader(source, s2.ReaderMaxBlockSize(snappyBlockSize)), f.take(snappyMemory)
	}
	block, err := readWhole(source, f.hold, snappyBlockSize)
	defer f.hold.Free(block)
	if err != nil {
		return nil, err
	}
	size, err := s2.DecodedLen(block)
	switch {
	case err != nil || size > maxSnappyRatio*len(block):
		return nil, s2.ErrCorrupt
	case size > int(f.settings.MaxBodySize):
		return nil, bodyTooLarge(f.settings)
	}
	if err := f.take(size); err != nil {
		return nil, err
	}
	decoded, err := s2.Decode(nil, block)
	return bytes.NewReader(decoded), err
}

// exhaustive ends only where its source does. A decoder may stop at the end of
// its stream, and whatever followed would be acknowledged unread.
type exhaustive struct {
	decoded io.Reader
	source  *bufio.Reader
}

func (e *exhaustive) Read(p []byte) (int, error) {
	n, err := e.decoded.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		if _, err = e.source.Peek(1); err == nil {
			err = errTrailing
		}
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		err = Refuse(http.StatusRequestEntityTooLarge, "the zstd window is larger than 8 MiB; compress at level 19 or below, without --long")
	}
	return n, err
}

// bounded fails past a number of bytes. It repeats its first error, because
// net/http follows a cut-off body's error with a clean end.
type bounded struct {
	source   io.Reader
	left     int64
	settings *Settings
	err      error
}

func (f *inflater) bounded(source io.Reader, limit int64) io.Reader {
	return &bounded{source: source, left: limit, settings: f.settings}
}

func (b *bounded) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	n, b.err = b.source.Read(p)
	if b.left -= int64(n); b.left < 0 {
		b.err = bodyTooLarge(b.settings)
	}
	return n, b.err
}
