package spool

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"spillway/internal/frame"
	"spillway/spool/bucket"
)

// rereadDelay is how long events that the disk would not return wait for another try.
const rereadDelay = 5 * time.Second

// missingDelay is the same for a key that the bucket does not have.
const missingDelay = time.Minute

// Entry is a frame whose events are lent to the reader until they are finished.
type Entry struct {
	frame.Frame
	Ref Ref
	// Live is set in a paced lane for events that are not backlog.
	Live bool
}

// Reader yields each unfinished event of a lane once, oldest first. A lane has
// one at a time; see Rewind.
type Reader struct {
	lane    *Lane
	segment *segment // whose file is open
	file    io.Closer
	blocks  blockReader
	scanner scanner
	fetcher fetcher
	remote  bool // the open segment is read from the bucket
}

// NewReader returns the lane's reader.
func (l *Lane) NewReader() *Reader { return &Reader{lane: l, fetcher: fetcher{lane: l}} }

// Next waits for a frame, whose bytes are valid until the next call. It fails
// only when ctx ends: damage is set aside, and what cannot be read now stays
// queued for another try while the rest goes ahead.
func (r *Reader) Next(ctx context.Context) (Entry, error) {
	for ctx.Err() == nil {
		s, size, events := r.pick()
		if s == nil {
			select {
			case <-ctx.Done():
			case <-r.lane.wakeReader:
			}
			continue
		}
		entry, ok, err := r.step(ctx, s, size, events)
		if ok {
			return entry, nil
		}
		if err != nil && !errors.Is(err, errPending) {
			r.postpone(s, err)
			s.pass.offset, s.pass.index = size, events
		}
	}
	return Entry{}, ctx.Err()
}

func (r *Reader) postpone(s *segment, cause error) {
	r.closeFile()
	r.fetcher.forget(s)
	if !errors.Is(cause, bucket.ErrNotFound) {
		r.lane.warnUnreadable(cause)
		return
	}
	if r.lane.notInBucket(s) {
		s.pass.retryAt = time.Now().Add(missingDelay)
	}
	if t := r.lane.spool.tier; t != nil {
		t.wakeAdopter.Send()
	}
}

func (l *Lane) warnUnreadable(err error) {
	l.logFault.Do(func() { l.log.Error("some events cannot be read now, and stay queued", "error", err) })
}

// pick returns the oldest segment with something to read, and how far it is synced.
func (r *Reader) pick() (s *segment, size, events int64) {
	l := r.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	passedOver := false
	for _, s := range l.segments {
		if s.taken.count == s.events {
			continue
		}
		if !passedOver && l.isBehindShelf(s) {
			l.spool.tier.wakeKeeper.Send()
			break
		}
		if r.ready(s) {
			return s, s.size, s.events
		}
		if s.copy.missing {
			continue
		}
		if passedOver = true; l.rules().order == Strict && !s.copy.adopted {
			break
		}
	}
	if r.segment != nil && r.segment.sealed {
		r.closeFile() // an open file would keep its space after it is deleted
	}
	if !r.fetcher.isWaiting() && !slices.ContainsFunc(l.segments, func(s *segment) bool { return s.readsFromBucket() && s.taken.count < s.events }) {
		r.fetcher.forget(nil)
	}
	return nil, 0, 0
}

// ready reports whether s's pass can move now, and starts a new one if that is due.
func (r *Reader) ready(s *segment) bool {
	if s.readsFromBucket() && r.fetcher.isWaiting() {
		return false
	}
	if s.returned != nil && s.returned.index < s.pass.index {
		s.pass.position, s.pass.retryAt = *s.returned, time.Time{}
	}
	if s.returned = nil; s.pass.index < s.events {
		return true
	}
	if s.pass.retryAt.IsZero() {
		s.pass.retryAt = time.Now().Add(rereadDelay)
	}
	if time.Now().Before(s.pass.retryAt) {
		return false
	}
	s.pass = pass{doubted: s.pass.metDamage, fromBucket: s.pass.fromBucket}
	r.closeFile()
	r.fetcher.forget(s)
	return true
}

