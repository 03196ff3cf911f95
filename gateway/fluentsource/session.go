package fluentsource

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/tinylib/msgp/msgp"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/inflate"
	"spillway/internal/jsonscan"
	"spillway/internal/render"
)

const (
	sessionMemory = 2 << 10
	maxTag        = 1 << 10
	maxChunkID    = 512
	// Fluent Bit brackets a group of records with two whose seconds are -1 and -2.
	firstMarker = math.MaxUint32 - 1
)

var (
	errNotForward = errors.New("it sent something that is not a Forward message")
	errEntry      = errors.New("it sent an entry that is not [time, record]")
	errOddEntry   = errors.New("an entry that is not [time, record] is kept as it is")
	errPing       = errors.New("it sent a PING, but this source has no shared_key")
	errOverrun    = errors.New("a packed message ends inside an event")
	errChunkID    = errors.New("its chunk id is not a string of at most 512 bytes")
)

type session struct {
	*tcpin.Conn
	settings *Settings
	refused  *refused
	timeKey  Key
	json     render.JSON
	scanner  jsonscan.Scanner

	chunk              chunk
	tag, fields, reply []byte
	flags              event.Flags // of the record in Scratch
	packedEnd          int64       // where the entries that are being read end, or 0
	skipsAcks          bool        // some message has asked for none
}

func (s *source) serve(c *tcpin.Conn) error {
	session := &session{Conn: c, settings: s.Settings, refused: s.refused, timeKey: cmp.Or(s.TimeKey, usualTimeKey)}
	if s.SharedKey.IsSet() {
		if err := session.authenticate(); err != nil {
			return err
		}
	}
	if err := c.Next(); err != nil {
		return err
	}
	read := session.readMessage
	if c.Buffered()[0] == '[' {
		// JSON leaves as it came, unless the config says otherwise.
		read, session.timeKey = session.readJSONMessage, s.TimeKey
	}
	for {
		if err := read(); err != nil {
			session.rememberChunk()
			return err
		}
		if err := c.Next(); err != nil {
			return err
		}
	}
}

func (s *session) readMessage() (err error) {
	r := &s.Reader
	if lead := msgp.NextType(r.Buffered()); lead != msgp.ArrayType && lead != msgp.NilType {
		return errNotForward
	}
	var t token
	if err := t.read(r); err != nil || t.kind == null { // a heartbeat
		return err
	}
	left := t.size - 2
	if err := t.read(r); err != nil {
		return err
	} else if t.kind != text || left < 0 {
		return errNotForward
	}
	if s.tag, err = t.appendText(s.tag[:0], r, maxTag); err != nil {
		return err
	}
	if left == 4 && string(s.tag) == "PING" {
		return errPing
	} else if left > 2 {
		return errNotForward
	}
	if err := t.read(r); err != nil {
		return err
	}
	switch {
	case t.kind == array:
		s.chunk.start.size = t.size
		for i := 0; i < t.size && err == nil; i++ {
			err = s.readEntry(r)
		}
	case t.kind == text:
		s.chunk.start.size = t.size
		err = s.readPacked(t.size)
	case left == 0:
		err = errNotForward
	default:
		left--
		err = s.readRecord(r, t)
	}
	if err != nil {
		return err
	}
	return s.readOption(left)
}

// readPacked tells compression by its magic number, since the option that names it
// comes afterwards. No entry begins like one.
func (s *session) readPacked(size int) error {
	const magicSize = 2
	if size >= magicSize {
		start, err := s.Peek(magicSize)
		switch {
		case err != nil:
			return err
		case bytes.HasPrefix(start, []byte("\x1f\x8b")):
			return s.Inflate(inflate.Gzip, size, s.settings.Inflation, s.readEntry)
		case bytes.HasPrefix(start, []byte("\x28\xb5")):
			return s.Inflate(inflate.Zstd, size, s.settings.Inflation, s.readEntry)
		}
	}
	for s.packedEnd = s.Offset() + int64(size); s.Offset() < s.packedEnd; {
		if err := s.readEntry(&s.Reader); err != nil {
			return err
		}
	}
	s.packedEnd = 0
	return nil
}

func (s *session) readEntry(r *tcpin.Reader) error {
	var t token
	switch err := t.read(r); {
	case err != nil, t.kind == null:
		return err
	case t.kind != array && t.kind != object:
		return errEntry // this may be the middle of anything
	case t.kind == object || t.size != 2:
		s.Report(gateway.Malformed, errOddEntry)
		return s.keep(r, t, time.Time{})
	}
	if err := t.read(r); err != nil {
		return err
	}
	return s.readRecord(r, t)
}

// readTime takes what belongs to t, which may be Fluent Bit's [time, metadata]. It
// returns zero for what is no time, so that the event gets that of its arrival.
func readTime(r *tcpin.Reader, t token) (at time.Time, err error) {
	others := 0
	if t.kind == array && t.size > 0 {
		others = t.size - 1
		if err := t.read(r); err != nil {
			return at, err
		}
	}
	switch t.kind {
	case instant:
		at = t.instant()
	case signed, unsigned:
		at = time.Unix(t.integer, 0)
	case float32Kind, float64Kind:
		at = fromSeconds(t.float)
	default:
		err = t.skip(r)
	}
	if err == nil && others > 0 {
		err = skipValues(r, others)
	}
	if at.Unix() <= 0 || at.Unix() > math.MaxUint32 {
		at = time.Time{}
	}
	return at, err
}

