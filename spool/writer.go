package spool

import (
	"context"
	"slices"
	"time"

	"spillway/internal/bufpool"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/spool/disk"
)

const (
	// SharedBodySize is the size below which a body is better left uncompressed
	// for the writer to merge with others.
	SharedBodySize = 32 << 10

	// Room comes back a segment at a time, so a small lane has small segments.
	minSegments    = 16
	maxSegmentSize = 32 << 20

	writeSize = 512 << 10
	// idleTime is how long a finished segment stays open for more events, which
	// spares a trickle the cost of a new file for each.
	idleTime = 10 * time.Second
)

// writer is the one goroutine that appends to a lane. All that was committed
// while it synced goes into its next sync, so there is no timer to tune.
type writer struct {
	*Lane
	segment *segment // being written, if any
	file    disk.File
	lastSeq int64
	commit  *Commit // being written

	// size and events include what is not synced yet.
	size, events int64
	moved        int64 // events of this commit that are taken over, and not counted yet
	buffered     []byte
	shared       frame.Builder

	offerTo     Shortcut // for the commit being written, if any
	offered     []frame.Frame
	offeredSize int
}

func (w *writer) run(ctx context.Context) {
	ticker := time.NewTicker(idleTime)
	defer ticker.Stop()
	for idle := false; ; {
		select {
		case <-w.wakeWriter:
			idle = !w.commitPending() && idle
		case <-ticker.C:
			if idle {
				w.sealIfFinished()
			}
			idle = true
		case <-ctx.Done():
			w.commitPending()
			w.seal()
			return
		}
	}
}

// commitPending reports whether there was anything to write.
func (w *writer) commitPending() bool {
	w.mu.Lock()
	commit, needsRoom, sealWanted := w.pending, w.needsRoom, w.sealWanted
	w.pending, w.needsRoom, w.sealWanted = nil, false, nil
	w.mu.Unlock()
	if needsRoom {
		w.sealIfFinished()
	}
	if sealWanted == w.segment {
		w.seal()
	}
	if w.commit = commit; commit == nil {
		return false
	}
	var reserved int64
	for _, write := range commit.writes {
		reserved += write.bytes
	}
	if w.rules().whenFull == DropOldest {
		w.makeRoom(reserved)
	}
	if commit.err = w.write(commit.writes); commit.err != nil {
		w.abandon(commit.err)
	}
	w.mu.Lock()
	w.claim(-reserved)
	w.fault = commit.err
	w.watchSafety(commit)
	w.mu.Unlock()
	commit.writes = nil
	close(commit.done)
	return true
}

func (w *writer) write(writes []Reservation) error {
	w.offerTo, w.moved = w.openShortcut(), 0
	for _, write := range writes {
		if write.moved {
			w.offerTo, w.moved = nil, w.moved+write.events()
		}
	}
	for _, write := range writes {
		for _, body := range write.bodies {
			small := body.Codec == frame.None && len(body.Data) < SharedBodySize
			if !small || !w.shared.Fits(len(body.Data), body.Events) {
				if err := w.appendShared(); err != nil {
					return err
				}
			}
			if small {
				w.shared.Join(body)
			} else if err := w.emit(body); err != nil {
				return err
			}
		}
	}
	if err := w.appendShared(); err != nil {
		return err
	}
	if err := w.settleOffers(); err != nil {
		return err
	}
	return w.sync()
}

func (w *writer) appendShared() error {
	if w.shared.Events() == 0 {
		return nil
	}
	scratch := bufpool.Get(frame.ScratchSize(len(w.shared.Data)))
	defer bufpool.Put(scratch)
	defer w.shared.Reset(w.shared.Data)
	return w.emit(w.shared.Body().Compress(w.rules().codec, scratch))
}

func (w *writer) emit(body frame.Body) error {
	if w.offerTo != nil {
		return w.offer(body)
	}
	return w.append(body.Events, body.AppendFrame)
}

func (w *writer) append(events int, appendFrame func([]byte) []byte) error {
	if w.segment == nil {
		if err := w.create(); err != nil {
			return err
		}
	}
	before := len(w.buffered)
	w.buffered = appendRecord(w.buffered, w.segment.id, w.size, w.events, appendFrame)
	w.size += int64(len(w.buffered) - before)
	w.events += int64(events)
	switch {
	case w.size >= min(w.rules().maxSize/minSegments, maxSegmentSize):
		if err := w.sync(); err != nil {
			return err
		}
		w.seal()
	case len(w.buffered) >= writeSize:
		return w.flush()
	}
	return nil
}

