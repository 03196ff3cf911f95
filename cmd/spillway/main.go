// Command spillway is a log ingest gateway. This package holds the verbs, and is
// the only place where the parts are wired together.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

type verbs struct {
	Run      runCmd      `cmd:"" help:"Take events, make them durable and deliver them."`
	Status   statusCmd   `cmd:"" help:"Say whether a node is losing anything, what is stuck, why, and for how long."`
	Top      topCmd      `cmd:"" help:"Watch a node's status, live."`
	Tap      tapCmd      `cmd:"" help:"Print live events at a source or a destination."`
	Reload   reloadCmd   `cmd:"" help:"Have a node read its config file again."`
	Drain    drainCmd    `cmd:"" help:"Deliver what the spool and the bucket hold, with no source open."`
	Queue    queueCmd    `cmd:"" help:"Pause, move, clear, verify or print a destination's queue."`
	DLQ      dlqCmd      `cmd:"" name:"dlq" help:"List, replay, export or purge a destination's dead letters."`
	Replay   replayCmd   `cmd:"" help:"Send a time range of an archive to a destination."`
	Validate validateCmd `cmd:"" help:"Check a config file, offline, and list every fault."`
	Test     testCmd     `cmd:"" help:"Show what routes and steps do with sample events, offline."`
	Health   healthCmd   `cmd:"" help:"Exit with 0 if a node is ready, as a container's health check."`
	Bench    benchCmd    `cmd:"" help:"Load a node, and measure and check what it delivers."`
	Size     sizeCmd     `cmd:"" help:"Work out cores, nodes, disk and bucket for a daily volume."`
	Version  versionCmd  `cmd:"" help:"Print the version."`
}

func main() {
	// After the first signal, a second one ends the process at once.
	ctx, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, restoreSignals)

	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	command := kong.Parse(&verbs{},
		kong.Name("spillway"),
		kong.Description("A log ingest gateway that syncs to disk before it acknowledges.\n\nTry it with: spillway run"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindTo(ctx, (*context.Context)(nil)))
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "spillway:", err)
		os.Exit(1)
	}
}
