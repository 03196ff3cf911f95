package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"

	"spillway/spool/disk"
)

var errInspected = errors.New("the directory is open for reading only")

// untouched lets recovery read a directory and change nothing in it.
type untouched struct{ disk.FS }

func (untouched) Mkdir(string) error               { return fs.ErrExist }
func (untouched) SyncDir(string) error             { return nil }
func (untouched) Create(string) (disk.File, error) { return nil, errInspected }
func (untouched) Rename(string, string) error      { return errInspected }
func (untouched) Remove(string) error              { return nil }

func (u untouched) Open(path string) (disk.File, error) {
	file, err := u.FS.Open(path)
	return unsynced{file}, err
}

type unsynced struct{ disk.File }

func (unsynced) Sync() error { return nil }

// List takes an absent lane for an empty one.
func (u untouched) List(dir string) ([]disk.Entry, error) {
	entries, err := u.FS.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// Inspect sees a stopped node's directory as its next start would, for sweeps that
// take nothing. It writes nothing, starts nothing, and is not closed.
func Inspect(on disk.FS, dir string) (*Spool, error) {
	s := &Spool{FS: untouched{on}, Dir: dir, Log: slog.New(slog.DiscardHandler)}
	if _, err := on.List(s.lanesDir()); err != nil {
		return nil, fmt.Errorf("%s is no data_dir that can be read: %w", dir, err)
	}
	return s, s.openLanes(nil)
}

func (s *Spool) isInspected() bool {
	_, is := s.FS.(untouched)
	return is
}

// CheckFiles reports on those of the lane's files that are not segments.
func (w *Sweep) CheckFiles() error {
	l := w.lane
	if l == nil {
		return nil
	}
	entries, err := l.spool.FS.List(l.dir)
	for _, entry := range entries {
		switch path := filepath.Join(l.dir, entry.Name); entry.Name {
		case checkpointName:
			if _, err := l.readCheckpoint(); err != nil {
				w.Found(Finding{Where: path, Problem: "the checkpoint is unreadable, so a start would repeat delivered events: " + err.Error()})
			}
		case damagedDir:
			w.Found(Finding{Where: path, Problem: "it holds bytes that were set aside earlier", Harmless: true})
		}
	}
	return err
}
