package gateway

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"net/netip"
	"slices"
	"time"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/spool"
)

// Batch is events that are admitted together, such as those of one request. It
// frames and compresses them as they are added, and keeps nothing until one of
// its Commit methods is called. Release must follow in any case.
type Batch struct {
	intake *Intake
	hold   *Hold

	envelope event.Envelope
	begun    bool // whether the open frame has the current envelope
	firstID  event.ID
	keyed    hash.Hash // of the idempotency key and the events

	open    frame.Builder
	unkeyed []frame.Body   // closed, but waiting for their ids
	bodies  [][]frame.Body // closed, for each of the gateway's codecs
	buffers [][]byte       // behind the bodies

	events, bytes, closedSize int
}

// NewBatch returns an empty batch whose memory is charged to hold.
func (in *Intake) NewBatch(hold *Hold) *Batch {
	return &Batch{
		intake: in, hold: hold, firstID: event.NewID(),
		envelope: event.Envelope{Source: in.name},
		bodies:   make([][]frame.Body, len(in.gateway.codecs)),
	}
}

// From says who sent the events that are added next, and that they arrive now.
// Zone is the sender's time zone, where the protocol needs one.
func (b *Batch) From(peer netip.Addr, zone string) {
	b.envelope.Received, b.envelope.Peer, b.envelope.Zone = time.Now(), peer.Unmap().WithZone(""), zone
	b.begun = false
}

// SetKey makes the events' ids follow from key and the events, so that a retry
// repeats them. It must precede Add, and the batch must have one sender.
func (b *Batch) SetKey(key string) {
	b.keyed = sha256.New()
	b.hash([]byte(b.intake.name))
	b.hash([]byte(key))
}

func (b *Batch) hash(data []byte) {
	var length [4]byte
	binary.LittleEndian.PutUint32(length[:], uint32(len(data)))
	b.keyed.Write(length[:])
	b.keyed.Write(data)
}

// Events is the number of events added.
func (b *Batch) Events() int { return b.events }

// Size is the length of the events' records before compression.
func (b *Batch) Size() int { return b.closedSize + len(b.open.Data) }

// Add copies an event into the batch. Only the hold can make it fail.
func (b *Batch) Add(kind event.Kind, flags event.Flags, data []byte) error {
	return b.AddWith(kind, flags, data, nil)
}

// AddWith is Add for an event with metadata, which frame.AppendMeta has encoded.
// Events that share their metadata can share its encoding.
func (b *Batch) AddWith(kind event.Kind, flags event.Flags, data, fields []byte) error {
	size := len(data) + len(fields) + frame.EventOverhead
	if !b.begun || len(b.open.Data)+size > cap(b.open.Data) || !b.open.Fits(size, 1) {
		if err := b.makeRoom(size + frame.EnvelopeSize(&b.envelope)); err != nil {
			return err
		}
	}
	b.open.AddWith(kind, flags, data, fields)
	b.events++
	b.bytes += len(data)
	if b.keyed != nil {
		if b.hash(data); len(fields) > 0 {
			b.hash(fields)
		}
	}
	return nil
}

func (b *Batch) makeRoom(size int) (err error) {
	if !b.open.Fits(size, 1) {
		if err := b.closeFrame(); err != nil {
			return err
		}
	}
	if needed := len(b.open.Data) + size; needed > cap(b.open.Data) {
		// Growth follows what was really sent, never a declared length.
		if b.open.Data, err = b.hold.Resize(b.open.Data, max(needed, min(8*cap(b.open.Data), frame.TargetSize))); err != nil {
			return err
		}
	}
	if !b.begun {
		b.open.Begin(b.firstID.Add(b.events), &b.envelope)
		b.begun = true
	}
	return nil
}

func (b *Batch) closeFrame() (err error) {
	body := b.takeOpen()
	if b.keyed == nil {
		return b.pack(body)
	}
	if body.Data, err = b.copyOf(body.Data); err == nil {
		b.unkeyed = append(b.unkeyed, body)
	}
	return err
}

// takeOpen returns the open frame's body, valid until the next Add.
func (b *Batch) takeOpen() frame.Body {
	body := b.open.Body()
	b.open.Reset(b.open.Data)
	b.closedSize += len(body.Data)
	b.begun = false
	return body
}

func (b *Batch) copyOf(data []byte) ([]byte, error) {
	buf, err := b.hold.Buffer(len(data))
	if err != nil {
		return nil, err
	}
	return append(buf, data...), nil
}

// pack keeps a copy of an uncompressed body in each form that a lane wants.
func (b *Batch) pack(raw frame.Body) error {
	scratch, err := b.hold.Buffer(frame.ScratchSize(len(raw.Data)))
	if err != nil {
		return err
	}
	defer b.hold.Free(scratch)
	var previous frame.Body
	for i, codec := range b.intake.gateway.codecs {
		body := raw.Compress(codec, scratch)
		if i > 0 && body.Codec == previous.Codec {
			body = previous // neither codec could shrink it
		} else {
			if body.Data, err = b.copyOf(body.Data); err != nil {
				return err
			}
			b.buffers = append(b.buffers, body.Data)
		}
		b.bodies[i], previous = append(b.bodies[i], body), body
	}
	return nil
}

// seal closes the last frame and settles the ids.
func (b *Batch) seal() error {
	var key event.ID
	if b.keyed != nil {
		key = event.ID(b.keyed.Sum(nil))
	}
	for i, body := range b.unkeyed {
		body.Renumber(key)
		key = key.Add(body.Events)
		if err := b.pack(body); err != nil {
			return err
		}
		b.hold.Free(body.Data)
		b.unkeyed[i].Data = nil
	}
	last := b.takeOpen()
	if last.Events == 0 {
		return nil
	}
	if b.keyed != nil {
		last.Renumber(key)
	}
	if len(last.Data) < spool.SharedBodySize {
		for i := range b.bodies {
			b.bodies[i] = append(b.bodies[i], last)
		}
		return nil
	}
	// While it waits for the disk, a batch holds only its compressed form.
	err := b.pack(last)
	b.hold.Free(b.open.Data)
	b.open.Reset(nil)
	return err
}

func (b *Batch) bodiesFor(lane *spool.Lane) []frame.Body {
	return b.bodies[slices.Index(b.intake.gateway.codecs, lane.Codec())]
}

// Release gives the batch's memory back.
func (b *Batch) Release() {
	b.hold.Free(b.open.Data)
	for _, buf := range b.buffers {
		b.hold.Free(buf)
	}
	for _, body := range b.unkeyed {
		b.hold.Free(body.Data)
	}
	*b = Batch{}
}
