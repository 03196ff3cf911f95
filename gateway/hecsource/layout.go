package hecsource

import (
	"bytes"

	"spillway/gateway/httpin"
	"spillway/internal/jsonscan"
)

// layout is an envelope with gaps for its event and its time. A sender's envelopes
// mostly differ in nothing else, so one that fits is compared and not parsed.
type layout struct {
	text     *httpin.Scratch
	literals [3][]byte // before, between and after the gaps
	isTime   [2]bool
	gaps     int // none if there is no layout
}

// gap is the place of a value in an envelope. An absent one ends at 0.
type gap struct {
	start, end int
	isTime     bool
}

func (l *layout) learn(envelope []byte, event, time gap) error {
	if l.gaps = 0; event.end == 0 {
		return nil
	}
	if err := l.text.Renew(len(envelope) - (event.end - event.start)); err != nil {
		return err
	}
	gaps := [2]gap{event, time}
	if time.start < event.start {
		gaps = [2]gap{time, event}
	}
	room, from := l.text.Bytes, 0
	for _, g := range gaps {
		if g.end > 0 {
			room = append(room, envelope[from:g.start]...)
			l.literals[l.gaps], l.isTime[l.gaps] = room, g.isTime
			l.gaps, room, from = l.gaps+1, room[len(room):], g.end
		}
	}
	l.literals[l.gaps] = append(room, envelope[from:]...)
	return nil
}

// match returns the length of the envelope that b begins with, or 0 if that is not
// sure to fit.
func (l *layout) match(scanner *jsonscan.Scanner, b []byte, maxDepth int, v *varying) (i int) {
	for k := range l.gaps {
		if !bytes.HasPrefix(b[i:], l.literals[k]) {
			return 0
		}
		i += len(l.literals[k])
		n, rough, err := scanner.Value(b[i:], maxDepth)
		if err != nil || b[i] <= ' ' {
			return 0
		}
		if l.isTime[k] {
			v.time = b[i : i+n]
		} else {
			v.event, v.rough = b[i:i+n], rough
		}
		i += n
	}
	if l.gaps == 0 || !bytes.HasPrefix(b[i:], l.literals[l.gaps]) {
		return 0
	}
	return i + len(l.literals[l.gaps])
}
