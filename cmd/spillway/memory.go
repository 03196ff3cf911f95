package main

import (
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"spillway/internal/config"
	"spillway/internal/httpserve"
)

const (
	// What the collector may use beyond max_in_flight before it works harder.
	memoryForTheNode     = 60 << 20
	memoryPerDestination = 16 << 20
	// memoryOutsideGo is the part of a cgroup's limit for the program's code and its sockets.
	memoryOutsideGo = 32 << 20
	// usualMemory is the least soft limit, which with the program's code makes under 128 MB.
	usualMemory        = 72 << 20
	memoryOfTheRuntime = 12 << 20
	minInFlight        = 16 << 20
)

// limitMemory sets Go's soft limit, and lowers max_in_flight to fit a cgroup's.
func limitMemory(s *settings, log *slog.Logger) {
	inFlight, cgroupLimit := fitMemoryTo(s)
	if inFlight < int64(s.MaxInFlight) {
		s.MaxInFlight = config.Size(inFlight)
		log.Warn("lowered max_in_flight to fit the memory limit", "max_in_flight", s.MaxInFlight, "limit", config.Size(cgroupLimit))
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		followLiveMemory(&memoryCeiling)
	}
}

var memoryCeiling atomic.Int64

// fitMemoryTo sets the highest soft limit, which depends on the number of destinations.
func fitMemoryTo(s *settings) (inFlight int64, cgroupLimit uint64) {
	cgroupLimit, _ = memlimit.FromCgroup() // 0 if there is none
	inFlight, softLimit := memoryPlan(int64(s.MaxInFlight), len(s.Destinations), int64(cgroupLimit))
	memoryCeiling.Store(softLimit)
	return inFlight, cgroupLimit
}

// followLiveMemory keeps Go's soft limit a little above what is in use, up to ceiling.
// Left alone, the collector lets the heap grow to twice that.
func followLiveMemory(ceiling *atomic.Int64) {
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(inUse)
	live := int64(inUse[0].Value.Uint64() + inUse[1].Value.Uint64())
	// A collection visits every connection, so a crowd gets room to need few.
	room := live/8 + memoryOfTheRuntime + httpserve.Churn()
	debug.SetMemoryLimit(min(max(live+room, usualMemory), ceiling.Load()))
	// This runs again after each collection, and so never on an idle node.
	runtime.AddCleanup(new([16]*byte), followLiveMemory, ceiling)
}

func memoryPlan(maxInFlight int64, destinations int, cgroupLimit int64) (inFlight, softLimit int64) {
	rest := memoryForTheNode + memoryPerDestination*int64(destinations)
	if cgroupLimit == 0 {
		return maxInFlight, maxInFlight + rest
	}
	softLimit = min(maxInFlight+rest, max(cgroupLimit-memoryOutsideGo, cgroupLimit/2))
	return max(softLimit-rest, minInFlight), softLimit
}
