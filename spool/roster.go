package spool

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"spillway/internal/config"
	"spillway/internal/frame"
)

// roster is a spool's lanes at one time. It never changes, and the next one has all of its lanes, in the same places.
type roster struct {
	destinations map[string]Lanes
	// orphans have left the config. Nothing reads them, but they are copied and
	// handed over like the rest.
	orphans map[string]Lanes
	lanes   []*Lane // of both
}

func (s *Spool) roster() *roster { return s.currentRoster.Load() }

func (r *roster) find(name string) Lanes { return cmp.Or(r.destinations[name], r.orphans[name]) }

// lane returns nil if this disk has no such lane.
func (s *Spool) lane(destination string, kind laneKind) *Lane {
	lanes := s.roster().find(destination)
	if kind == deadLane {
		return lanes.Dead
	}
	return lanes.Queue
}

// Configure makes these the destinations, with all that their lanes hold, and orphans
// of the rest. After an error nothing has changed. It may not run beside another, or Close.
func (s *Spool) Configure(destinations map[string]Settings) error {
	added, err := s.enrol(destinations, nil)
	for _, l := range added {
		l.start()
	}
	if t := s.tier; t != nil && err == nil {
		t.relist.Store(true)
		t.wakeAdopter.Send()
		if len(added) > 0 {
			t.reconcileSoon.Store(true) // the bucket may have keys of ours for them
		}
	}
	return err
}

// enrol publishes a roster with those destinations, and with lanes for the other
// names too. It returns the lanes that it has opened, which are yet to be started.
func (s *Spool) enrol(destinations map[string]Settings, others []string) (added []*Lane, err error) {
	old := s.roster()
	next := &roster{destinations: map[string]Lanes{}, orphans: map[string]Lanes{}}
	names := slices.Concat(others, slices.Collect(maps.Keys(destinations)), slices.Collect(maps.Keys(old.destinations)), slices.Collect(maps.Keys(old.orphans)))
	slices.Sort(names)
	names = slices.Compact(names)
	for _, name := range names {
		settings, configured := destinations[name]
		lanes := old.find(name)
		if lanes.Queue == nil {
			lanes = Lanes{Queue: s.newLane(name, queueLane), Dead: s.newLane(name, deadLane)}
			lanes.follow(settings, configured)
			for _, l := range []*Lane{lanes.Queue, lanes.Dead} {
				if err := l.recover(); err != nil {
					return nil, err
				}
			}
			added = append(added, lanes.Queue, lanes.Dead)
		}
		if configured {
			next.destinations[name] = lanes
		} else {
			next.orphans[name] = lanes
		}
	}
	for _, name := range names {
		if lanes := old.find(name); lanes.Queue != nil {
			settings, configured := destinations[name]
			lanes.follow(settings, configured)
		}
	}
	next.lanes = slices.Concat(old.lanes, added)
	s.currentRoster.Store(next)
	return added, nil
}

func (lanes Lanes) follow(settings Settings, configured bool) {
	if !configured {
		settings = config.Defaults[Settings]()
	}
	queue, dead := settings.Queue, settings.DeadLetters
	lanes.Queue.follow(&rules{int64(queue.MaxSize), queue.WhenFull, queue.Mode, queue.Compression, queue.Order, queue.DrainRate, !configured})
	lanes.Dead.follow(&rules{maxSize: int64(dead.MaxSize), whenFull: dead.WhenFull, mode: queue.Mode, codec: frame.S2, orphaned: !configured})
}

func (l *Lane) follow(r *rules) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.currentRules.Swap(r); old != nil && old.maxSize != r.maxSize {
		l.fullAt = time.Time{}
		l.announceRoom()
	}
}

// openLanes makes the first roster: of those destinations, and of whatever else is on the disk.
func (s *Spool) openLanes(destinations map[string]Settings) error {
	s.currentRoster.Store(&roster{})
	entries, err := s.FS.List(s.lanesDir())
	if err != nil {
		return err
	}
	var onDisk []string
	for _, entry := range entries {
		var name config.Name
		if entry.IsDir && name.UnmarshalText([]byte(entry.Name)) == nil {
			onDisk = append(onDisk, entry.Name)
		}
	}
	_, err = s.enrol(destinations, onDisk)
	return err
}
