package operate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"spillway/internal/control"
	"spillway/spool/disk"
)

// Valve is whether a destination may be sent to. An operator's pause is an empty
// file, so it outlives a restart. An operation's hold does not.
type Valve struct {
	fs     disk.FS
	path   string
	paused atomic.Bool

	mu    sync.Mutex
	holds int
	apply func(paused bool)
}

// OpenValve reads the valve that is kept in a destination's own directory.
func OpenValve(on disk.FS, dir string) (*Valve, error) {
	v := &Valve{fs: on, path: filepath.Join(dir, "paused"), apply: func(bool) {}}
	file, err := on.Open(v.path)
	if errors.Is(err, fs.ErrNotExist) {
		return v, nil
	} else if err != nil {
		return nil, err
	}
	v.paused.Store(true)
	return v, file.Close()
}

// Control has the valve tell apply of each change from now on.
func (v *Valve) Control(apply func(paused bool)) { v.change(func() { v.apply = apply }) }

// Paused reports whether an operator has paused the destination. A nil valve is not.
func (v *Valve) Paused() bool { return v != nil && v.paused.Load() }

// Path is the file that exists while it is paused.
func (v *Valve) Path() string { return v.path }

func (v *Valve) change(change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change()
	v.apply(v.Paused() || v.holds > 0)
}

// Hold stops sending until it is released.
func (v *Valve) Hold() (release func()) {
	if v == nil {
		return func() {}
	}
	v.change(func() { v.holds++ })
	return func() { v.change(func() { v.holds-- }) }
}

// set takes effect even if the disk fails, which is a time to pause.
func (v *Valve) set(paused bool) (err error) {
	v.change(func() {
		v.paused.Store(paused)
		err = v.save(paused)
	})
	return err
}

func (v *Valve) save(paused bool) error {
	dir := filepath.Dir(v.path)
	if err := disk.MakeDirs(v.fs, dir); err != nil {
		return err
	}
	if paused {
		file, err := v.fs.Create(v.path)
		if err != nil {
			return err
		}
		file.Close() // it is empty
	} else if err := v.fs.Remove(v.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return v.fs.SyncDir(dir)
}

// PauseRequest pauses or resumes a destination.
type PauseRequest struct {
	Destination string `json:"destination"`
	Resume      bool   `json:"resume,omitempty"`
}

// Pause implements the operation.
func (o *Operator) Pause(_ context.Context, r PauseRequest, report control.Reporter) (nothing struct{}, err error) {
	d, err := o.configured(r.Destination)
	switch {
	case err != nil:
		return nothing, err
	case d.Valve == nil:
		return nothing, errors.New("this node is a gateway, which delivers nothing and always passes events on to the cluster; run this against each forwarder")
	case d.Cluster != nil:
		report.Note("this concerns this node alone, and not the cluster's other forwarders")
	}
	o.log.Info("an operator has paused or resumed a destination", "destination", r.Destination, "paused", !r.Resume)
	if err := d.Valve.set(!r.Resume); err != nil {
		return nothing, fmt.Errorf("it is done, but will not outlive a restart: %w", err)
	}
	return nothing, nil
}
