package firehosesource

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"spillway/gateway/httpin"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/inflate"
	"spillway/internal/jsonscan"
)

var (
	bom       = []byte("\uFEFF")
	gzipMagic = []byte("\x1f\x8b")
)

// unpacker turns the records of one request into events.
type unpacker struct {
	request  *httpin.Request
	maxDepth int
	limit    config.Size
	unpacked int64 // bytes, with the metadata that each event repeats

	scanner          jsonscan.Scanner
	meta, timedMeta  []byte
	inflated, joined *httpin.Scratch
	gzip             *inflate.Decoder
	packed           bytes.Reader
}

func (s *Settings) newUnpacker(r *httpin.Request, meta event.Meta) *unpacker {
	return &unpacker{
		request: r, maxDepth: s.HTTP.MaxDepth, limit: s.MaxUnpackedSize,
		meta: frame.AppendMeta(nil, &meta), inflated: r.NewScratch(), joined: r.NewScratch(),
	}
}

// unpack refuses a record only for its size: what it cannot read is kept as it is.
func (u *unpacker) unpack(record []byte) error {
	if bytes.HasPrefix(record, gzipMagic) {
		if ok, err := u.inflate(record); err != nil {
			return err
		} else if !ok {
			return u.add(event.Text, 0, record, u.meta)
		}
		record = u.inflated.Bytes
	}
	if bytes.IndexByte(record, 0) >= 0 { // no text, so its line ends are none
		return u.add(event.Text, 0, record, u.meta)
	}
	return u.split(bytes.TrimPrefix(record, bom))
}

// inflate reports whether record is gzip to its end.
func (u *unpacker) inflate(record []byte) (ok bool, err error) {
	const step = 32 << 10
	if u.gzip == nil {
		if u.gzip, err = u.request.GzipReader(); err != nil {
			return false, err
		}
	}
	u.packed.Reset(record)
	u.inflated.Bytes = u.inflated.Bytes[:0]
	for err = u.gzip.Reset(&u.packed); err == nil; {
		if err := u.inflated.Reserve(step); err != nil {
			return false, err
		}
		var n int
		b := u.inflated.Bytes
		n, err = u.gzip.Read(b[len(b):cap(b)])
		if u.inflated.Bytes = b[:len(b)+n]; !u.spend(n) {
			return false, u.tooLarge()
		}
	}
	return errors.Is(err, io.EOF), nil
}

// split takes lines and JSON objects. Producers often join objects with nothing between.
func (u *unpacker) split(record []byte) error {
	// Where an object has turned out to be none, each line is scanned alone, so time stays linear.
	spoilt := 0
	for start := 0; start < len(record); {
		end := len(record)
		if length := bytes.IndexByte(record[start:], '\n'); length >= 0 {
			end = start + length
		}
		reach := len(record)
		if start < spoilt {
			reach = end
		}
		used, fault, err := u.takeObjects(record[start:reach])
		if err != nil {
			return err
		}
		if spoilt = max(spoilt, start+fault); used > 0 {
			start += used
			continue
		}
		if line := httpin.TrimLine(record[start:end]); len(line) > 0 {
			if err := u.add(event.Text, 0, line, u.meta); err != nil {
				return err
			}
		}
		start = end + 1
	}
	return nil
}

// takeObjects adds the objects that b begins with, as long as each is followed by a
// line's end or another. It also returns how far it has looked in vain.
func (u *unpacker) takeObjects(b []byte) (used, fault int, err error) {
	for start := skip(b, 0, " \t"); start < len(b) && b[start] == '{'; start = used {
		n, rough, bad := u.scanner.Value(b[start:], u.maxDepth)
		next := skip(b, start+n, " \t\r")
		if bad != nil || next < len(b) && b[next] != '\n' && b[next] != '{' {
			return used, start + n, nil //nolint:nilerr // it is text
		}
		if err := u.addObject(b[start:start+n], rough); err != nil {
			return 0, 0, err
		}
		if used = next; next < len(b) && b[next] == '\n' {
			used++
		}
	}
	return used, 0, nil
}

func skip(b []byte, i int, set string) int {
	for i < len(b) && b[i] <= ' ' && bytes.IndexByte([]byte(set), b[i]) >= 0 {
		i++
	}
	return i
}

func (u *unpacker) addObject(object []byte, rough bool) error {
	kind, flags := httpin.KindOf(object, rough)
	if message, ok := u.asCloudWatch(object); ok {
		return u.addLogEvents(&message, flags)
	}
	return u.add(kind, flags, object, u.meta)
}

func (u *unpacker) add(kind event.Kind, flags event.Flags, data, meta []byte) error {
	if !u.spend(len(meta)) {
		return u.tooLarge()
	}
	return u.request.Add(kind, flags, data, meta)
}

// spend counts bytes that were not in the body, and reports whether they are within the limit.
func (u *unpacker) spend(n int) bool {
	u.unpacked += int64(n)
	return u.unpacked <= int64(u.limit)
}

func (u *unpacker) tooLarge() error {
	return httpin.Refuse(http.StatusRequestEntityTooLarge, "the records unpack to more than max_unpacked_size (%s); lower the stream's buffer size", u.limit)
}
