package s2ssource

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"strconv"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/config"
	"spillway/internal/inflate"
)

const (
	keyRaw = "_raw"
	// A frame may be this much larger than the largest event.
	frameRoom = 1 << 20
	u32       = 4
)

var (
	errBadFrame = errors.New("a v3 frame is damaged; set sendCookedData = true and compressed = false in its outputs.conf")
	streamSeed  = maphash.MakeSeed()
)

// readFrame reads a frame of v3, which v4 also begins with:
//
//	u32 size, u32 pairs, a key and a value for each, u32 0, "_raw"
//
// A string is u32 length, the bytes and a NUL, which the length counts.
func (c *session) readFrame(first bool) error {
	limit := c.conn.MaxEvent + frameRoom
	if !c.admitted {
		limit = maxHandshake
	}
	head, err := peek(c.conn, 2*u32)
	if err != nil {
		return err
	}
	size, count := int(binary.BigEndian.Uint32(head)), int(binary.BigEndian.Uint32(head[u32:]))
	switch {
	case size < u32:
		return errBadFrame
	case size > limit:
		return frameTooLarge(limit)
	}
	buffered, err := peek(c.conn, u32+size)
	if err != nil {
		return err
	}
	c.conn.Discard(u32 + size)
	body := buffered[u32 : u32+size]
	// No frame has that many pairs, so this is the length of a compressed one.
	if count != size-u32 || count == 0 {
		return c.takeFrame(pairs{body, binary.BigEndian}, first)
	}
	body, err = c.inflateFrame(body[u32:], limit)
	defer c.conn.Hold.Free(body)
	if err != nil {
		return err
	}
	return c.takeFrame(pairs{body, binary.LittleEndian}, first)
}

func frameTooLarge(limit int) error {
	return tcpin.Refuse(gateway.TooLarge, fmt.Errorf(
		"a v3 frame is larger than %s; raise max_event_size, or lower TRUNCATE in its props.conf", config.Size(limit)))
}

func (c *session) inflateFrame(compressed []byte, limit int) (body []byte, err error) {
	_ = c.conn.Hold.Take(inflate.Zlib.Memory) // a patient hold never fails
	defer c.conn.Hold.Give(inflate.Zlib.Memory)
	r := inflate.Zlib.Lend()
	defer r.Release()
	err = r.Reset(bytes.NewReader(compressed))
	for err == nil {
		if len(body) == cap(body) {
			body, _ = c.conn.Hold.Resize(body, min(max(2*cap(body), 4<<10), limit+1))
		}
		var n int
		n, err = r.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; len(body) > limit {
			return body, frameTooLarge(limit)
		}
	}
	if !errors.Is(err, io.EOF) {
		return body, errBadFrame
	}
	return body, nil
}

// pairs reads a frame. Its rest is nil after a fault.
type pairs struct {
	rest  []byte
	order binary.ByteOrder
}

func (p *pairs) number() int {
	if len(p.rest) < u32 {
		p.rest = nil
		return 0
	}
	n := p.order.Uint32(p.rest)
	p.rest = p.rest[u32:]
	return int(n)
}

func (p *pairs) text() []byte {
	size := p.number()
	if size == 0 || size > len(p.rest) || p.rest[size-1] != 0 {
		p.rest = nil
		return nil
	}
	text := p.rest[:size-1]
	p.rest = p.rest[size:]
	return text
}

func appendString(dst []byte, s string) []byte {
	return append(append(binary.BigEndian.AppendUint32(dst, uint32(len(s)+1)), s...), 0)
}

func (c *session) takeFrame(p pairs, first bool) error {
	var raw, capabilities, token, channel []byte
	var whole, done bool
	d := c.describe(nil)
	defer d.release()
	for count := p.number(); count > 0 && p.rest != nil; count-- {
		switch key, value := p.text(), p.text(); string(key) {
		case keyRaw:
			raw = value
		case "_time":
			seconds, fraction, _ := bytes.Cut(value, []byte("."))
			d.seconds, _ = strconv.ParseUint(string(seconds), 10, 64)
			d.setFraction(fraction)
		case "_done":
			done = true
		case "_linebreaker":
			whole = true
		case "_channel", "_conf":
			channel = value
		case "__s2s_capabilities":
			capabilities = value
		case "__s2s_token":
			token = value
		default:
			d.setKey(key, value)
		}
	}
	if p.number() != 0 || string(p.text()) != keyRaw || len(p.rest) > 0 {
		return errBadFrame
	}
	if first && capabilities != nil && raw == nil {
		return c.answer(capabilities)
	}
	if err := c.admit(token); err != nil {
		return err
	}
	switch {
	case c.acks && (!d.isChatter() || capabilities != nil && !hasCapability(capabilities, "v4")):
		return errAcksInV3
	case d.isChatter():
		return c.streams.tick()
	}
	piece, err := c.pieceOf(d, whole)
	if err != nil {
		return err
	}
	if piece.done = done; !done || len(c.streams.tails) > 0 {
		piece.stream = streamOf(channel, d.meta.Host, d.meta.Source, d.meta.Sourcetype)
	}
	if err := c.streams.take(&piece, raw, true); err != nil {
		return err
	}
	return c.streams.close(&piece)
}

// streamOf stands in for v4's channel.
func streamOf(parts ...[]byte) uint64 {
	var h maphash.Hash
	h.SetSeed(streamSeed)
	for _, part := range parts {
		_, _ = h.Write(part) // never fails
		_ = h.WriteByte(0)
	}
	return h.Sum64()
}
