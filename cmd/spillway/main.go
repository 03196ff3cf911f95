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
	Run        runCmd        `cmd:"" help:"Take events, make them durable and deliver them."`
	Status     statusCmd     `cmd:"" help:"Say whether a node is losing anything, what is stuck, why, and for how long."`
	Top        topCmd        `cmd:"" help:"Watch a node's status, live."`
	Tap        tapCmd        `cmd:"" help:"Print live events at a source or a destination."`
	Reload     reloadCmd     `cmd:"" help:"Have a node read its config file again."`
	Drain      drainCmd      `cmd:"" help:"Deliver what the spool and the bucket hold, with no source open."`
	Queue      queueCmd      `cmd:"" help:"Pause, move, clear, verify or print a destination's queue."`
	DLQ        dlqCmd        `cmd:"" name:"dlq" help:"List, replay, export or purge a destination's dead letters."`
	Replay     replayCmd     `cmd:"" help:"Send a time range of an archive to a destination."`
	Init       initCmd       `cmd:"" help:"Write a commented config to start from."`
	Validate   validateCmd   `cmd:"" help:"Check a config file, offline, and list every fault."`
	Doctor     doctorCmd     `cmd:"" help:"Try the endpoints, credentials, ports and disk that a config names, and say what to fix."`
	Test       testCmd       `cmd:"" help:"Show what routes and steps do with sample events, offline."`
	Health     healthCmd     `cmd:"" help:"Exit with 0 if a node is ready, as a container's health check."`
	Bench      benchCmd      `cmd:"" help:"Load a node, and measure and check what it delivers."`
	Size       sizeCmd       `cmd:"" help:"Work out cores, nodes, disk and bucket for a daily volume."`
	Schema     schemaCmd     `cmd:"" help:"Print the config's JSON Schema, for editors."`
	Completion completionCmd `cmd:"" help:"Set up tab completion in bash, zsh or fish."`
	Version    versionCmd    `cmd:"" help:"Print the version."`
}

func main() {
	// After the first signal, a second one ends the process at once.
	ctx, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, restoreSignals)

	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	parser := kong.Must(&verbs{}, typeNames,
		kong.Name("spillway"),
		kong.Description("A log ingest gateway that syncs to disk before it acknowledges.\n\nTry it with: spillway run"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindTo(ctx, (*context.Context)(nil)))
	parser.FatalIfErrorf(answerShell(parser))
	command, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "spillway:", err)
		os.Exit(1)
	}
}
