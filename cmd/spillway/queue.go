package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"spillway/internal/operate"
	"spillway/internal/words"
	"spillway/spool"
)

type queueCmd struct {
	Pause  queuePauseCmd  `cmd:"" help:"Stop sending to a destination, even after a restart. Its events queue up."`
	Resume queueResumeCmd `cmd:"" help:"Send to a paused destination again."`
	Move   queueMoveCmd   `cmd:"" help:"Move a destination's queued events to another."`
	Clear  queueClearCmd  `cmd:"" help:"Drop a destination's queued events."`
	Verify queueVerifyCmd `cmd:"" help:"Read every queued event and dead letter, and say where there is damage."`
	Cat    queueCatCmd    `cmd:"" help:"Print a destination's queued events as NDJSON, oldest first."`
}

type valveArgs struct {
	Destination string `arg:"" name:"dest" help:"A destination."`
	adminFlags  `embed:""`
}

func (c *valveArgs) set(ctx context.Context, resume bool, done string) error {
	_, err := callNode(ctx, c.adminFlags, operate.Pause, operate.PauseRequest{Destination: c.Destination, Resume: resume}, newScreen(""))
	if err == nil {
		fmt.Println(done, c.Destination)
	}
	return err
}

type queuePauseCmd struct {
	valveArgs `embed:""`
}

func (c *queuePauseCmd) Run(ctx context.Context) error { return c.set(ctx, false, "paused") }

type queueResumeCmd struct {
	valveArgs `embed:""`
}

func (c *queueResumeCmd) Run(ctx context.Context) error { return c.set(ctx, true, "resumed") }

type queueMoveCmd struct {
	destinationArg `embed:""`
	To             string `required:"" placeholder:"OTHER" help:"The destination that gets them."`
	moveFlags      `embed:""`
}

func (c *queueMoveCmd) Run(ctx context.Context) error {
	request := operate.MoveRequest{Selection: operate.Selection{Destination: c.Destination}, To: c.To}
	return c.move(ctx, request, "event", [3]string{"move", "moving", "moved"})
}

type queueClearCmd struct {
	destinationArg `embed:""`
	destroyFlags   `embed:""`
}

func (c *queueClearCmd) Run(ctx context.Context) error {
	return c.destroy(ctx, operate.Selection{Destination: c.Destination}, "queued event")
}

type queueCatCmd struct {
	destinationArg `embed:""`
	Envelope       bool   `help:"Wrap each event with its id, source, time of arrival and metadata."`
	Limit          uint32 `short:"n" placeholder:"N" help:"Print only the oldest N."`
	JSON           bool   `hidden:"" help:"It always is."`
	readFlags      `embed:""`
}

func (c *queueCatCmd) Run(ctx context.Context) error {
	return printEvents(ctx, c.readFlags, operate.PrintRequest{Selection: operate.Selection{Destination: c.Destination}, Envelope: c.Envelope, Limit: int64(c.Limit)})
}

type queueVerifyCmd struct {
	Destination string `arg:"" name:"dest" optional:"" help:"A destination; by default all."`
	JSON        bool   `help:"Print each finding as a line of JSON."`
	readFlags   `embed:""`
}

func (c *queueVerifyCmd) Run(ctx context.Context) error {
	screen, summary := newScreen("verifying"), os.Stderr
	if !c.JSON {
		summary = os.Stdout
		screen.onItem = func(line []byte) error {
			var finding spool.Finding
			if err := json.Unmarshal(line, &finding); err != nil {
				return err
			}
			return screen.print([]byte(words.Printable(operate.Describe(finding))))
		}
	}
	result, err := read(ctx, c.readFlags, operate.Verify, (*operate.Operator).Verify, operate.VerifyRequest{Destination: c.Destination}, screen)
	if err != nil {
		return err
	}
	if tellOfStream(result); result.Problems > 0 {
		return fmt.Errorf("found %s; read %s whole", plural(int64(result.Problems), "problem"), plural(result.Events, "event"))
	}
	fmt.Fprintf(summary, "read %s, and found no damage\n", plural(result.Events, "event"))
	return nil
}
