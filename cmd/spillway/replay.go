package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"spillway/forwarder/s3dest"
)

type replayCmd struct {
	Archive string   `arg:"" help:"The name of a destination of type s3."`
	To      string   `required:"" placeholder:"DEST" help:"The destination that gets the events."`
	Since   moment   `placeholder:"TIME" help:"The first time of arrival to replay; by default the start of the archive."`
	Until   moment   `placeholder:"TIME" help:"The first time to leave out; by default now."`
	From    []string `placeholder:"SOURCE" help:"Only the events of these sources."`
	Rate    int      `placeholder:"N" help:"Events a second, at most."`
	DryRun  bool     `help:"Count the objects in range, and replay nothing."`
	JSON    bool     `name:"json" help:"Print the result as JSON."`
	adminFlags
}

func (replayCmd) Help() string {
	return `A running node reads the archive and queues the events, with their ids, for the destination. It waits for room, and stops when this command is interrupted. A damaged object is skipped and named, and the exit status is then 1.

A TIME is 2026-05-05, "2026-05-05 07:30", 2026-05-05T07:30:00+02:00, today, yesterday, Unix seconds, or a time ago: 90m, 2h, 7d. Without a zone it is in this machine's.`
}

func (c *replayCmd) Run(ctx context.Context) error {
	request := replayRequest{
		Archive: c.Archive, To: c.To, Rate: c.Rate, DryRun: c.DryRun,
		Selection: s3dest.Selection{Since: time.Time(c.Since), Until: time.Time(c.Until), Sources: c.From},
	}
	result, err := callNode(ctx, c.adminFlags, replayOperation, request, newScreen("replaying"))
	switch {
	case err != nil:
		return err
	case c.JSON:
		err = json.NewEncoder(os.Stdout).Encode(result)
	case c.DryRun:
		fmt.Printf("would queue up to %d events from %d objects for %s\n", result.Events, result.Objects, c.To)
	default:
		fmt.Printf("queued %d events from %d objects for %s%s\n", result.Events, result.Objects, c.To, ofSteps(result.Outcome))
	}
	if result.Damaged > 0 {
		return errors.Join(err, fmt.Errorf("the replay is incomplete; damaged objects skipped: %d", result.Damaged))
	}
	return err
}