// step moves s's pass forward, and reports whether that gave an entry.
func (r *Reader) step(ctx context.Context, s *segment, size, events int64) (Entry, bool, error) {
	if err := r.open(ctx, s); err != nil {
		return Entry{}, false, err
	}
	r.scanner.size = size
	at := &s.pass
	rec, err := r.scanner.next(at.offset)
	if err != nil {
		return Entry{}, false, err
	}
	if rec.size == 0 || rec.events.to > events {
		rec = record{offset: size, events: span{events, events}}
	}
	if rec.offset > at.offset || rec.size == 0 {
		r.condemn(s, rec.offset, rec.events.from)
		return Entry{}, false, nil
	}

	r.lane.mu.Lock()
	wanted, ok := s.taken.firstGap(rec.events)
	r.lane.mu.Unlock()
	if !ok {
		at.offset, at.index = rec.end(), rec.events.to
		return Entry{}, false, nil
	}
	stored, err := r.scanner.bytes(rec.offset+prefixSize, rec.size-prefixSize)
	if err != nil {
		return Entry{}, false, err
	}
	f, err := frame.Parse(stored)
	if err == nil && wanted != rec.events {
		// Part of this frame was confirmed before the last stop.
		f, err = f.Slice(int(wanted.from-rec.events.from), int(wanted.to-rec.events.from))
	}
	if err != nil {
		r.condemn(s, rec.end(), rec.events.to)
		return Entry{}, false, nil //nolint:nilerr // damage is dealt with, unlike a failed read
	}
	if wanted.to == rec.events.to {
		at.offset, at.index = rec.end(), rec.events.to
	}
	entry, lent := r.lane.lend(s, rec, wanted, f)
	return entry, lent, nil
}

// condemn moves s's pass past damage, to the given offset and index. The events
// there are given up only if the bytes were really read and are safely copied.
func (r *Reader) condemn(s *segment, offset, index int64) {
	l, from, events := r.lane, s.pass.offset, span{s.pass.index, index}
	s.pass.offset, s.pass.index = offset, index
	l.mu.Lock()
	taken, gone, copied := s.taken.clone(), s.gone, s.copy.confirmed
	mayBeCopied := s.hasKey() && l.spool.tier.presence.unlisted.Load()
	l.mu.Unlock()
	lost := taken.add(events)
	switch {
	case lost == 0 || gone || mayBeCopied && !copied:
		return
	case copied && !r.remote:
		s.pass = pass{fromBucket: true}
		r.closeFile()
		return
	case r.blocks.unreadable > 0:
		r.lane.warnUnreadable(r.blocks.lastErr)
		return
	}
	if s.pass.metDamage = true; r.remote && !s.pass.doubted {
		return
	}
	if err := l.setAside(s, r.blocks.file, from, offset, lost); err != nil {
		r.lane.warnUnreadable(err)
		return
	}
	l.finishUntaken(s, events, damaged)
}

func (r *Reader) open(ctx context.Context, s *segment) error {
	if r.segment == s {
		if r.remote {
			r.blocks.file = remoteFile{&r.fetcher, ctx, s}
		}
		return nil
	}
	r.closeFile()
	file, err := r.lane.openFile(s)
	_, inBucket := r.lane.confirmedKey(s)
	if err == nil && inBucket && s.pass.fromBucket {
		file.Close()
		err = errNotLocal
	}
	r.scanner = scanner{file: &r.blocks, id: s.id, window: r.scanner.window[:0]}
	switch absent := errors.Is(err, errNotLocal) || errors.Is(err, fs.ErrNotExist); {
	case absent && inBucket:
		r.blocks, r.remote = blockReader{file: remoteFile{&r.fetcher, ctx, s}, whole: true}, true
	case errors.Is(err, errNotLocal):
		return bucket.ErrNotFound
	case absent:
		r.blocks = blockReader{file: strings.NewReader("")} // deleted: all of it is damage
	case err != nil:
		return err
	default:
		r.file, r.blocks = file, blockReader{file: file}
	}
	r.segment = s
	return nil
}

func (r *Reader) closeFile() {
	if r.file != nil {
		r.file.Close()
	}
	r.segment, r.file, r.remote = nil, nil, false
}

// Close releases the reader's file and downloads.
func (r *Reader) Close() {
	r.closeFile()
	r.fetcher.forget(nil)
}
