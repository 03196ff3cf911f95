package spool

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/spool/disk/memdisk"
)

func TestABrokenDiskIsReportedAndRecoversWithoutTraffic(t *testing.T) {
	mem := memdisk.New()
	r := openRoomy(t, mem)
	r.write(0, 1, 10)
	mem.Intercept(func(c memdisk.Call) error {
		if c.Op == memdisk.Sync && filepath.Dir(c.Path) == queueDir {
			return syscall.EIO
		}
		return nil
	})
	require.ErrorIs(t, write(r.lane, batch(1, 1, 10)), syscall.EIO)
	require.ErrorIs(t, r.Fault(), syscall.EIO)

	mem.Intercept(nil)
	r.eventually(func() bool { return r.Fault() == nil })
	r.write(2, 1, 10)
	require.Equal(t, []int{0, 2}, openRoomy(t, mem.PowerCut(nil)).drain())
}
