package spool

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/spool/disk/memdisk"
)

func TestARewindLendsAllThatIsUnfinishedAgainAndIgnoresTheOldReader(t *testing.T) {
	r := openRoomy(t, memdisk.New())
	for first := 0; first < 30; first += 10 {
		r.write(first, 10, 50)
	}
	first, _ := r.next()
	second, _ := r.next()
	r.lane.Finish(second.Ref, 0, 5, Delivered)
	r.reader.Close()
	r.lane.Rewind()
	r.reader = r.lane.NewReader()

	again, numbers := r.next()
	require.Equal(t, sequence(0, 10), numbers)
	r.lane.Return(first.Ref, 0, 10)
	r.lane.Finish(second.Ref, 5, 10, Dropped)
	r.lane.Finish(again.Ref, 0, 10, Delivered)
	require.Equal(t, sequence(15, 30), r.drain())
	require.EqualValues(t, 30, r.stats().Delivered)
}

func TestARewindSettlesWhatWasEvictedWhileLent(t *testing.T) {
	r := open(t, options(memdisk.New(), 1_000_000, DropOldest))
	r.write(0, 10, 5000)
	lent, _ := r.next()
	for first := 10; first < 400; first += 10 {
		r.write(first, 10, 5000)
	}
	r.reader.Close()
	r.lane.Rewind()
	r.lane.Finish(lent.Ref, 0, 10, Delivered)
	r.reader = r.lane.NewReader()
	kept := len(r.drain())
	require.Equal(t, [2]int64{0, int64(400 - kept)}, [2]int64{r.stats().Queued, r.stats().Dropped})
}

func TestABacklogFollowsItsNameThroughChangesOfTheConfig(t *testing.T) {
	o := options(memdisk.New(), 1_000_000, Block)
	r := open(t, o)
	small := o.Destinations["out"]
	written := 0
	for write(r.lane, batch(written, 10, 5000)) == nil {
		written += 10
	}

	require.NoError(t, r.Configure(map[string]Settings{"new": small}))
	require.NoError(t, write(r.Lanes("new").Queue, batch(0, 1, 10)))
	require.NoError(t, write(r.lane, batch(written, 10, 5000)), "a writer that was waiting must not wait for ever")
	require.EqualValues(t, written+10, r.Orphans()["out"].Events)

	require.NoError(t, r.Configure(map[string]Settings{"out": small}))
	require.ErrorIs(t, write(r.lane, batch(written+10, 10, 5000)), ErrFull)
	large := small
	large.Queue.MaxSize *= 2
	require.NoError(t, r.Configure(map[string]Settings{"out": large}))
	require.False(t, r.stats().Full)
	r.write(written+10, 10, 5000)
	require.Equal(t, sequence(0, written+20), r.drain())
	require.Equal(t, []string{"new"}, slices.Collect(maps.Keys(r.Orphans())))
}
