package gateway

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"net/netip"
	"time"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/spool"
)

// Batch is events that are admitted together, such as those of one request. It
// routes, frames and compresses them as they are added, and keeps nothing until one
// of its Commit methods is called. Release must follow in any case.
type Batch struct {
	intake *Intake
	hold   *Hold

	envelope event.Envelope
	firstID  event.ID
	keyed    hash.Hash // of the idempotency key and the events

	// These are set by the first event, so that an idle connection holds up no reload.
	plan    *sourcePlan
	streams []stream // for each of the plan's outlets
	letters []stream // the same for dead letters, once there is one
	plain   *stream  // the only stream, if it gets every event as it is
	routed  *routed  // if steps or conditions have a say

	events, bytes int
	credited      int // events that their sender's count has
}

// NewBatch returns an empty batch whose memory is charged to hold.
func (in *Intake) NewBatch(hold *Hold) *Batch {
	return &Batch{intake: in, hold: hold, firstID: event.NewID(), envelope: event.Envelope{Source: in.name}}
}

// From says who sent the events that are added next, and that they arrive now.
// Zone is the sender's time zone, where the protocol needs one.
func (b *Batch) From(peer netip.Addr, zone string) {
	b.creditSender()
	b.envelope.Received, b.envelope.Peer, b.envelope.Zone = time.Now(), peer.Unmap().WithZone(""), zone
	for i := range b.streams {
		b.streams[i].next = noRun
	}
	if b.routed != nil {
		b.routed.run.Set(&b.envelope)
	}
}

func (b *Batch) creditSender() {
	if b.events > b.credited {
		b.intake.Senders.add(b.envelope.Peer, b.events-b.credited, b.envelope.Received)
		b.credited = b.events
	}
}

// SetKey makes the events' ids follow from key and the events, so that a retry
// repeats them. It must precede Add, and the batch must have one sender.
func (b *Batch) SetKey(key string) {
	b.keyed = sha256.New()
	b.hash([]byte(b.intake.name))
	b.hash([]byte(key))
	b.firstID = event.ID(b.keyed.Sum(nil)) // what sample goes by, until the ids are settled
}

func (b *Batch) hash(data []byte) {
	var length [4]byte
	binary.LittleEndian.PutUint32(length[:], uint32(len(data)))
	b.keyed.Write(length[:])
	b.keyed.Write(data)
}

// Events is the number of events added.
func (b *Batch) Events() int { return b.events }

// Size is the length of the events' records before compression. If steps make them
// larger, it is the most that any lane gets.
func (b *Batch) Size() int {
	switch {
	case b.plain != nil:
		return b.plain.size()
	case b.routed != nil:
		return b.routed.size
	}
	return 0
}

// Add copies an event into the batch. Only the hold can make it fail.
func (b *Batch) Add(kind event.Kind, flags event.Flags, data []byte) error {
	return b.AddWith(kind, flags, data, nil)
}

// AddWith is Add for an event with metadata, which frame.AppendMeta has encoded.
// Events that share their metadata can share its encoding.
func (b *Batch) AddWith(kind event.Kind, flags event.Flags, data, fields []byte) error {
	s := b.plain
	if s == nil || s.next == noRun || !s.hasRoom(len(data)+len(fields)+frame.EventOverhead) || s.keyed || b.intake.tap.IsTapped() {
		return b.addUnusual(kind, flags, data, fields)
	}
	s.events, b.events, b.bytes = s.events+1, b.events+1, b.bytes+len(data)
	if len(fields) == 0 {
		s.open.Add(kind, flags, data) // saves a call
	} else {
		s.open.AddWith(kind, flags, data, fields)
	}
	return nil
}

// addUnusual is for an event that needs more than to be appended to the open run.
func (b *Batch) addUnusual(kind event.Kind, flags event.Flags, data, fields []byte) error {
	if b.plan == nil {
		b.begin()
	}
	if b.intake.tap.IsTapped() {
		b.intake.tap.Event(kind, flags, data, fields, &b.envelope)
	}
	if s := b.plain; s != nil {
		if size := len(data) + len(fields) + frame.EventOverhead; s.next == noRun || !s.hasRoom(size) {
			if err := s.makeRoom(size + frame.EnvelopeSize(&b.envelope)); err != nil {
				return err
			} else if s.next == noRun {
				s.open.Begin(b.firstID.Add(b.events), &b.envelope)
			}
		}
		s.open.AddWith(kind, flags, data, fields)
		s.events, s.next = s.events+1, b.events+1
	} else if err := b.routed.add(kind, flags, data, fields); err != nil {
		return err
	}
	b.events++
	b.bytes += len(data)
	if b.keyed != nil {
		if b.hash(data); len(fields) > 0 {
			b.hash(fields)
		}
	}
	return nil
}

func (b *Batch) begin() {
	b.plan = b.intake.pin()
	b.streams = make([]stream, len(b.plan.outlets))
	for i, o := range b.plan.outlets {
		b.streams[i] = b.newStream(o.codecs)
	}
	if b.plan.fanout.Plain {
		b.plain = &b.streams[0]
		return
	}
	b.routed = &routed{batch: b, router: b.plan.fanout.Router(), current: event.Event{Envelope: &b.envelope}}
	b.routed.run.Set(&b.envelope)
}

func (b *Batch) newStream(codecs []frame.Codec) stream {
	return stream{hold: b.hold, codecs: codecs, keyed: b.keyed != nil, next: noRun}
}

// letterCodecs is for dead letters, which are never relayed as they are.
var letterCodecs = []frame.Codec{frame.S2}

func (b *Batch) lettersOf(outlet int) *stream {
	for len(b.letters) < len(b.streams) {
		b.letters = append(b.letters, b.newStream(letterCodecs))
	}
	return &b.letters[outlet]
}

// write is the sealed frames that one lane gets.
type write struct {
	lane   *spool.Lane
	bodies []frame.Body
	events int
	// queue is lane, unless that is its destination's dead letters.
	queue *spool.Lane
}

// seal closes the last frames and settles the ids. It returns a write for each lane that gets anything.
func (b *Batch) seal() (writes []write, err error) {
	var key event.ID
	if b.keyed != nil {
		key = event.ID(b.keyed.Sum(nil))
	}
	for i := range b.streams {
		s := &b.streams[i]
		if err := s.seal(b.firstID, key); err != nil {
			return nil, err
		}
		for j, lanes := range b.plan.outlets[i].lanes {
			if s.events > 0 {
				bodies := s.bodiesFor(lanes.Queue)
				b.plan.outlets[i].taps[j].Bodies(bodies...)
				writes = append(writes, write{lanes.Queue, bodies, s.events, lanes.Queue})
			}
		}
	}
	for i := range b.letters {
		s := &b.letters[i]
		if err := s.seal(b.firstID, key); err != nil {
			return nil, err
		}
		for _, lanes := range b.plan.outlets[i].lanes {
			if s.events > 0 {
				writes = append(writes, write{lanes.Dead, s.bodies[0], s.events, lanes.Queue})
			}
		}
	}
	return writes, nil
}

// Release gives the batch's memory back.
func (b *Batch) Release() {
	for i := range b.streams {
		b.streams[i].release()
	}
	for i := range b.letters {
		b.letters[i].release()
	}
	if b.routed != nil {
		b.routed.release()
	}
	if b.plan != nil {
		b.plan.release()
	}
	*b = Batch{}
}
