package spool

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"spillway/spool/bucket"
)

const (
	maxUploads = 8
	// While the bucket fails, it is only probed.
	maxFailingUploads = 2

	// In bucket mode a segment is sealed this long after its first event that is
	// still waiting, which bounds a lane's PUTs a second at any rate of requests.
	bucketModeDelay = 200 * time.Millisecond
	hurriedDelay    = time.Second
	// diskMargin above min_free_disk is where every lane starts to give room back.
	diskMargin = 2 * maxSegmentSize
)

// uploader copies backlog that is old or in the way, and frees what is copied.
type uploader struct {
	*tier
	underWay int
	turn     int // the lane that was asked last
	results  chan error
	delay    backoff.ExponentialBackOff
	retryAt  time.Time // zero unless the last upload failed
}

func (u *uploader) run(ctx context.Context) {
	u.results = make(chan error, maxUploads)
	u.delay = backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: 2 * time.Second}
	ticker := time.NewTicker(u.tick())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-u.wakeUploader:
		case err := <-u.results:
			u.underWay--
			if err == nil {
				u.retryAt = time.Time{}
				u.delay.Reset()
			} else {
				u.retryAt = time.Now().Add(u.delay.NextBackOff())
				time.AfterFunc(time.Until(u.retryAt), u.wakeUploader.Send)
			}
		}
		u.round(ctx)
	}
}

func (u *uploader) tick() time.Duration {
	if slices.ContainsFunc(u.spool.roster().lanes, func(l *Lane) bool { return l.rules().mode == Bucket }) {
		return bucketModeDelay / 8
	}
	return min(u.UploadAfter/4, 250*time.Millisecond)
}

// copyAfter is the age at which l's events are due in the bucket.
func (u *uploader) copyAfter(l *Lane) time.Duration {
	after := u.UploadAfter - u.tick()
	if u.hurried.Load() {
		after = min(after, hurriedDelay)
	}
	if l.rules().mode == Bucket {
		after = bucketModeDelay
	}
	if u.flushing.Load() {
		return 0
	}
	return after
}

func (u *uploader) round(ctx context.Context) {
	lowDisk := u.spool.free.Load()-u.spool.reserved.Load() < u.spool.MinFreeDisk+diskMargin
	var used int64
	lanes := u.spool.roster().lanes
	due := make([][]*segment, len(lanes))
	for i, l := range lanes {
		l.freeCopied(lowDisk)
		due[i] = l.dueForUpload(u.copyAfter(l), lowDisk)
	}
	if u.MaxSize > 0 && len(slices.Concat(due...)) > 0 {
		for _, l := range lanes {
			used += l.copiedBytes()
		}
	}
	slots := maxUploads
	if !u.retryAt.IsZero() {
		slots = maxFailingUploads
	}
	if time.Now().Before(u.retryAt) || u.presence.unlisted.Load() {
		return
	}
	// Lanes take turns, so that a large backlog does not keep a small one waiting.
	for passedOver := 0; passedOver < len(due) && u.underWay < slots; passedOver++ {
		u.turn = (u.turn + 1) % len(due)
		if l, next := lanes[u.turn], due[u.turn]; len(next) > 0 && u.hasRoom(l, next[0], &used) {
			u.begin(ctx, l, next[0])
			due[u.turn], passedOver = next[1:], -1
		}
	}
}

// hasRoom applies bucket.max_size, which a hand-over ignores.
func (u *uploader) hasRoom(l *Lane, s *segment, used *int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	fits := func() bool { return u.MaxSize == 0 || *used == 0 || *used+s.size <= u.MaxSize || u.flushing.Load() }
	for l.bucketFull = false; !fits(); {
		oldest := slices.IndexFunc(l.segments, func(s *segment) bool { return s.copy.confirmed && !s.copy.adopted })
		if cannotDrop := l.rules().whenFull != DropOldest || oldest < 0; cannotDrop || !l.isOutOfRoom() {
			// An upload under way will still make room.
			l.bucketFull = cannotDrop && !slices.ContainsFunc(l.uncopied, func(s *segment) bool { return s.copy.uploading })
			l.logBucketFull.Do(func() { l.log.Warn("bucket.max_size is reached; further backlog stays on this disk") })
			return false
		}
		if l.isBehindShelf(l.segments[oldest]) {
			u.wakeKeeper.Send() // older ones are on their way
			return false
		}
		*used -= l.segments[oldest].size
		l.evict(l.segments[oldest])
	}
	*used += s.size
	return true
}

func (u *uploader) begin(ctx context.Context, l *Lane, s *segment) {
	l.mu.Lock()
	s.copy.uploading = true
	l.mu.Unlock()
	u.underWay++
	u.running.Go(func() {
		uploaded := false
		err := u.asSelf(ctx, func(self bucket.NodeID) (err error) {
			uploaded, err = u.upload(ctx, l, s, self)
			return err
		})
		if uploaded || err != nil {
			u.wrote(ctx, err)
		}
		l.uploadEnded(s, uploaded)
		u.results <- err
	})
}

// upload reports false with no error if s was finished in the meantime.
func (u *uploader) upload(ctx context.Context, l *Lane, s *segment, self bucket.NodeID) (bool, error) {
	file, err := l.openFile(s)
	l.mu.Lock()
	wanted := !s.gone
	if wanted && err == nil {
		s.copy.owner = self
	}
	key, size := l.inBucket(s).Key(), s.size
	l.mu.Unlock()
	if err == nil {
		defer file.Close()
	}
	if !wanted {
		return false, nil
	}
	if err == nil {
		err = u.Store.Put(ctx, key, io.NewSectionReader(zeroFilled{file}, 0, size), bucket.Condition{})
	}
	if err == nil {
		u.uploads.Add(1)
		u.uploadedBytes.Add(size)
	}
	return err == nil, err
}

func (l *Lane) uploadEnded(s *segment, uploaded bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.copy.uploading = false
	if !uploaded {
		// Others go first, in case the fault is in this file.
		s.copy.retryAt = time.Now().Add(bucketModeDelay)
		return
	}
	s.copy.confirmed = true
	l.releaseSafeCommits()
	if s.gone {
		l.spool.tier.wakeKeeper.Send()
	}
}
