package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"golang.org/x/time/rate"

	"spillway/forwarder/s3dest"
	"spillway/internal/config"
	"spillway/internal/control"
	"spillway/internal/event"
	"spillway/internal/operate"
	"spillway/spool"
)

const (
	replayOperation control.Operation[replayRequest, replayResult] = "replay"

	// replaySteps is how many times a second a paced replay queues events.
	replaySteps = 10
)

type replayRequest struct {
	Archive string `json:"archive"`
	To      string `json:"to"`
	s3dest.Selection
	Rate   int  `json:"rate"`
	DryRun bool `json:"dry_run"`
}

type replayResult struct {
	Events          int64 `json:"events"`
	Objects         int   `json:"objects"`
	Damaged         int   `json:"damaged_objects"`
	operate.Outcome       // of events that are not among Events
}

// replay is one run of the operation.
type replay struct {
	replayRequest
	archive *s3dest.Archive
	inlet   *operate.Inlet
	report  control.Reporter
	pace    *rate.Limiter // nil without a rate

	result replayResult
	total  int64 // an upper bound, which falls as objects are read
	added  int   // since the last flush
}

func (n *node) replay(ctx context.Context, request replayRequest, report control.Reporter) (_ replayResult, err error) {
	r := &replay{replayRequest: request, report: report}
	if r.Until.IsZero() {
		r.Until = time.Now()
	}
	n.changing.RLock()
	current := n.settings
	n.changing.RUnlock()
	settings, isArchive := current.Destinations[config.Name(r.Archive)].(*s3dest.Settings)
	switch {
	case !isArchive:
		return r.result, fmt.Errorf("this node's config has no destination %q of type s3", r.Archive)
	case !r.Since.Before(r.Until):
		return r.result, fmt.Errorf("--since (%s) must come before --until (%s)", utc(r.Since), utc(r.Until))
	case r.Rate < 0:
		return r.result, errors.New("--rate must be above 0")
	case r.Rate > 0:
		r.pace = rate.NewLimiter(rate.Limit(r.Rate), max(r.Rate/replaySteps, 1))
	}
	if r.inlet, err = n.operator.Inlet(r.To, spool.BelowMaxSize, report); err != nil {
		return r.result, err
	}
	if r.archive, err = settings.Archive(filepath.Join(current.DataDir, "destinations", r.Archive)); err != nil {
		return r.result, err
	}
	if err = r.run(ctx); !r.DryRun {
		n.log.Info("replayed from an archive", "archive", r.Archive, "to", r.To, "since", utc(r.Since), "until", utc(r.Until),
			"events", r.inlet.Entered(), "damaged_objects", r.result.Damaged, "complete", err == nil)
	}
	return r.result, err
}

func utc(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// run lists twice, so that it holds the keys of only one hour however long the range.
func (r *replay) run(ctx context.Context) error {
	hours, err := r.archive.Hours(ctx, r.Selection)
	if err != nil {
		return err
	}
	var found replayResult
	for _, hour := range hours {
		objects, err := r.archive.Objects(ctx, hour, r.Selection)
		if err != nil {
			return err
		}
		for _, o := range objects {
			found.Objects, found.Events = found.Objects+1, found.Events+int64(o.Events)
		}
	}
	if found.Objects == 0 {
		r.report.Note(fmt.Sprintf("the archive has nothing from %s to %s", utc(r.Since), utc(r.Until)))
	}
	if r.total = found.Events; r.DryRun {
		r.result = found
		return nil
	}
	for _, hour := range hours {
		if err := r.replayHour(ctx, hour); err != nil {
			if hour.Start.After(r.Since) {
				r.Since = hour.Start
			}
			return fmt.Errorf("%w; %d events are queued, and --since %s goes on from the hour it was in", err, r.inlet.Entered(), utc(r.Since))
		}
	}
	r.result.Events, r.result.Outcome = r.inlet.Entered(), r.inlet.Outcome()
	return nil
}

func (r *replay) replayHour(ctx context.Context, hour s3dest.Hour) error {
	objects, err := r.archive.Objects(ctx, hour, r.Selection)
	if err != nil {
		return err
	}
	for _, o := range objects {
		taken := 0
		err := r.archive.Read(ctx, o, r.Selection, func(e *event.Event) error {
			taken++
			return r.add(ctx, e)
		})
		if damaged, ok := errors.AsType[*s3dest.DamagedError](err); ok {
			r.result.Damaged++
			r.report.Note("skipped a damaged object: " + damaged.Error())
		} else if err != nil {
			return err
		} else {
			r.result.Objects++
		}
		r.total -= int64(o.Events - taken)
	}
	return r.flush(ctx)
}

func (r *replay) add(ctx context.Context, e *event.Event) error {
	r.inlet.Add(e)
	if r.added++; r.inlet.Full() || r.pace != nil && r.added >= r.pace.Burst() {
		return r.flush(ctx)
	}
	return nil
}

func (r *replay) flush(ctx context.Context) error {
	err := ctx.Err()
	if r.pace != nil {
		err = r.pace.WaitN(ctx, r.added)
	}
	if err == nil {
		err = r.inlet.Flush(ctx)
	}
	r.added = 0
	others := r.inlet.Outcome()
	r.report.Progress(control.Progress{Done: r.inlet.Entered() + others.Filtered + others.DeadLettered, Total: r.total})
	return err
}
