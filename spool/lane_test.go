package spool

import (
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/spool/disk"
	"spillway/spool/disk/memdisk"
)

func TestEventsComeBackInOrderAcrossSegmentsAndTheirFilesGo(t *testing.T) {
	mem := memdisk.New()
	r := open(t, options(mem, 1<<20, Block))
	for n := 0; n < 600; n += 20 {
		r.write(n, 20, 1000)
	}
	require.Greater(t, len(files(t, mem, queueDir, "*.seg")), 3)
	require.Equal(t, mem.Used(), r.stats().DiskBytes)
	require.Equal(t, sequence(0, 600), r.drain())
	require.NoError(t, r.Close())
	require.Equal(t, []string{queueDir + "/v1-checkpoint"}, files(t, mem, queueDir, "*"))
}

func TestWritersThatArriveDuringASyncShareTheNextAndItsFrame(t *testing.T) {
	mem := memdisk.New()
	r := openRoomy(t, mem)
	syncing, release := make(chan struct{}, 2), make(chan struct{})
	mem.Intercept(func(c memdisk.Call) error {
		if c.Op == memdisk.Sync && filepath.Ext(c.Path) == ".open" {
			syncing <- struct{}{}
			<-release
		}
		return nil
	})
	var commits []*Commit
	for n := range 50 {
		room, err := r.lane.Reserve(batch(n, 1, 10))
		require.NoError(t, err)
		if commits = append(commits, room.Commit()); n == 0 {
			<-syncing
		}
	}
	require.Zero(t, r.stats().Queued, "nothing counts before its sync")
	close(release)
	for _, commit := range commits {
		require.NoError(t, commit.Wait())
	}
	require.EqualValues(t, 2, r.stats().Syncs.Count)
	_, first := r.next()
	_, second := r.next()
	require.Equal(t, [][]int{{0}, sequence(1, 50)}, [][]int{first, second})
}

func TestACleanRestartRepeatsNothingThatWasFinished(t *testing.T) {
	mem := memdisk.New()
	r := openRoomy(t, mem)
	var entries []Entry
	for n := 0; n < 40; n += 10 {
		r.write(n, 10, 50)
		e, _ := r.next()
		entries = append(entries, e)
	}
	r.lane.Finish(entries[1].Ref, 0, 10, Delivered)
	r.lane.Finish(entries[2].Ref, 3, 5, DeadLettered)
	r.lane.Finish(entries[2].Ref, 3, 5, Delivered) // a repeated report counts once
	r.lane.Finish(entries[3].Ref, 0, 9, Delivered)
	require.EqualValues(t, 19, r.stats().Delivered)
	require.NoError(t, r.Close())

	r = openRoomy(t, mem.PowerCut(nil))
	require.EqualValues(t, 19, r.stats().TakenOver)
	require.Equal(t, slices.Concat(sequence(0, 10), sequence(20, 23), sequence(25, 30), []int{39}), r.drain())
}

func TestSegmentsAreFreedInAnyOrder(t *testing.T) {
	mem := memdisk.New()
	r := open(t, options(mem, 1<<20, Block))
	for n := range 3 {
		r.write(n, 1, 100_000)
	}
	all := files(t, mem, queueDir, "*.seg")
	r.next()
	second, _ := r.next()
	r.lane.Finish(second.Ref, 0, 1, Delivered)
	r.eventually(func() bool { return slices.Equal(files(t, mem, queueDir, "*.seg"), []string{all[0], all[2]}) })
}

func TestAStartReadsNoSealedSegment(t *testing.T) {
	mem := memdisk.New()
	r := open(t, options(mem, 1<<20, Block))
	for n := range 9 {
		r.write(n, 1, 40_000)
	}
	after := mem.PowerCut(nil)
	var opened atomic.Int32
	after.Intercept(func(c memdisk.Call) error {
		if c.Op == memdisk.Open && filepath.Dir(c.Path) == queueDir {
			opened.Add(1)
		}
		return nil
	})
	require.EqualValues(t, 9, openRoomy(t, after).stats().TakenOver)
	require.EqualValues(t, 1, opened.Load())
}

func TestABacklogOutlivesItsDestination(t *testing.T) {
	mem := memdisk.New()
	r := openRoomy(t, mem)
	r.write(0, 7, 10)
	require.NoError(t, write(r.Lanes("out").Dead, batch(0, 2, 10)))
	size := mem.Used()
	require.NoError(t, r.Close())

	without := options(mem, 1<<20, Block)
	without.Destinations = nil
	s, err := Open(without)
	require.NoError(t, err)
	require.Equal(t, map[string]Backlog{"out": {Events: 7, DeadLetters: 2, Bytes: size}}, s.Orphans())
	require.NoError(t, s.Close())

	require.Equal(t, sequence(0, 7), openRoomy(t, mem).drain())
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	mem := memdisk.New()
	r := openRoomy(t, mem)
	r.write(0, 1, 10)
	after := mem.PowerCut(nil)
	_, err := after.Create(queueDir + "/v2-something")
	require.NoError(t, err)
	before := files(t, after, queueDir, "*")

	_, err = Open(options(after, 1<<20, Block))
	require.ErrorIs(t, err, errNewerFormat)
	require.Equal(t, before, files(t, after, queueDir, "*"))
}

func TestOnTheRealDiskFilesArePrivateAndASecondSpoolIsRefused(t *testing.T) {
	o := options(disk.OS{}, 1<<20, Block)
	o.Dir = filepath.Join(t.TempDir(), "new", "data")
	r := open(t, o)
	r.write(0, 5, 10)

	_, err := Open(o)
	require.ErrorIs(t, err, disk.ErrLocked)
	require.NoError(t, filepath.Walk(o.Dir, func(path string, info fs.FileInfo, err error) error {
		require.Zero(t, info.Mode().Perm()&0o077, path)
		return err
	}))
	require.NoError(t, r.Close())
	require.ErrorIs(t, write(r.lane, batch(0, 1, 1)), ErrClosed)
	require.Equal(t, sequence(0, 5), open(t, o).drain())
}

func TestSpansAgreeWithAPlainSet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var set spans
		var model [64]bool
		for range 20 {
			from := random.Int64N(56)
			s := span{from, from + random.Int64N(8)}
			want := span{s.from, s.from}
			for want.from < s.to && model[want.from] {
				want.from++
			}
			for want.to = want.from; want.to < s.to && !model[want.to]; {
				want.to++
			}
			gap, found := set.firstGap(s)
			require.Equal(t, want.count() > 0, found)
			require.True(t, !found || gap == want, "%v, want %v", gap, want)

			var added int64
			for i := s.from; i < s.to; i++ {
				if !model[i] {
					model[i], added = true, added+1
				}
			}
			require.Equal(t, added, set.add(s))
		}
	}
}
