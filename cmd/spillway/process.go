package main

import (
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

// prepareProcess sets the process up to be a node, and returns its log.
func prepareProcess(s *settings) *slog.Logger {
	// With one P, a slow sync can stall every goroutine until the runtime notices.
	if runtime.GOMAXPROCS(0) < 2 {
		runtime.GOMAXPROCS(2)
	}
	// A closed pipe is a failing destination, and a closed terminal no reason to die.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP)
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	slog.SetDefault(log)
	limitMemory(s, log)
	return log
}
