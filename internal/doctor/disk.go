package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"spillway/internal/config"
	"spillway/internal/probe"
	"spillway/spool"
	"spillway/spool/disk"
)

const (
	syncs     = 15
	syncBytes = 16 << 10
	syncTime  = 2 * time.Second // for all of them, on a slow disk
	slowSync  = 20 * time.Millisecond
	tmpfs     = 0x01021994 // Linux's number for it
)

// Disk is a data directory, and what the config asks of it.
type Disk struct {
	Dir     string
	MinFree config.Size
	Lanes   map[string]spool.Settings
}

// Probe creates no directory, and writes only to a file that has no name.
func (d Disk) Probe(ctx context.Context) []probe.Finding {
	const fix = "run doctor as the node's user, give that user the directory, or change data_dir"
	dir, _, err := probe.Existing(filepath.Clean(d.Dir))
	if err != nil {
		return []probe.Finding{probe.Fail(err.Error(), fix)}
	}
	times, err := timeSyncs(ctx, dir)
	if disk.IsFull(err) {
		return []probe.Finding{d.room(dir), probe.Fail("the disk is full", "free some room")}
	} else if err != nil {
		return []probe.Finding{probe.Fail(fmt.Sprintf("%s cannot be written: %v", dir, err), fix)}
	}
	writable := "it can be written"
	if dir != filepath.Clean(d.Dir) {
		writable = "it does not exist yet, and can be created"
	}
	findings := []probe.Finding{probe.OK(writable), d.room(dir), judgeSyncs(times)}
	if stat := new(unix.Statfs_t); unix.Statfs(dir, stat) == nil && stat.Type == tmpfs {
		findings = append(findings, probe.Warn("it is in memory (tmpfs), so acknowledged events do not survive a power cut", "put data_dir on a disk"))
	}
	return findings
}

func timeSyncs(ctx context.Context, dir string) (times []time.Duration, err error) {
	f, err := os.CreateTemp(dir, ".doctor-")
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer f.Close()
	if err := os.Remove(f.Name()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, syncTime)
	defer cancel()
	for block := make([]byte, syncBytes); len(times) == 0 || len(times) < syncs && ctx.Err() == nil; {
		began := time.Now()
		if _, err := f.Write(block); err != nil {
			return nil, err
		}
		if err := disk.SyncData(f); err != nil {
			return nil, err
		}
		times = append(times, time.Since(began))
	}
	return times, nil
}

func judgeSyncs(times []time.Duration) probe.Finding {
	slices.Sort(times)
	median := times[len(times)/2]
	detail := fmt.Sprintf("a sync takes %.2f ms; the slowest of %d took %.2f ms", median.Seconds()*1000, len(times), times[len(times)-1].Seconds()*1000)
	if median > slowSync {
		return probe.Warn(detail, "every acknowledgement waits for one; use a faster or less busy disk, or have senders send larger batches")
	}
	return probe.OK(detail)
}

func (d Disk) room(dir string) probe.Finding {
	free, err := disk.OS{}.Free(dir)
	if err != nil {
		return probe.Skip("the room: " + err.Error())
	}
	var growth config.Size
	for name, lanes := range d.Lanes {
		dir := filepath.Join(d.Dir, "lanes", name)
		growth += max(lanes.Queue.MaxSize-sizeOf(filepath.Join(dir, "queue")), 0) + max(lanes.DeadLetters.MaxSize-sizeOf(filepath.Join(dir, "dead")), 0)
	}
	// Size would choose its unit by chance.
	detail := fmt.Sprintf("%s is free; min_free_disk is %s, and queues and dead letters may grow by %s", humanize.Bytes(uint64(free)), d.MinFree, humanize.Bytes(uint64(growth)))
	switch {
	case config.Size(free) <= d.MinFree:
		return probe.Fail(detail, "a node would push every sender back; free some room, or lower min_free_disk")
	case config.Size(free) < d.MinFree+growth:
		return probe.Warn(detail, "one destination's outage could fill the disk and stop them all; add room, or lower queue.max_size and dead_letters.max_size")
	}
	return probe.OK(detail)
}

// sizeOf counts what it can see of a lane, which may not exist, or change meanwhile.
func sizeOf(dir string) (size config.Size) {
	entries, _ := disk.OS{}.List(dir)
	for _, entry := range entries {
		size += config.Size(entry.Size)
	}
	return size
}

// InUse reports whether a node holds the directory's lock. It creates no lock file.
func (d Disk) InUse() bool {
	lock, err := os.Open(filepath.Join(d.Dir, "lock"))
	if err != nil {
		return false
	}
	defer lock.Close()
	return errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}
