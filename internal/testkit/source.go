package testkit

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/spool"
	"spillway/spool/disk/memdisk"
)

// Source is a running source with one lane behind it.
type Source struct {
	gateway.Listener
	*Tap
	Gateway *gateway.Gateway
	Intake  *gateway.Intake
	Lane    *spool.Lane
	Disk    *memdisk.Disk
}

// StartSource starts a source that is stopped with the test, when it must have
// given all of its memory back. laneSettings are a destination's, as YAML.
func StartSource(t testing.TB, source gateway.Source, laneSettings string, maxInFlight int64) *Source {
	t.Helper()
	s := &Source{Disk: memdisk.New()}
	s.Lane = Spool(t, s.Disk, map[string]spool.Settings{"out": *Settings[spool.Settings](t, laneSettings)}).Lanes("out").Queue
	s.Tap = NewTap(t, s.Lane)
	s.Gateway = gateway.New(gateway.Options{Layout: gateway.Layout{Destinations: []gateway.Destination{{Lanes: spool.Lanes{Queue: s.Lane}}}}, MaxInFlight: maxInFlight, Ready: func() error { return nil }, Log: Log})
	s.Intake = s.Gateway.NewIntake("in")
	var err error
	s.Listener, err = source.Listen(s.Intake)
	require.NoError(t, err)
	t.Cleanup(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		s.Shutdown(now)
		Eventually(t, "all memory is given back", func() bool { return s.Gateway.InFlight() == 0 })
	})
	return s
}
