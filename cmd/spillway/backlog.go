package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"

	"spillway/internal/control"
	"spillway/internal/operate"
	"spillway/spool"
	"spillway/spool/disk"
)

// This file holds what the verbs of queue and dlq share.

type destinationArg struct {
	Destination string `arg:"" name:"dest" help:"A destination, or one that has left the config and still has events."`
}

// readFlags are for verbs that change nothing.
type readFlags struct {
	adminFlags `embed:""`
	DataDir    string `group:"Node" placeholder:"DIR" help:"Read a stopped node's data_dir, and change nothing in it."`
}

// read runs an operation on the node, or else its method on the directory.
func read[Request, Result any](ctx context.Context, f readFlags, operation control.Operation[Request, Result],
	method func(*operate.Operator, context.Context, Request, control.Reporter) (Result, error), request Request, screen *screen,
) (result Result, err error) {
	if f.DataDir == "" {
		result, err = callNode(ctx, f.adminFlags, operation, request, screen)
		if screen.foundNoNode {
			err = fmt.Errorf("%w, and --data-dir a stopped node's directory", err)
		}
		return result, err
	}
	s, err := spool.Inspect(disk.OS{}, f.DataDir)
	if err == nil {
		result, err = method(operate.New(s, nil, slog.New(slog.DiscardHandler)), ctx, request, screen)
	}
	return result, screen.end(ctx, err)
}

func printEvents(ctx context.Context, f readFlags, request operate.PrintRequest) error {
	result, err := read(ctx, f, operate.Print, (*operate.Operator).Print, request, newScreen("reading"))
	if err != nil {
		return err
	}
	tellOfStream(result)
	return unreached(result)
}

func tellOfStream(r operate.Result) {
	if r.StreamFrames > 0 {
		fmt.Fprintf(os.Stderr, "the cluster's stream holds %s more, which this does not read\n", plural(r.StreamFrames, "frame"))
	}
}

// unreached is the error of an operation that has done all that it could, but not all.
func unreached(r operate.Result) error {
	if r.Problems > 0 {
		return fmt.Errorf("passed over %s, named above", plural(int64(r.Problems), "place"))
	}
	return nil
}

// leftBehind is unreached for an operation that should have emptied the stream too.
func leftBehind(r operate.Result) error {
	if r.StreamFrames == 0 {
		return unreached(r)
	}
	return errors.Join(unreached(r), fmt.Errorf("the cluster's stream still holds %s; run this against each forwarder to reach those that it has in hand", plural(r.StreamFrames, "frame")))
}

// plural leaves the digits ungrouped, for scripts.
func plural(n int64, noun string) string {
	return fmt.Sprint(n, " ", english.PluralWord(int(n), noun, ""))
}

// amount words what a dry run has counted.
func amount(r operate.Result, noun string) string {
	if r.StreamFrames > 0 {
		return fmt.Sprintf("%s and the %s in the cluster's stream", plural(r.Events, noun), plural(r.StreamFrames, "frame"))
	}
	return plural(r.Events, noun)
}

type moveFlags struct {
	adminFlags `embed:""`
	DryRun     bool `help:"Count, and change nothing."`
	Yes        bool `short:"y" hidden:"" help:"It destroys nothing, so it never asks."`
}

// move takes its verb as in "move", "moving" and "moved".
func (f moveFlags) move(ctx context.Context, request operate.MoveRequest, noun string, verb [3]string) error {
	request.DryRun = f.DryRun
	screen := newScreen(verb[1])
	screen.onItem = screen.showMending
	result, err := callNode(ctx, f.adminFlags, operate.Move, request, screen)
	if err != nil {
		return err
	}
	if f.DryRun {
		fmt.Printf("would %s %s of %s to %s\n", verb[0], amount(result, noun), request.Destination, request.To)
		return unreached(result)
	}
	fmt.Printf("%s %s of %s to %s%s\n", verb[2], plural(result.Events, noun), request.Destination, request.To, ofSteps(result.Outcome))
	return leftBehind(result)
}

type destroyFlags struct {
	adminFlags `embed:""`
	Yes        bool `short:"y" help:"Do not ask. Without a terminal this is required."`
	DryRun     bool `help:"Count, and change nothing."`
}

func (f destroyFlags) destroy(ctx context.Context, selection operate.Selection, noun string) error {
	if f.DryRun || !f.Yes {
		counted, err := callNode(ctx, f.adminFlags, operate.Clear, operate.ClearRequest{Selection: selection, DryRun: true}, newScreen("counting"))
		if err != nil {
			return err
		}
		what := amount(counted, noun) + " of " + selection.Destination
		if f.DryRun {
			fmt.Println("would drop", what)
			return unreached(counted)
		}
		if err := confirm(ctx, "drop "+what+" for good"); err != nil {
			return err
		}
	}
	result, err := callNode(ctx, f.adminFlags, operate.Clear, operate.ClearRequest{Selection: selection}, newScreen("dropping"))
	if err != nil {
		return err
	}
	fmt.Printf("dropped %s of %s\n", plural(result.Events, noun), selection.Destination)
	return leftBehind(result)
}

func confirm(ctx context.Context, deed string) error {
	if !isTerminal(os.Stdin) {
		return fmt.Errorf("this would %s; add --yes to do it", deed)
	}
	fmt.Fprintf(os.Stderr, "This will %s. Go on? [y/N] ", deed)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was dropped")
}
