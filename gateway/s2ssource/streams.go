package s2ssource

import (
	"cmp"
	"regexp"
	"time"

	"spillway/gateway/tcpin"
)

const (
	tailOverhead, heldOverhead = 160, 32
	// tailRoom is how much a connection's tails may have besides the largest event.
	tailRoom = 1 << 20
	// sweeps is how often within flush_after the tails are looked at.
	sweeps = 10
	// maxLineWait is well inside the five minutes that a forwarder waits for an acknowledgement.
	maxLineWait = 2 * time.Minute
)

// piece describes the text of one frame or record.
type piece struct {
	stream  uint64
	id      uint64 // to acknowledge; 0 for none
	meta    []byte
	whole   bool // it is one event, and not a chunk
	done    bool // the forwarder has no more of the stream for now
	breaker *regexp.Regexp
	inTail  bool // its last bytes are in its stream's tail
}

// tail is the event at the end of a stream, of which more may come.
type tail struct {
	lines
	text    []byte // a buffer of the hold
	meta    []byte // of the chunk in which it began
	held    []heldID
	heard   time.Duration // as listened counts
	heardAt time.Time
	counted int // of text, in the memory of streams
	charged int
}

// heldID is a chunk that is not acknowledged, since it reaches into a tail as far as end.
type heldID struct {
	id  uint64
	end int
}

// streams turns a connection's pieces into events and acknowledgements.
type streams struct {
	conn       *tcpin.Conn
	flushAfter time.Duration
	stamper    *stamper // nil unless times are taken from the text
	tails      map[uint64]*tail
	memory     int

	// listened is the time in which the sender could have been heard. A long gap
	// may be the node's own wait for room, so it counts for little.
	listened time.Duration
	heard    time.Duration // when any text last came
	swept    time.Time
}

// take is given all of a piece's text, in one part or several.
func (s *streams) take(p *piece, text []byte, isLast bool) error {
	if s.heard = s.listened; p.whole {
		return addEvent(s.conn, text, p.meta, !isLast)
	}
	if len(text) == 0 {
		return nil
	}
	t, waiting := s.tails[p.stream], 0
	at := lines{breaker: p.breaker}
	if t != nil {
		waiting, at = len(t.text), t.lines
		if size := waiting + len(text); size > cap(t.text) {
			t.text, _ = s.conn.Hold.Resize(t.text, size+waiting) // a patient hold never fails
		}
		t.text = append(t.text, text...)
		text = t.text
	}
	used, err := at.split(text, s.conn.MaxEvent, func(start, end int, cut bool) error {
		if start < waiting {
			return s.addLines(text[start:end], t.meta, cut)
		}
		return s.addLines(text[start:end], p.meta, cut)
	})
	if p.inTail = used < len(text); err != nil || t == nil && !p.inTail {
		return err
	}
	if t == nil && p.done && isLast {
		rest := text[used:]
		return at.finish(rest, false, func(start, end int, cut bool) error { return s.addLines(rest[start:end], p.meta, cut) })
	}
	if t == nil {
		t = s.begin(p.stream)
	}
	if t.lines, t.heard, t.heardAt = at, s.listened, time.Now(); used >= waiting {
		t.meta = append(t.meta[:0], p.meta...)
	}
	return cmp.Or(s.keep(p.stream, t, text, used), s.limit())
}

func (s *streams) begin(stream uint64) *tail {
	if s.tails == nil {
		s.tails = map[uint64]*tail{}
		s.conn.QuietAfter, s.conn.OnQuiet = s.flushAfter, func() { s.endAll(func(*tail) bool { return true }) }
	}
	if len(s.tails) == 0 {
		s.swept = time.Now()
	}
	t := new(tail)
	s.tails[stream] = t
	return t
}

