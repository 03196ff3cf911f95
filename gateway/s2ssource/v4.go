package s2ssource

import (
	"encoding/binary"
	"fmt"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/config"
)

// A record begins with one of these. Its numbers are varints, and a string follows its length.
const (
	opClone      = 0xf8 // a channel to copy from, then as opOpen
	opCompressed = 0xf9 // all that follows is one zlib stream, which never ends
	opAck        = 0xfb // an event id; only the node sends it
	opEvent      = 0xfc // channel, flags, what the flags name, fields, text
	opClose      = 0xfd // channel
	opOpen       = 0xfe // channel, source, host, sourcetype, tag, column names
	opTimeZone   = 0xff // a string of unknown form
)

// The flags of an event.
const (
	flagFields   = 0x1
	flagPosition = 0x2
	flagID       = 0x4
	flagTime     = 0x8
	flagWhole    = 0x40
	flagDone     = 0x200
	flagMetrics  = 0x10000
	// The rest bring no bytes and say nothing that matters here.
	knownFlags = flagFields | flagPosition | flagID | flagTime | flagWhole | flagDone | flagMetrics | 0x10 | 0x20 | 0x100 | 0x400 | 0x800 | 0x4000
)

const (
	// maxHead bounds a record less its text, which may be of any length.
	maxHead = 1 << 20
	// minWindow is more than a universal forwarder's chunk.
	minWindow = 128 << 10
)

var errLongHead = tcpin.Refuse(gateway.TooLarge, fmt.Errorf(
	"a record has more than %s of fields; remove INDEXED_EXTRACTIONS for its sourcetype from the forwarder's props.conf", config.Size(maxHead)))

// record reads from the start of what is buffered, and waits for what is missing.
// A wait moves the bytes, so a record is read twice: to its end, and then for its content.
type record struct {
	in    input
	bytes []byte
	at    int
	err   error
}

func (r *record) has(n uint64) bool {
	return n <= uint64(len(r.bytes)-r.at) || r.await(n)
}

func (r *record) await(n uint64) bool {
	if r.err == nil && n > uint64(max(maxHead-r.at, 0)) {
		r.err = errLongHead
	}
	if r.err == nil {
		r.bytes, r.err = peek(r.in, r.at+int(n))
	}
	if r.err != nil {
		r.bytes, r.at = nil, 0
	}
	return r.err == nil
}

func (r *record) fail(err error) {
	if r.err == nil {
		r.bytes, r.at, r.err = nil, 0, err
	}
}

func (r *record) number() (n uint64) {
	for shift := 0; r.has(1); shift += 7 {
		b := r.bytes[r.at]
		if r.at++; shift == 63 && b > 1 {
			r.fail(notUnderstood("a number of more than 64 bits"))
			break
		}
		if n |= uint64(b&0x7f) << shift; b < 0x80 {
			return n
		}
	}
	return 0
}

func (r *record) take(n uint64) []byte {
	if !r.has(n) {
		return nil
	}
	r.at += int(n)
	return r.bytes[r.at-int(n) : r.at]
}

func (r *record) text() []byte { return r.take(r.number()) }

// optional is a string whose length is one more, so that 0 is none.
func (r *record) optional() []byte { return r.take(max(r.number(), 1) - 1) }

func (c *session) readRecords(first byte) error {
	if !c.admitted {
		return errBadToken
	}
	_ = c.admit(nil) // it is admitted already
	in := input(c.conn)
	if first == opCompressed {
		c.conn.Discard(1)
		inflated := newInflater(c.conn, &c.decoderOwners)
		defer inflated.close()
		in = inflated
	}
	for {
		if err := in.Next(); err != nil {
			return err
		}
		r := record{in: in, bytes: in.Buffered(), at: 1}
		var err error
		switch op := r.bytes[0]; op {
		case opEvent:
			err = c.readEvent(&r)
		case opOpen, opClone:
			err = c.readChannel(&r, op == opClone)
		case opClose:
			if id := r.number(); r.err == nil {
				c.channels.close(id)
				err = c.streams.end(id, false)
			}
		case opTimeZone:
			r.text()
		default:
			return notUnderstood("a record of type %#x", op)
		}
		if r.err != nil {
			return r.err
		} else if err != nil {
			return err
		}
		in.Discard(r.at)
	}
}

func (c *session) readChannel(r *record, cloned bool) error {
	var template *channel
	if cloned {
		if template = c.channels.open[r.number()]; template == nil {
			return notUnderstood("a copy of a channel that is not open")
		}
	}
	id, start := r.number(), r.at
	if parseChannel(r, nil); r.err != nil {
		return r.err
	}
	if err := c.streams.end(id, false); err != nil {
		return err
	}
	return c.channels.add(id, r.bytes[start:r.at], template)
}

// head is an event as far as its text.
type head struct {
	channel, flags, id, seconds uint64
	fields, metrics             int // where they start
	textSize                    uint64
}

func (r *record) head() (h head) {
	h.channel, h.flags = r.number(), r.number()
	switch {
	case h.flags == 0 && r.number() == 0:
		return h
	case h.flags&flagFields == 0 || h.flags&^knownFlags != 0:
		r.fail(notUnderstood("an event with the flags %#x", h.flags))
	}
	if h.flags&flagPosition != 0 {
		_, _, _ = r.number(), r.number(), r.number()
	}
	if h.flags&flagID != 0 {
		h.id = r.number()
	}
	if h.flags&flagTime != 0 {
		h.seconds = r.number()
	}
	h.fields = r.at
	for count := r.number(); count > 0 && r.err == nil; count-- {
		r.field()
	}
	if h.flags&flagMetrics != 0 {
		h.metrics = r.at
		r.text()
	}
	h.textSize = r.number()
	return h
}

// readEvent discards what it reads, since a long text is never in memory whole.
func (c *session) readEvent(r *record) error {
	h := r.head()
	if r.err != nil || h.flags == 0 {
		return r.err
	}
	channel := c.channels.open[h.channel]
	if channel == nil {
		return notUnderstood("an event on a channel that is not open")
	}
	window := func() int { return int(min(h.textSize, uint64(max(c.conn.MaxEvent, minWindow)))) }
	buffered, err := peek(r.in, r.at+window())
	if err != nil {
		return err
	}
	text := buffered[r.at:][:window()]
	d := c.describe(channel)
	defer d.release()
	d.seconds = h.seconds
	if err := d.readFields(buffered[:r.at], &h, channel, text); err != nil {
		return err
	}
	piece, err := c.pieceOf(d, h.flags&flagWhole != 0)
	if err != nil {
		return err
	}
	chatter := d.isChatter() // d refers to bytes that are about to go
	if piece.stream, piece.done = h.channel, h.flags&flagDone != 0 && !chatter; c.acks {
		piece.id = h.id
	}
	r.in.Discard(r.at)
	r.at = 0
	if h.textSize == 0 && h.flags&flagMetrics != 0 {
		err = c.streams.take(&piece, []byte("metric"), true) // HEC's word for an event that is only its fields
	}
	for h.textSize > 0 && err == nil {
		if buffered, err = peek(r.in, window()); err == nil {
			text = buffered[:window()]
			if r.in.Discard(len(text)); !chatter {
				err = c.streams.take(&piece, text, h.textSize == uint64(len(text)))
			}
			h.textSize -= uint64(len(text))
		}
	}
	if err != nil {
		return err
	}
	return c.streams.close(&piece)
}

func acknowledge(conn *tcpin.Conn, id uint64) error {
	var ack [1 + binary.MaxVarintLen64]byte
	return conn.Reply(binary.AppendUvarint(append(ack[:0], opAck), id))
}
