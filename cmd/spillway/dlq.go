package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/alecthomas/kong"

	"spillway/internal/operate"
)

type dlqCmd struct {
	List   dlqListCmd   `cmd:"" help:"Show a destination's dead letters, and why it refused them."`
	Replay dlqReplayCmd `cmd:"" help:"Put dead letters in a queue again."`
	Export dlqExportCmd `cmd:"" help:"Print dead letters as NDJSON, each with its reason."`
	Purge  dlqPurgeCmd  `cmd:"" help:"Drop dead letters."`
}

// part is text to look for. It is never empty, so that a script's unset variable does not select everything.
type part string

// Decode implements kong.MapperValue.
func (p *part) Decode(c *kong.DecodeContext) error {
	if err := c.Scan.PopValueInto("text", p); err != nil || *p != "" {
		return err
	}
	return errors.New("must not be empty")
}

type letterArgs struct {
	destinationArg `embed:""`
	Reason         part `placeholder:"TEXT" help:"Only those whose reason contains this, in any letter case."`
	Detail         part `placeholder:"TEXT" help:"Only those for which the destination's own words contain this."`
}

func (a letterArgs) selection() operate.Selection {
	return operate.Selection{Destination: a.Destination, DeadLetters: true, Reason: string(a.Reason), Detail: string(a.Detail)}
}

type dlqReplayCmd struct {
	letterArgs `embed:""`
	To         string `placeholder:"OTHER" help:"The destination that gets them; by default their own."`
	Steps      string `placeholder:"FILE" help:"A YAML list of steps that mend them on the way."`
	Show       int    `short:"n" default:"20" placeholder:"N" help:"How many a dry run shows before and after their steps; by default ${default}."`
	moveFlags  `embed:""`
}

func (c *dlqReplayCmd) Run(ctx context.Context) (err error) {
	request := operate.MoveRequest{Selection: c.selection(), To: cmp.Or(c.To, c.Destination), Show: c.Show}
	if c.Steps != "" {
		if request.Steps, err = readSteps(c.Steps); err != nil {
			return err
		}
	}
	return c.move(ctx, request, "dead letter", [3]string{"replay", "replaying", "replayed"})
}

type dlqExportCmd struct {
	letterArgs `embed:""`
	EventsOnly bool `help:"Print the bare events, as a source would take them."`
	JSON       bool `hidden:"" help:"It always is."`
	readFlags  `embed:""`
}

func (c *dlqExportCmd) Run(ctx context.Context) error {
	return printEvents(ctx, c.readFlags, operate.PrintRequest{Selection: c.selection(), Envelope: !c.EventsOnly})
}

type dlqPurgeCmd struct {
	letterArgs   `embed:""`
	destroyFlags `embed:""`
}

func (c *dlqPurgeCmd) Run(ctx context.Context) error {
	return c.destroy(ctx, c.selection(), "dead letter")
}
