// Package spool keeps each destination's backlog on disk. It knows frames, and
// no protocol.
//
//	DATA_DIR/
//	  lock
//	  node                   its id in the bucket, while it has anything there
//	  lanes/NAME/queue/      what the destination has yet to get
//	    v1-SEQ-ID.open         the segment being written
//	    v1-SEQ-ID-EVENTS.seg   a sealed segment
//	    v1-SEQ-ID-EVENTS-SIZE.stub  an empty file for a segment that is in the bucket
//	    v1-FIRST-LAST-EVENTS-SIZE.shelf  a list that stands for many stubs
//	    v1-checkpoint          which events of those segments are finished
//	    damaged/               bytes that were set aside
//	  lanes/NAME/dead/       its dead letters, likewise
//
// Invariants:
//   - A commit succeeds only after its frames and their file's name are synced.
//     Only synced frames are read.
//   - No file is appended to after a failed write, a failed sync or a restart.
//   - Segments have no header or footer, so no byte of one is needed to read
//     another frame. All else that recovery needs is in the file's name.
//   - A segment is deleted only when each of its events is finished, the bucket
//     has it, or the drop_oldest policy takes it.
//   - The checkpoint only ever spares a resend. Losing it loses no event.
package spool

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"

	"spillway/internal/config"
	"spillway/spool/disk"
)

// Options describe a spool.
type Options struct {
	FS           disk.FS
	Dir          string
	MinFreeDisk  int64
	Destinations map[string]Settings
	Bucket       *BucketOptions // nil for none
	Log          *slog.Logger
}

// Spool is a data directory, claimed by this process.
type Spool struct {
	FS          disk.FS
	Dir         string
	MinFreeDisk int64
	Log         *slog.Logger

	lock          io.Closer
	tier          *tier // nil without a bucket
	currentRoster atomic.Pointer[roster]

	// free is the disk's free space at the last look, less what was written
	// since; reserved is what lanes have promised to writers.
	free, reserved atomic.Int64
}

// Lanes are the two lanes of a destination.
type Lanes struct{ Queue, Dead *Lane }

// Open claims the directory, recovers what it holds, and starts the lanes.
func Open(o Options) (*Spool, error) {
	s := &Spool{FS: o.FS, Dir: o.Dir, MinFreeDisk: o.MinFreeDisk, Log: o.Log}
	if err := s.open(o); err != nil {
		if s.lock != nil {
			s.lock.Close()
		}
		return nil, fmt.Errorf("data_dir %s: %w", s.Dir, err)
	}
	for _, l := range s.roster().lanes {
		l.start()
	}
	if s.tier != nil {
		s.tier.start()
	}
	return s, nil
}

func (s *Spool) open(o Options) error {
	if err := disk.MakeDirs(s.FS, s.lanesDir()); err != nil {
		return err
	}
	lock, err := s.FS.Lock(filepath.Join(s.Dir, "lock"))
	if err != nil {
		return err
	}
	s.lock = lock
	// A full disk must not keep a node from starting, since draining frees it.
	if err := s.probe(s.lanesDir()); err != nil && !disk.IsFull(err) {
		return err
	}
	s.lookAtFreeSpace()
	if o.Bucket != nil {
		s.tier = newTier(s, *o.Bucket)
	}
	return s.openLanes(o.Destinations)
}

func (s *Spool) lanesDir() string { return filepath.Join(s.Dir, "lanes") }

// LogRecovered tells what Open found.
func (s *Spool) LogRecovered() {
	for _, l := range s.roster().lanes {
		stats := l.Stats()
		if stats.TakenOver > 0 {
			l.log.Info("recovered a backlog", "events", stats.TakenOver, "size", config.Size(stats.DiskBytes))
		}
		if stats.Missing > 0 {
			l.log.Error(missingAlarm, "events", stats.Missing)
		}
	}
	for name, orphan := range s.Orphans() {
		s.Log.Warn("keeping the backlog of a destination that is not in the config; add one of that name to deliver it",
			"destination", name, "events", orphan.Events, "dead_letters", orphan.DeadLetters)
	}
}

// Lanes returns the lanes of a configured destination.
func (s *Spool) Lanes(destination string) Lanes { return s.roster().destinations[destination] }

// Orphans returns the backlogs that no configured destination owns, by name.
func (s *Spool) Orphans() map[string]Backlog {
	orphans := map[string]Backlog{}
	for name, lanes := range s.roster().orphans {
		if queue, dead := lanes.Queue.Stats(), lanes.Dead.Stats(); queue.Queued+dead.Queued > 0 {
			orphans[name] = Backlog{queue.Queued, dead.Queued, queue.DiskBytes + dead.DiskBytes}
		}
	}
	return orphans
}

// FreeBytes is the free space on the spool's disk, at most a second old.
func (s *Spool) FreeBytes() int64 { return s.free.Load() }

// Fault returns why the disk is not working, or nil. A full disk works: an
// outage of a destination fills it, and that must not make a node unready.
func (s *Spool) Fault() error {
	for _, lanes := range s.roster().destinations {
		if err := errors.Join(lanes.Queue.diskFault(), lanes.Dead.diskFault()); err != nil {
			return err
		}
	}
	return nil
}

// Close finishes pending commits, writes the checkpoints and gives up the directory.
func (s *Spool) Close() error {
	if s.tier != nil {
		s.tier.close()
	}
	var err error
	for _, l := range s.roster().lanes {
		err = errors.Join(err, l.close())
	}
	return errors.Join(err, s.lock.Close())
}

func (s *Spool) lookAtFreeSpace() {
	// If the disk cannot say, the last figure stands and writes will tell.
	if free, err := s.FS.Free(s.Dir); err == nil {
		s.free.Store(free)
	}
}

// writeFile returns nil once content is synced. The file's name is not yet.
func (s *Spool) writeFile(path string, content io.Reader) error {
	f, err := s.FS.Create(path)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, content); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = s.FS.Remove(path) // only to give the room back
	}
	return err
}

// probe tells whether a file can be written and synced in dir.
func (s *Spool) probe(dir string) error {
	path := filepath.Join(dir, ".probe")
	if err := s.writeFile(path, strings.NewReader("probe")); err != nil {
		return err
	}
	return s.FS.Remove(path)
}
