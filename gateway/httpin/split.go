package httpin

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"spillway/internal/event"
)

const (
	firstBufferSize = 4 << 10
	usualBufferSize = 64 << 10
	// eventSlack is room beside the largest event for a BOM and a line ending.
	eventSlack = 8

	// A UTF-8 BOM counts as white space between events, since files get joined.
	bom = "\uFEFF"
)

var newline = []byte{'\n'}

// ErrEventTooLarge is what Add returns for an event past max_event_size. The
// splitters turn it into a refusal that names the line.
var ErrEventTooLarge = errors.New("the event is larger than max_event_size")

// Add copies an event into the batch, with metadata from frame.AppendMeta or nil.
func (r *Request) Add(kind event.Kind, flags event.Flags, data, meta []byte) error {
	if len(data) > int(r.settings.MaxEventSize) {
		return ErrEventTooLarge
	}
	return r.Batch.AddWith(kind, flags, data, meta)
}

// Window is the part of a body that has been read and not yet used.
type Window struct {
	Bytes []byte
	// AtEnd is whether Bytes holds the end of the body, and a line ending of ours.
	AtEnd bool

	settings    *Settings
	linesBefore int
}

// Stream reads body a buffer at a time. It calls use with each, which returns how
// much it has used; the rest comes again with more. What use needs in one piece
// may be larger than max_event_size by wrapping.
func (r *Request) Stream(body io.Reader, wrapping int, use func(*Window) (used int, err error)) (err error) {
	w := &Window{settings: r.settings}
	defer func() { r.Hold.Free(w.Bytes) }()
	size := firstBufferSize
	if declared := r.HTTP.ContentLength; declared >= 0 {
		size = int(min(declared+eventSlack, firstBufferSize))
	}
	for {
		if size > cap(w.Bytes) {
			if w.Bytes, err = r.Hold.Resize(w.Bytes, size); err != nil {
				return err
			}
		}
		// The buffer is filled before it is looked at, so that an event is
		// scanned only a few times however slowly it arrives.
		w.Bytes, err = fill(body, w.Bytes)
		if err != nil && !errors.Is(err, io.EOF) {
			return readFailure(err, w.LineAt(len(w.Bytes)))
		}
		if w.AtEnd = errors.Is(err, io.EOF); w.AtEnd {
			w.Bytes = append(w.Bytes, '\n')
		}
		used, err := use(w)
		if err != nil || w.AtEnd {
			return err
		}
		w.linesBefore += bytes.Count(w.Bytes[:used], newline)
		w.Bytes = w.Bytes[:copy(w.Bytes, w.Bytes[used:])]

		largest := int(r.settings.MaxEventSize) + eventSlack + wrapping
		if len(w.Bytes) >= largest {
			return w.Locate(ErrEventTooLarge, 0)
		}
		size = min(16*cap(w.Bytes), usualBufferSize)
		if len(w.Bytes) > cap(w.Bytes)/2 {
			size = max(size, min(4*cap(w.Bytes), largest+1))
		}
	}
}

// fill reads until buf has one byte of room left, or r fails or ends.
func fill(r io.Reader, buf []byte) ([]byte, error) {
	for len(buf) < cap(buf)-1 {
		n, err := r.Read(buf[len(buf) : cap(buf)-1])
		if buf = buf[:len(buf)+n]; err != nil {
			return buf, err
		}
	}
	return buf, nil
}

// SplitLines calls take with each line of body that is not blank, less its
// ending and any byte order mark. The line is valid until take returns.
func (r *Request) SplitLines(body io.Reader, take func(line []byte) error) error {
	return r.Stream(body, 0, func(w *Window) (used int, err error) {
		for {
			length := bytes.IndexByte(w.Bytes[used:], '\n')
			if length < 0 {
				return used, nil
			}
			if line := TrimLine(w.Bytes[used : used+length]); len(line) > 0 {
				if err := take(line); err != nil {
					return 0, w.Locate(err, used)
				}
			}
			used += length + 1
		}
	})
}

// TrimLine drops a byte order mark and carriage returns, and all of a blank line.
func TrimLine(line []byte) []byte {
	line = bytes.TrimRight(bytes.TrimPrefix(line, []byte(bom)), "\r")
	if len(bytes.TrimLeft(line, " \t")) == 0 {
		return nil
	}
	return line
}

// LineAt returns the number of the body's line that holds Bytes[offset].
func (w *Window) LineAt(offset int) int {
	return w.linesBefore + bytes.Count(w.Bytes[:offset], newline) + 1
}

// Locate turns ErrEventTooLarge into the refusal of the event at offset, and
// returns any other error as it is.
func (w *Window) Locate(err error, offset int) error {
	if !errors.Is(err, ErrEventTooLarge) {
		return err
	}
	line := w.LineAt(offset)
	return Refuse(http.StatusRequestEntityTooLarge,
		"the event at line %d is larger than max_event_size (%s); nothing was kept", line, w.settings.MaxEventSize).At(line)
}
