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

	"spillway/forwarder"
	"spillway/internal/testkit"
	"spillway/spool/disk/memdisk"
)

var errNoIndex = errors.New("no such index")

func TestEachEventGetsItsOwnVerdict(t *testing.T) {
	t.Parallel()
	// It stops at the first bad event, as Splunk does.
	e := new(endpoint).answerWith(func(_ context.Context, lines []string) error {
		bad := slices.Index(lines, "poison")
		if bad < 0 {
			return nil
		}
		return slices.Concat(make(forwarder.Verdicts, bad), forwarder.Verdicts{badRequest}, slices.Repeat(forwarder.Verdicts{forwarder.ErrUntried}, len(lines)-bad-1))
	})
	r := start(t, memdisk.New(), "", e)
	r.Write("poison", "a", "unfit", "b", "poison", "c")
	require.EqualValues(t, 3, r.Drained().DeadLettered)
	require.Equal(t, []string{"a", "b", "c"}, e.lines())
	var letters []string
	for _, letter := range testkit.NewTap(t, r.Dead).TakeAll() {
		letters = append(letters, string(letter.Data)+": "+letter.Refusal.Reason)
	}
	require.ElementsMatch(t, []string{"poison: HTTP 400", "poison: HTTP 400", "unfit: cannot be encoded"}, letters)
	require.Zero(t, r.Report().Failures)
}

func TestEventsThatKeepFailingRaiseTheAlarmAndHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	e := new(endpoint).answerWith(judgeEach(map[string]error{"lost": errNoIndex}))
	r := start(t, memdisk.New(), "workers: 4", e)
	// Their frames take more than the window and the room beside it.
	const frames = 150
	for n := range frames {
		r.Write(fmt.Sprint("lost-", n%2, "-", n), fmt.Sprint(n, strings.Repeat("x", 200_000)))
	}
	testkit.Eventually(t, "only they are queued", func() bool { return r.Queue.Stats().Queued == frames })
	status := r.Endpoints()[0]
	require.Equal(t, []any{forwarder.Holding, false, "no such index"}, []any{status.State, status.Healthy, status.LastError})

	e.answerWith(judgeEach(map[string]error{"lost-1": badRequest}))
	require.EqualValues(t, frames/2, r.Drained().DeadLettered)
	require.Len(t, e.lines(), frames+frames/2)
	require.Len(t, testkit.NewTap(t, r.Dead).TakeAll(), frames/2)
	testkit.Eventually(t, "the alarm ends", func() bool { return r.Endpoints()[0].Healthy })
}

func TestALoneEventThatKeepsFailingIsTriedAtLeisureAndLetsOthersPass(t *testing.T) {
	t.Parallel()
	e := new(endpoint).answerWith(judgeEach(map[string]error{"lost": errNoIndex}))
	r := start(t, memdisk.New(), "", e)
	r.Write("lost")
	testkit.Eventually(t, "the alarm is raised", r.Failing)
	r.triedAgain(e, 3)
	tries := e.triedAt()
	require.Greater(t, tries[3].Sub(tries[0]), 300*time.Millisecond)
	r.Write("sound")
	r.received(e, 1)
	e.failWith(nil)
	r.Drained()
	require.Equal(t, []string{"sound", "lost"}, e.lines())
}

func TestAnEndpointThatFailsEveryEventIsBenched(t *testing.T) {
	t.Parallel()
	good, broken := new(endpoint), new(endpoint).answerWith(judgeEach(map[string]error{"": errNoIndex}))
	r := start(t, memdisk.New(), "batch: {max_events: 1}", good, broken)
	r.Write(numbered(0, 1000)...)
	r.Drained()
	require.ElementsMatch(t, numbered(0, 1000), good.lines())
	require.Less(t, len(broken.triedAt()), 100)
}

func TestAThrottledEventHoldsTheEndpointAndIsSentAlone(t *testing.T) {
	t.Parallel()
	e := new(endpoint)
	e.answerWith(func(context.Context, []string) error {
		e.failWith(nil)
		return forwarder.Verdicts{nil, &forwarder.Throttled{Cause: errDown, Wait: time.Second}, nil}
	})
	r := start(t, memdisk.New(), "", e)
	r.Write("a", "b", "c")
	r.Drained()
	require.Equal(t, [][]string{{"a", "c"}, {"b"}}, e.batches())
	require.GreaterOrEqual(t, e.triedAt()[1].Sub(e.triedAt()[0]), time.Second)
}

func TestARefusalThatNoEndpointMadeEndsNoAlarm(t *testing.T) {
	t.Parallel()
	e := new(endpoint).answerWith(judgeEach(map[string]error{"huge": &forwarder.Refusal{Summary: "too large to send"}}))
	r := start(t, memdisk.New(), "", e)
	r.Write("huge")
	require.EqualValues(t, 1, r.Drained().DeadLettered)
	require.Zero(t, r.Report().Batches, "an accepted batch would put a failing endpoint back in service")
}
