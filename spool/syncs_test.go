package spool

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/spool/bucket/membucket"
	"spillway/spool/disk/memdisk"
)

// These are the syncs whose absence loses no event by itself, and so escapes the sweep.

func TestBytesThatWereSetAsideOutliveAPowerCut(t *testing.T) {
	mem := memdisk.New()
	r := openRoomy(t, mem)
	r.write(0, 3, 100)
	mem.Edit(files(t, mem, queueDir, "*.open")[0], func(content []byte) []byte {
		content[len(content)-1]++
		return content
	})
	require.Empty(t, r.drain())
	require.Len(t, files(t, mem.PowerCut(nil), filepath.Join(queueDir, damagedDir), "*"), 1)
}

func TestASegmentThatAKillLeftUnsyncedIsSyncedBeforeItsNameCountsItsEvents(t *testing.T) {
	mem := memdisk.New()
	r := openRoomy(t, mem)
	r.write(0, 3, 100)
	path, killed := files(t, mem, queueDir, "*.open")[0], mem.PowerCut(nil)
	written, err := mem.Open(path)
	require.NoError(t, err)
	onlyCached, err := killed.Create(path)
	require.NoError(t, err)
	_, err = io.Copy(onlyCached, io.NewSectionReader(written, 0, 1<<20))
	require.NoError(t, err)

	require.NoError(t, openRoomy(t, killed).Close())
	require.NoError(t, killed.SyncDir(queueDir))
	require.Equal(t, sequence(0, 3), openRoomy(t, killed.PowerCut(nil)).drain())
}

func TestNoStubComesBackOnceTheGroupMayAdopt(t *testing.T) {
	simulate(t, func(t *testing.T, b *membucket.Bucket) {
		m := join(t, b, memdisk.New())
		m.fillTo(0, 300)
		require.NoError(t, m.disk.SyncDir(queueDir))
		require.NotEmpty(t, files(t, m.disk, queueDir, "*.stub"))
		var atTheWord *memdisk.Disk
		m.intercept(func(_ context.Context, call membucket.Call, do func() error) error {
			if call.Op == "put" && strings.HasSuffix(call.Key, ".stopped") {
				atTheWord = m.disk.PowerCut(nil)
			}
			return do()
		})
		require.NoError(t, m.handOver())
		require.Empty(t, files(t, atTheWord, queueDir, "*.stub"))
	})
}
