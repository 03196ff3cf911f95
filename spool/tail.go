package spool

import (
	"context"
	"slices"
	"sort"
	"time"

	"spillway/internal/frame"
	"spillway/spool/disk"
)

// liveAge is how long events count as live and not as backlog. It is the longest
// that a forwarder takes to notice that its destination is back.
const liveAge = 5 * time.Second

// mark is the records of one recent sync.
type mark struct {
	segment *segment
	from    position
	end     int64 // offset
	at      time.Time
}

// Paced reports whether the lane's live events and its backlog are treated apart.
func (l *Lane) Paced() bool { return l.rules().order == LiveFirst || l.rules().drainRate > 0 }

// Order is the order in which the lane's events are to be delivered.
func (l *Lane) Order() Order { return l.rules().order }

// DrainRate is the most events of backlog to deliver in a second, or 0 for no limit.
func (l *Lane) DrainRate() int { return l.rules().drainRate }

// liveMarks needs the lane's mutex.
func (l *Lane) liveMarks() []mark {
	old := sort.Search(len(l.marks), func(i int) bool { return time.Since(l.marks[i].at) < liveAge })
	clear(l.marks[:old])
	l.marks = l.marks[old:]
	return l.marks
}

// isLive needs the lane's mutex.
func (l *Lane) isLive(s *segment, offset int64) bool {
	marks := l.liveMarks()
	return len(marks) > 0 && !s.copy.adopted && !marks[0].isAfter(s, offset)
}

func (m mark) isAfter(s *segment, offset int64) bool {
	return m.segment.seq > s.seq || m.segment == s && m.from.offset > offset
}

// Stale makes backlog of all that the lane holds now.
func (l *Lane) Stale() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marks = nil
}

// Tail yields live events that the lane's Reader has not reached. What it is too
// slow for or cannot read, it leaves to the Reader.
type Tail struct {
	lane    *Lane
	segment *segment // that the cursor is in
	offset  int64
	file    disk.File
	scanner scanner
}

// NewTail returns the tail of a lane whose order is live_first.
func (l *Lane) NewTail() *Tail { return &Tail{lane: l} }

// Next is like the Reader's.
func (t *Tail) Next(ctx context.Context) (Entry, error) {
	for ctx.Err() == nil {
		m, ok := t.nextMark()
		if !ok {
			t.Close() // an open file would keep its space after it is deleted
			select {
			case <-ctx.Done():
			case <-t.lane.wakeTail:
			}
		} else if entry, ok := t.step(m); ok {
			return entry, nil
		}
	}
	return Entry{}, ctx.Err()
}

func (t *Tail) nextMark() (mark, bool) {
	t.lane.mu.Lock()
	defer t.lane.mu.Unlock()
	marks := t.lane.liveMarks()
	i, _ := slices.BinarySearchFunc(marks, t, func(m mark, t *Tail) int {
		if t.segment == nil || m.segment.seq > t.segment.seq || m.segment == t.segment && m.end > t.offset {
			return 1
		}
		return -1
	})
	if i == len(marks) {
		return mark{}, false
	}
	return marks[i], true
}

func (t *Tail) step(m mark) (Entry, bool) {
	if t.segment != m.segment {
		t.Close()
		t.segment, t.offset = m.segment, 0
	}
	offset := max(t.offset, m.from.offset)
	t.offset = m.end
	if t.file == nil {
		file, err := t.lane.openFile(m.segment)
		if err != nil {
			return Entry{}, false
		}
		t.file, t.scanner = file, scanner{file: file, id: m.segment.id, window: t.scanner.window[:0]}
	}
	t.scanner.size = m.end
	rec, err := t.scanner.next(offset)
	if err != nil || rec.size == 0 {
		return Entry{}, false
	}
	t.offset = rec.end()
	stored, err := t.scanner.bytes(rec.offset+prefixSize, rec.size-prefixSize)
	if err != nil {
		return Entry{}, false
	}
	f, err := frame.Parse(stored)
	if err != nil {
		return Entry{}, false
	}
	return t.lane.lend(m.segment, rec, rec.events, f)
}

// Close releases the tail's file.
func (t *Tail) Close() {
	if t.file != nil {
		t.file.Close()
		t.file = nil
	}
}
