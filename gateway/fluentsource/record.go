package fluentsource

import (
	"bytes"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"spillway/gateway/tcpin"
	"spillway/internal/event"
)

const (
	// Text is escaped a piece at a time, so that the room for the worst case is small.
	maxPiece  = 2 << 10
	pieceRoom = len(`\u0000`)*maxPiece + 64
)

// level is an array or an object that is open.
type level struct {
	left     int // keys and values, or elements
	isObject bool
}

// transcode writes the value that t heads to Scratch, as JSON. Past MaxEvent it reads
// on, and what it writes is of no use. Bytes that are not UTF-8 are kept, as in a JSON event.
func (s *session) transcode(r *tcpin.Reader, t token) (err error) {
	var shallow [16]level
	outer, in := shallow[:0], level{left: 1}
	for s.flags = 0; ; {
		s.makeRoom()
		isKey := in.isObject && in.left&1 == 0
		opened := false
		switch {
		case t.kind == text:
			err = s.writeText(r, t.size)
		case t.kind != array && t.kind != object:
			s.Scratch = appendScalar(s.Scratch, &t, isKey)
		case isKey || len(outer) == tcpin.MaxDepth:
			s.Scratch, s.flags = append(s.Scratch, `""`...), s.flags|event.Truncated
			err = t.skip(r)
		case t.kind == array:
			s.Scratch, opened = append(s.Scratch, '['), true
			outer, in = append(outer, in), level{left: t.size}
		default:
			s.Scratch, opened = append(s.Scratch, '{'), true
			outer, in = append(outer, in), level{left: 2 * t.size, isObject: true}
		}
		if err != nil {
			return err
		}
		if !opened {
			in.left--
		}
		for ; in.left == 0; in.left-- {
			if len(outer) == 0 {
				return nil
			}
			if s.makeRoom(); in.isObject {
				s.Scratch = append(s.Scratch, '}')
			} else {
				s.Scratch = append(s.Scratch, ']')
			}
			outer, in, opened = outer[:len(outer)-1], outer[len(outer)-1], false
		}
		switch {
		case opened:
		case in.isObject && in.left&1 == 1:
			s.Scratch = append(s.Scratch, ':')
		default:
			s.Scratch = append(s.Scratch, ',')
		}
		if in.isObject {
			s.copyPlainMembers(r, &in)
		}
		if err := t.read(r); err != nil {
			return err
		}
	}
}

// copyPlainMembers is a short cut for what most of a record is: keys and values that
// are short strings and have arrived. It leaves the object's last value to transcode.
func (s *session) copyPlainMembers(r *tcpin.Reader, in *level) {
	const fixstr, str8 = 0xa0, 0xd9
	b, out, used := r.Buffered(), s.Scratch, 0
	for in.left > 1 && len(b)-used > 2+math.MaxUint8 && cap(out)-len(out) > pieceRoom/2 {
		start, size := used+1, int(b[used]-fixstr)
		if b[used] == str8 {
			start, size = used+2, int(b[used+1])
		} else if size > 0x1f {
			break
		}
		written, exact := s.json.AppendText(out, b[start:start+size])
		if !exact {
			break
		}
		in.left--
		written = append(written, ",:"[in.left&1])
		out, used = written, start+size
	}
	s.Scratch = out
	r.Discard(used)
}

// makeRoom leaves pieceRoom free in Scratch.
func (s *session) makeRoom() {
	if cap(s.Scratch)-len(s.Scratch) < pieceRoom {
		s.grow()
	}
}

func (s *session) grow() {
	s.Scratch = s.Scratch[:min(len(s.Scratch), s.MaxEvent+1)]
	s.GrowScratch(pieceRoom)
}

func (s *session) writeText(r *tcpin.Reader, size int) error {
	if b := r.Buffered(); size <= min(len(b), maxPiece) {
		if out, exact := s.json.AppendText(s.Scratch, b[:size]); exact {
			s.Scratch = out
			r.Discard(size)
			return nil
		}
	}
	for s.Scratch = append(s.Scratch, '"'); size > 0; {
		if len(s.Scratch) > s.MaxEvent {
			return r.Skip(size)
		}
		wanted := min(size, maxPiece+1)
		b, err := r.Peek(wanted)
		if err != nil {
			return err
		}
		piece := tcpin.Cut(b[:wanted], maxPiece)
		s.makeRoom()
		s.writePiece(piece)
		r.Discard(len(piece))
		size -= len(piece)
	}
	s.Scratch = append(s.Scratch, '"')
	return nil
}

// writePiece escapes piece, with no quotes around it.
func (s *session) writePiece(piece []byte) {
	for len(piece) > 0 {
		valid := validPrefix(piece)
		start := len(s.Scratch)
		quoted := s.json.AppendString(s.Scratch, piece[:valid])
		s.Scratch = quoted[:start+copy(quoted[start:], quoted[start+1:len(quoted)-1])]
		if piece = piece[valid:]; len(piece) > 0 {
			s.Scratch, piece, s.flags = append(s.Scratch, piece[0]), piece[1:], s.flags|event.Rough
		}
	}
}

func validPrefix(b []byte) (n int) {
	if utf8.Valid(b) {
		return len(b)
	}
	for {
		c, size := utf8.DecodeRune(b[n:])
		if c == utf8.RuneError && size == 1 {
			return n
		}
		n += size
	}
}

// appendScalar quotes a key, and whatever JSON has no other way to say.
func appendScalar(dst []byte, t *token, quoted bool) []byte {
	isFloat := t.kind == float32Kind || t.kind == float64Kind
	finite := isFloat && !math.IsNaN(t.float) && !math.IsInf(t.float, 0)
	if quoted = quoted || t.kind == instant || isFloat && !finite; quoted {
		dst = append(dst, '"')
	}
	switch t.kind {
	case null:
		dst = append(dst, "null"...)
	case boolean:
		dst = strconv.AppendBool(dst, t.size == 1)
	case signed:
		dst = strconv.AppendInt(dst, t.integer, 10)
	case unsigned:
		dst = strconv.AppendUint(dst, uint64(t.integer), 10)
	case instant:
		dst = t.instant().AppendFormat(dst, time.RFC3339Nano)
	default:
		dst = appendFloat(dst, t, finite)
	}
	if quoted {
		dst = append(dst, '"')
	}
	return dst
}

// appendFloat keeps 2.0 a float, or an index would map its field as an integer.
func appendFloat(dst []byte, t *token, finite bool) []byte {
	bits, format, start := 64, byte('f'), len(dst)
	if t.kind == float32Kind {
		bits = 32
	}
	if size := math.Abs(t.float); size != 0 && size < 1e-6 || size >= 1e21 {
		format = 'e'
	}
	dst = strconv.AppendFloat(dst, t.float, format, -1, bits)
	if finite && format == 'f' && bytes.IndexByte(dst[start:], '.') < 0 {
		dst = append(dst, ".0"...)
	}
	return dst
}
