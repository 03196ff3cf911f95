package fluentsource

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/tinylib/msgp/msgp"

	"spillway/gateway/tcpin"
)

type kind uint8

const (
	null kind = iota
	boolean
	signed
	unsigned
	float32Kind
	float64Kind
	instant
	text // a str, a bin, or an ext that is no time
	array
	object
)

// token is a scalar, or the head of what has a size. The library's own stream reader
// sizes buffers by declared lengths, so it is given only bytes that have arrived.
type token struct {
	kind    kind
	size    int // bytes of text, elements of an array, members of an object; 1 for true
	integer int64
	float   float64
}

var errNotMessagePack = errors.New("it sent bytes that are not MessagePack")

// read takes the next token. A text's bytes are left in r.
func (t *token) read(r *tcpin.Reader) error {
	for b := r.Buffered(); ; {
		rest, err := t.parse(b)
		if err == nil {
			r.Discard(len(b) - len(rest))
			return nil
		} else if !errors.Is(err, msgp.ErrShortBytes) {
			return errNotMessagePack
		}
		if b, err = r.Peek(len(b) + 1); err != nil {
			return err
		}
	}
}

func (t *token) parse(b []byte) (rest []byte, err error) {
	if len(b) == 0 {
		return nil, msgp.ErrShortBytes
	}
	var count uint32
	switch lead := b[0]; {
	case lead&0xe0 == 0xa0: // fixstr
		t.kind, t.size = text, int(lead&0x1f)
		return b[1:], nil
	case lead >= 0xd9 && lead <= 0xdb: // str
		return t.parseLength(b[1:], 1<<(lead-0xd9))
	case lead >= 0xc4 && lead <= 0xc6: // bin
		return t.parseLength(b[1:], 1<<(lead-0xc4))
	case lead >= 0xd4 && lead <= 0xd8: // fixext
		t.size = 1 << (lead - 0xd4)
		return t.parseExtension(b, b[1:])
	case lead >= 0xc7 && lead <= 0xc9: // ext
		if rest, err = t.parseLength(b[1:], 1<<(lead-0xc7)); err != nil {
			return nil, err
		}
		return t.parseExtension(b, rest)
	}
	switch msgp.NextType(b) {
	case msgp.MapType:
		count, rest, err = msgp.ReadMapHeaderBytes(b)
		t.kind, t.size = object, int(count)
	case msgp.ArrayType:
		count, rest, err = msgp.ReadArrayHeaderBytes(b)
		t.kind, t.size = array, int(count)
	case msgp.IntType:
		t.kind = signed
		t.integer, rest, err = msgp.ReadInt64Bytes(b)
	case msgp.UintType:
		var n uint64
		n, rest, err = msgp.ReadUint64Bytes(b)
		t.kind, t.integer = unsigned, int64(n)
	case msgp.Float32Type:
		t.kind = float32Kind
		t.float, rest, err = msgp.ReadFloat64Bytes(b)
	case msgp.Float64Type:
		t.kind = float64Kind
		t.float, rest, err = msgp.ReadFloat64Bytes(b)
	case msgp.BoolType:
		t.kind, t.size, rest = boolean, int(b[0]&1), b[1:]
	case msgp.NilType:
		t.kind, rest = null, b[1:]
	default:
		err = errNotMessagePack
	}
	return rest, err
}

func (t *token) parseLength(b []byte, width int) ([]byte, error) {
	if len(b) < width {
		return nil, msgp.ErrShortBytes
	}
	t.kind, t.size = text, 0
	for _, digit := range b[:width] {
		t.size = t.size<<8 | int(digit)
	}
	return b[width:], nil
}

// parseExtension makes an instant, of seconds in integer and nanoseconds in size, from
// Fluent's EventTime or MessagePack's own timestamp. rest begins with the ext's type.
func (t *token) parseExtension(whole, rest []byte) ([]byte, error) {
	const eventTime, timestamp, longest = 0, 0xff, 12
	if len(rest) == 0 || t.size <= longest && len(rest) <= t.size {
		return nil, msgp.ErrShortBytes
	}
	switch {
	case rest[0] == eventTime && t.size == 8:
		t.kind, t.integer, t.size = instant, int64(binary.BigEndian.Uint32(rest[1:])), int(binary.BigEndian.Uint32(rest[5:]))
		return rest[9:], nil
	case rest[0] == timestamp && t.size <= longest:
		if at, after, err := msgp.ReadTimeUTCBytes(whole); err == nil {
			t.kind, t.integer, t.size = instant, at.Unix(), at.Nanosecond()
			return after, nil
		}
	}
	t.kind = text
	return rest[1:], nil
}

func (t *token) instant() time.Time { return time.Unix(t.integer, int64(t.size)).UTC() }

// skip drops all that belongs to t, however deep.
func (t token) skip(r *tcpin.Reader) error {
	for left := 0; ; left-- {
		switch t.kind {
		case text:
			if err := r.Skip(t.size); err != nil {
				return err
			}
		case array:
			left += t.size
		case object:
			left += 2 * t.size
		}
		if left == 0 {
			return nil
		}
		if err := t.read(r); err != nil {
			return err
		}
	}
}

// skipValues drops the next n values.
func skipValues(r *tcpin.Reader, n int) error { return token{kind: array, size: n}.skip(r) }

// appendText appends the text that t heads to dst, cut to limit.
func (t token) appendText(dst []byte, r *tcpin.Reader, limit int) ([]byte, error) {
	wanted := min(t.size, limit+1)
	b, err := r.Peek(wanted)
	if err != nil {
		return dst, err
	}
	return append(dst, tcpin.Cut(b[:wanted], limit)...), r.Skip(t.size)
}
