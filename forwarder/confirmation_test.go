package forwarder_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
	"spillway/spool/disk/memdisk"
)

var errLost = errors.New("the indexer lost it")

func TestUnconfirmedEventsStayQueuedAndHoldNoWindow(t *testing.T) {
	t.Parallel()
	e := &endpoint{late: true}
	r := start(t, memdisk.New(), "workers: 4", e)
	for n := range 100 {
		r.Write(fmt.Sprint(n, strings.Repeat("x", 200_000)))
	}
	r.received(e, 100)
	require.EqualValues(t, 100, r.Queue.Stats().Queued)
	e.settle(nil)
	require.EqualValues(t, 100, r.Drained().Delivered)
	require.Len(t, e.lines(), 100)
}

func TestOnlyWhatWasNotConfirmedIsSentAgain(t *testing.T) {
	t.Parallel()
	e := &endpoint{late: true}
	r := start(t, memdisk.New(), "batch: {max_events: 10}", e)
	r.Write(numbered(0, 30)...)
	r.received(e, 30)
	e.owed[1].Settle(errLost)
	r.received(e, 40)
	e.settle(nil)
	require.EqualValues(t, 30, r.Drained().Delivered)
	require.Equal(t, slices.Concat(numbered(0, 30), numbered(10, 20)), e.lines())
	require.False(t, r.Failing())
	require.EqualValues(t, 1, r.Report().Failures)
}

func TestUnconfirmedFramesAreBounded(t *testing.T) {
	t.Parallel()
	e := &endpoint{late: true}
	r := start(t, memdisk.New(), "batch: {max_events: 1}", e)
	r.LimitUnsettled(20)
	r.Write(numbered(0, 30)...)
	r.received(e, 20)
	require.Never(t, func() bool { return len(e.lines()) > 20 }, 100*time.Millisecond, 10*time.Millisecond)
	e.settle(nil)
	r.received(e, 30)
}

func TestAStopCollectsConfirmationsThoughASendHangs(t *testing.T) {
	t.Parallel()
	disk, e := memdisk.New(), &endpoint{late: true}
	r := start(t, disk, "", e)
	r.Write("taken")
	r.received(e, 1)
	e.answerWith(hangUntil(nil))
	r.Write("hung")
	testkit.Eventually(t, "it hangs", func() bool { return len(e.triedAt()) == 2 })
	brief, cancel := context.WithTimeout(t.Context(), 6*time.Second)
	defer cancel()
	r.Close(brief)

	next := new(endpoint)
	start(t, disk.PowerCut(nil), "", next).Drained()
	require.Equal(t, []string{"hung"}, next.lines())
}
