package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"
)

// prepareProcess sets the process up to be a node, and returns its log.
func prepareProcess(s *settings) *slog.Logger {
	// With one P, a slow sync can stall every goroutine until the runtime notices.
	if runtime.GOMAXPROCS(0) < 2 {
		runtime.GOMAXPROCS(2)
	}
	// A closed pipe is a failing destination, and a closed terminal no reason to die.
	signal.Ignore(syscall.SIGPIPE)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // Ignore would keep it from run too
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	slog.SetDefault(log)
	limitMemory(s, log)
	return log
}

// enterStage has the goroutines that this one starts, and theirs, bear the stage's name
// in profiles, until leave is called.
func enterStage(stage, name string) (leave func()) {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("stage", stage, "part", strings.TrimSpace(stage+" "+name))))
	return func() { pprof.SetGoroutineLabels(context.Background()) }
}
