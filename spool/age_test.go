package spool

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/spool/disk/memdisk"
)

func TestTheOldestEventsAgeFollowsDeliveryInLittleMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := openRoomy(t, memdisk.New())
		require.Zero(t, r.stats().Oldest)
		began := time.Now()
		const minutes = 3000
		for i := range minutes {
			r.write(i, 1, 10)
			time.Sleep(time.Minute)
		}
		require.Equal(t, began, r.stats().Oldest)
		require.Less(t, len(r.lane.segments[0].arrivals), minutes/10+20)
		for i := range minutes {
			waited := time.Duration(minutes-i) * time.Minute
			require.GreaterOrEqual(t, time.Since(r.stats().Oldest), waited)
			require.LessOrEqual(t, time.Since(r.stats().Oldest), waited+minutes*time.Minute/arrivalParts)
			e, _ := r.next()
			r.lane.Finish(e.Ref, 0, e.Events, Delivered)
		}
		require.Zero(t, r.stats().Oldest)
	})
}

func TestALaneIsFullUntilTheRefusedWriterWouldFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, options(memdisk.New(), 1_000_000, Block))
		for n := 0; !r.stats().Full; n += 10 {
			err := write(r.lane, batch(n, 10, 5000))
			require.Equal(t, err != nil, r.stats().Full)
		}
		time.Sleep(time.Hour)
		require.True(t, r.stats().Full, "senders may have backed off")
		r.drain()
		time.Sleep(time.Minute)
		require.False(t, r.stats().Full)
	})
}