// keep makes the tail what is left of text, and acknowledges the chunks that end before that.
func (s *streams) keep(stream uint64, t *tail, text []byte, used int) (err error) {
	if old := t.text; used > 0 || old == nil {
		if t.text = nil; used < len(text) {
			t.text, _ = s.conn.Hold.Buffer(len(text) - used) // a patient hold never fails
			t.text = append(t.text, text[used:]...)
		}
		s.conn.Hold.Free(old)
		held := t.held[:0]
		for _, h := range t.held {
			if h.end > used {
				held = append(held, heldID{h.id, h.end - used})
			} else {
				err = cmp.Or(err, acknowledge(s.conn, h.id))
			}
		}
		t.held = held
	}
	if t.text == nil {
		delete(s.tails, stream)
	}
	s.charge(t)
	return err
}

// charge pays for what a tail has beside its buffer.
func (s *streams) charge(t *tail) {
	cost := 0
	if t.text != nil {
		cost = tailOverhead + cap(t.meta) + cap(t.held)*heldOverhead
	}
	if more := cost - t.charged; more > 0 {
		_ = s.conn.Hold.Take(more) // a patient hold never fails
	} else if more < 0 {
		s.conn.Hold.Give(-more)
	}
	s.memory += cost + len(t.text) - t.charged - t.counted
	t.charged, t.counted = cost, len(t.text)
}

// close follows a piece's text.
func (s *streams) close(p *piece) error {
	if p.done {
		if err := s.end(p.stream, false); err != nil {
			return err
		}
	}
	var err error
	switch t := s.tails[p.stream]; {
	case p.id == 0:
	case t != nil && p.inTail:
		t.held = append(t.held, heldID{p.id, len(t.text)})
		s.charge(t)
		err = s.limit()
	default:
		err = acknowledge(s.conn, p.id)
	}
	return cmp.Or(err, s.tick())
}

// end adds a stream's tail as it is. Early means that the forwarder has not said that it is complete.
func (s *streams) end(stream uint64, early bool) error {
	t := s.tails[stream]
	if t == nil {
		return nil
	}
	err := t.finish(t.text, early, func(start, end int, cut bool) error { return s.addLines(t.text[start:end], t.meta, cut) })
	return cmp.Or(err, s.keep(stream, t, t.text, len(t.text)))
}

// endAll ends the wanted tails and forgets the others. The connection keeps any error.
func (s *streams) endAll(wanted func(*tail) bool) {
	for stream, t := range s.tails {
		if wanted(t) {
			_ = s.end(stream, true)
		} else {
			t.held = nil
			_ = s.keep(stream, t, t.text, len(t.text))
		}
	}
}

// limit ends the tails that have waited longest, until the rest are within bounds.
func (s *streams) limit() error {
	for len(s.tails) > maxChannels || s.memory > s.conn.MaxEvent+tailRoom {
		var oldest *tail
		var its uint64
		for stream, t := range s.tails {
			if oldest == nil || t.heard < oldest.heard {
				oldest, its = t, stream
			}
		}
		if err := s.end(its, true); err != nil {
			return err
		}
	}
	return nil
}

// tick ends the tails of which nothing has come for flush_after, although the
// connection is not quiet. The forwarder may be waiting for their acknowledgement,
// and sending only heartbeats.
func (s *streams) tick() error {
	step := s.flushAfter / sweeps
	if len(s.tails) == 0 || time.Since(s.swept) < step {
		return nil
	}
	s.listened, s.swept = s.listened+min(time.Since(s.swept), 2*step), time.Now()
	for stream, t := range s.tails {
		if s.isOverdue(t) {
			if err := s.end(stream, true); err != nil {
				return err
			}
		}
	}
	return nil
}

// isOverdue spares half a line while other text flows: the forwarder is then not
// stuck, and is likely to come back to that file.
func (s *streams) isOverdue(t *tail) bool {
	spared := t.line < len(t.text) && s.listened-s.heard <= s.flushAfter && time.Since(t.heardAt) < maxLineWait
	return s.listened-t.heard > s.flushAfter && !spared
}
