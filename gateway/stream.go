package gateway

import (
	"slices"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/spool"
)

// stream is the frames that a batch makes for lanes that get the same events.
type stream struct {
	hold   *Hold
	codecs []frame.Codec
	// keyed means that the ids are not known before the batch ends.
	keyed bool

	open frame.Builder
	// next is the place in the batch of the event that would go on with the open run, or noRun.
	// A plain stream has no gaps, so it only tells the two apart.
	next    int
	unkeyed []frame.Body   // closed, but waiting for their ids
	bodies  [][]frame.Body // closed, for each codec
	buffers [][]byte       // behind the bodies

	events, closedSize int
}

const noRun = -1

func (s *stream) size() int { return s.closedSize + len(s.open.Data) }

func (s *stream) hasRoom(size int) bool {
	return len(s.open.Data)+size <= cap(s.open.Data) && s.open.Fits(size, 1)
}

func (s *stream) makeRoom(size int) (err error) {
	if !s.open.Fits(size, 1) {
		if err := s.closeFrame(); err != nil {
			return err
		}
	}
	if needed := len(s.open.Data) + size; needed > cap(s.open.Data) {
		// Growth follows what was really sent, never a declared length.
		s.open.Data, err = s.hold.Resize(s.open.Data, max(needed, min(8*cap(s.open.Data), frame.TargetSize)))
	}
	return err
}

func (s *stream) closeFrame() (err error) {
	body := s.takeOpen()
	if !s.keyed {
		return s.pack(body)
	}
	if body.Data, err = s.copyOf(body.Data); err == nil {
		s.unkeyed = append(s.unkeyed, body)
	}
	return err
}

// takeOpen returns the open frame's body, valid until the next event.
func (s *stream) takeOpen() frame.Body {
	body := s.open.Body()
	s.open.Reset(s.open.Data)
	s.closedSize += len(body.Data)
	s.next = noRun
	return body
}

func (s *stream) copyOf(data []byte) ([]byte, error) {
	buf, err := s.hold.Buffer(len(data))
	if err != nil {
		return nil, err
	}
	return append(buf, data...), nil
}

// pack keeps a copy of an uncompressed body in each form that a lane wants.
func (s *stream) pack(raw frame.Body) error {
	scratch, err := s.hold.Buffer(frame.ScratchSize(len(raw.Data)))
	if err != nil {
		return err
	}
	defer s.hold.Free(scratch)
	var previous frame.Body
	for i, codec := range s.codecs {
		body := raw.Compress(codec, scratch)
		if i > 0 && body.Codec == previous.Codec {
			body = previous // neither codec could shrink it
		} else {
			if body.Data, err = s.copyOf(body.Data); err != nil {
				return err
			}
			s.buffers = append(s.buffers, body.Data)
		}
		s.keep(i, body)
		previous = body
	}
	return nil
}

func (s *stream) keep(codec int, body frame.Body) {
	if s.bodies == nil {
		s.bodies = make([][]frame.Body, len(s.codecs))
	}
	s.bodies[codec] = append(s.bodies[codec], body)
}

// seal closes the last frame and, if the stream is keyed, numbers the events from key and not from first.
func (s *stream) seal(first, key event.ID) error {
	for i, body := range s.unkeyed {
		body.Rebase(first, key)
		if err := s.pack(body); err != nil {
			return err
		}
		s.hold.Free(body.Data)
		s.unkeyed[i].Data = nil
	}
	s.unkeyed = nil
	last := s.takeOpen()
	if last.Events == 0 {
		return nil
	}
	if s.keyed {
		last.Rebase(first, key)
	}
	if len(last.Data) < spool.SharedBodySize {
		for i := range s.codecs {
			s.keep(i, last)
		}
		return nil
	}
	// While it waits for the disk, a batch holds only its compressed form.
	err := s.pack(last)
	s.hold.Free(s.open.Data)
	s.open.Reset(nil)
	return err
}

func (s *stream) bodiesFor(lane *spool.Lane) []frame.Body {
	// A reload may have changed the codec since the batch began, and a lane takes any.
	return s.bodies[max(slices.Index(s.codecs, lane.Codec()), 0)]
}

func (s *stream) release() {
	s.hold.Free(s.open.Data)
	for _, buf := range s.buffers {
		s.hold.Free(buf)
	}
	for _, body := range s.unkeyed {
		s.hold.Free(body.Data)
	}
}
