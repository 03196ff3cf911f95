package spool

import (
	"slices"

	"spillway/internal/frame"
)

// Shortcut offers frames to something as safe as the disk, and reports for each
// whether it now has it. It must return soon, and must not keep the frames' bytes.
type Shortcut func(frames []frame.Frame) (taken []bool)

// shortcutSize bounds the bytes that are offered at a time.
const shortcutSize = 4 << 20

// SetShortcut has a lane in smart mode offer its frames to shortcut while it is
// empty. Only those that are not taken are written, under the same ids.
func (l *Lane) SetShortcut(shortcut Shortcut) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rules().mode == Smart && l.rules().order != Strict {
		l.shortcut = shortcut
	}
}

// openShortcut returns nil if frames must go to the disk, behind those there.
func (l *Lane) openShortcut() Shortcut {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shortcut == nil || len(l.shelves) > 0 || slices.ContainsFunc(l.segments, func(s *segment) bool { return s.unfinished() > 0 }) {
		return nil
	}
	return l.shortcut
}

// offer holds body for the shortcut.
func (w *writer) offer(body frame.Body) error {
	f, err := frame.Parse(body.AppendFrame(nil))
	if err != nil {
		return err
	}
	w.offered = append(w.offered, f)
	if w.offeredSize += f.Size; w.offeredSize < shortcutSize {
		return nil
	}
	return w.settleOffers()
}

// settleOffers tries the shortcut, and appends to the segment what it did not take.
func (w *writer) settleOffers() error {
	offered := w.offered
	if w.offered, w.offeredSize = nil, 0; len(offered) == 0 {
		return nil
	}
	for i, taken := range w.offerTo(offered) {
		f := offered[i]
		if taken {
			w.mu.Lock()
			w.stats.Accepted += int64(f.Events)
			w.stats.HandedOver += int64(f.Events)
			w.mu.Unlock()
			continue
		}
		w.offerTo = nil
		if err := w.append(f.Events, func(dst []byte) []byte { return append(dst, f.Bytes...) }); err != nil {
			return err
		}
	}
	return nil
}