func (w *writer) create() (err error) {
	s := &segment{seq: max(w.lastSeq+1, time.Now().UnixMilli()), id: event.NewID(), local: true}
	s.name = s.openName()
	if w.file, err = w.spool.FS.Create(w.path(s.name)); err != nil {
		return err
	}
	w.lastSeq = s.seq
	w.segment, w.size, w.events = s, 0, 0
	w.mu.Lock()
	w.insert(s)
	w.mu.Unlock()
	return w.spool.FS.SyncDir(w.dir)
}

func (w *writer) flush() error {
	_, err := w.file.Write(w.buffered)
	if w.buffered = w.buffered[:0]; cap(w.buffered) > 2*writeSize {
		w.buffered = nil
	}
	return err
}

// sync makes what was appended durable, and only then visible to the reader.
func (w *writer) sync() error {
	if w.segment == nil || w.size == w.segment.size {
		return nil
	}
	if err := w.flush(); err != nil {
		return err
	}
	start := time.Now()
	if err := w.file.Sync(); err != nil {
		return err
	}
	w.mu.Lock()
	w.stats.Syncs.Observe(time.Since(start))
	moved := min(w.moved, w.events-w.segment.events)
	w.moved -= moved
	w.stats.TakenOver += moved
	w.stats.Accepted += w.events - w.segment.events - moved
	w.noteArrival(w.segment)
	if w.rules().mode == Bucket {
		w.commit.written = append(w.commit.written, written{w.segment, span{w.segment.events, w.events}})
	}
	if w.Paced() {
		w.marks = append(w.liveMarks(), mark{w.segment, position{w.segment.size, w.segment.events}, w.size, time.Now()})
		w.wakeTail.Send()
	}
	w.segment.events = w.events
	w.countBytes()
	w.mu.Unlock()
	w.wakeReader.Send()
	return nil
}

func (w *writer) countBytes() {
	grown := w.size - w.segment.size
	w.segment.size = w.size
	w.stats.DiskBytes += grown
	w.stats.WrittenBytes += grown
	w.spool.free.Add(-grown)
}

// abandon gives up a segment after a failure. Once a sync has failed, a later
// one on that file proves nothing. The count in its name fences off the tail.
func (w *writer) abandon(cause error) {
	w.logFault.Do(func() { w.log.Error("cannot write to the disk", "error", cause) })
	w.buffered = nil
	w.shared.Reset(nil)
	if w.segment != nil {
		w.mu.Lock()
		w.countBytes()
		w.mu.Unlock()
	}
	w.seal()
}

func (w *writer) seal() {
	s := w.segment
	if s == nil {
		return
	}
	w.file.Close() // all that counts is synced
	w.segment = nil
	w.renameSealed(s)
	w.mu.Lock()
	s.sealed = true
	w.progressed = true // the next checkpoint syncs the new name
	w.retireIfFinished(s)
	w.mu.Unlock()
	w.wakeReader.Send()
	if w.spool.tier != nil {
		w.spool.tier.wakeUploader.Send()
	}
}

func (w *writer) sealIfFinished() {
	w.mu.Lock()
	finished := w.segment != nil && w.segment.unfinished() == 0
	w.mu.Unlock()
	if finished {
		w.seal()
	}
}

// makeRoom drops the oldest segments on disk until that many bytes fit. Of one
// that the bucket has, it drops only the file.
func (w *writer) makeRoom(bytes int64) {
	for {
		w.removeDoomed()
		w.mu.Lock()
		i := slices.IndexFunc(w.segments, func(s *segment) bool { return s.local })
		if i < 0 || w.stats.DiskBytes+bytes <= w.rules().maxSize {
			w.mu.Unlock()
			return
		}
		oldest := w.segments[i]
		copied := oldest.copy.confirmed
		if oldest.sealed && !copied {
			w.evict(oldest)
		}
		w.mu.Unlock()
		switch {
		case oldest == w.segment:
			w.seal()
		case !w.removeFile(oldest, copied):
			return // dropping more would free nothing either
		}
	}
}
