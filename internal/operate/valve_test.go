package operate

import (
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/spool/disk/memdisk"
)

func TestAPauseAndAResumptionOutliveAPowerCut(t *testing.T) {
	mem := memdisk.New()
	valve, err := OpenValve(mem, "/out")
	require.NoError(t, err)
	for _, paused := range []bool{true, false} {
		require.NoError(t, valve.set(paused))
		after, err := OpenValve(mem.PowerCut(nil), "/out")
		require.NoError(t, err)
		require.Equal(t, paused, after.Paused())
	}
}