// fromSeconds rounds to the microseconds that a float can tell apart.
func fromSeconds(seconds float64) time.Time {
	if seconds > 0 && seconds < firstMarker {
		return time.UnixMicro(int64(math.Round(seconds * 1e6)))
	}
	return time.Time{}
}

// readRecord takes the time that t heads, and the record after it.
func (s *session) readRecord(r *tcpin.Reader, t token) error {
	isNested := t.kind == array
	at, err := readTime(r, t)
	if err == nil {
		err = t.read(r)
	}
	switch {
	case err != nil:
		return err
	case t.kind == null || isNested && at.Unix() >= firstMarker:
		if err := t.skip(r); err != nil {
			return err
		}
		return s.overrun()
	}
	return s.keep(r, t, at)
}

// keep makes an event of the value that t heads.
func (s *session) keep(r *tcpin.Reader, t token, at time.Time) error {
	if err := cmp.Or(s.transcode(r, t), s.overrun()); err != nil {
		return err
	}
	if t.kind == object {
		return s.add(event.Object, at)
	}
	return s.add(event.Value, at)
}

func (s *session) overrun() error {
	if s.packedEnd > 0 && s.Offset() > s.packedEnd {
		return errOverrun
	}
	return nil
}

// add takes the record from Scratch.
func (s *session) add(kind event.Kind, at time.Time) error {
	if s.isKept(at) {
		s.Scratch = s.Scratch[:0]
		return nil
	}
	if kind == event.Object && len(s.Scratch) <= s.MaxEvent {
		s.inject(at)
	}
	data := s.Scratch
	if len(data) > s.MaxEvent {
		kind, s.flags, data = event.Text, event.Truncated, tcpin.Cut(data, s.MaxEvent)
	}
	// Splunk has no tag, and its source is where senders usually put one.
	s.fields = frame.AppendMeta(s.fields[:0], &event.Meta{Time: at, Tag: s.tag, Source: s.tag})
	s.Scratch = s.Scratch[:0]
	return s.Add(kind, s.flags, data, s.fields)
}

// inject adds the time and the tag to a record that has no members of those names,
// and has room for them.
func (s *session) inject(at time.Time) {
	if s.lacks(s.timeKey) {
		if at.IsZero() {
			at = time.Now()
		}
		body := s.reopen()
		s.closeWith(len(body), s.json.Stamp(s.Scratch, string(s.timeKey), at))
	}
	if s.lacks(s.settings.TagKey) {
		body := s.reopen()
		out := body
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(append(out, '"'), s.settings.TagKey...), '"', ':')
		s.closeWith(len(body), append(s.json.AppendString(out, s.tag), '}'))
	}
}

func (s *session) lacks(key Key) bool {
	return key != "" && key != noKey && render.Member(&s.scanner, s.Scratch, string(key)) == nil
}

// reopen returns the record in Scratch without its end, and with room for a member.
func (s *session) reopen() []byte {
	s.GrowScratch(pieceRoom)
	return bytes.TrimRight(s.Scratch[:len(s.Scratch)-1], " \t\r\n")
}

// closeWith takes the extended record, or only its first n bytes if it is too large.
func (s *session) closeWith(n int, extended []byte) {
	if s.Scratch = extended; len(extended) > s.MaxEvent {
		s.Scratch = extended[:n]
		s.Scratch = append(s.Scratch, '}')
	}
}

// readOption takes the message's last elements, and queues its ack if it asks for one.
func (s *session) readOption(elements int) error {
	r := &s.Reader
	s.reply = s.reply[:0]
	if elements == 0 {
		return s.acknowledge()
	}
	var option token
	err := option.read(r)
	if err == nil && option.kind != object {
		err, option.size = option.skip(r), 0
	}
	for i := 0; i < option.size && err == nil; i++ {
		err = s.readOptionMember()
	}
	if err == nil {
		err = skipValues(r, elements-1)
	}
	if err != nil {
		return err
	}
	return s.acknowledge()
}

func (s *session) readOptionMember() error {
	const wanted = "chunk"
	r := &s.Reader
	var t token
	if err := t.read(r); err != nil {
		return err
	}
	isChunk := false
	if t.kind == text && t.size == len(wanted) {
		key, _ := r.Peek(len(wanted)) // the skip meets the same error
		isChunk = bytes.HasPrefix(key, []byte(wanted))
	}
	if err := t.skip(r); err != nil {
		return err
	}
	if err := t.read(r); err != nil {
		return err
	}
	switch {
	case !isChunk || t.kind == null:
		return t.skip(r)
	case t.kind != text || t.size > maxChunkID:
		return errChunkID
	}
	id, err := r.Peek(t.size)
	if err == nil {
		s.reply = msgp.AppendStringFromBytes(msgp.AppendString(msgp.AppendMapHeader(s.reply[:0], 1), "ack"), id[:t.size])
		r.Discard(t.size)
	}
	return err
}

// acknowledge ends a message. Only a sender that has always asked for acks is known to resend.
func (s *session) acknowledge() error {
	if err := s.endChunk(); err != nil {
		return err
	}
	if s.skipsAcks = s.skipsAcks || len(s.reply) == 0; s.skipsAcks {
		s.Sender = tcpin.MayResend
	} else {
		s.Sender = tcpin.Resends
	}
	return s.Reply(s.reply)
}
