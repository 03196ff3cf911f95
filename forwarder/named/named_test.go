package named

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheEvidenceDecidesHowLongEventsAreHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const grace = 10 * time.Minute
		r := NewRecord(grace)
		accept := func(name string) { r.Accepted(slices.Values([][]byte{[]byte(name)})) }
		heldFor := func(name string) time.Duration {
			start := time.Now()
			for !r.Condemns([]byte(name)) {
				time.Sleep(time.Second)
			}
			return time.Since(start)
		}
		require.Equal(t, grace, heldFor("first"), "nothing works, so the token may be at fault")
		accept("main")
		require.Equal(t, typoGrace, heldFor("mian"))
		require.Zero(t, heldFor("mian"), "a typo holds the lane up only once")
		require.Equal(t, grace, heldFor("main"), "it has worked")
		accept("main")
		require.Equal(t, grace, heldFor("main"), "another endpoint takes it")

		for i := range 3 * maxNames {
			r.Condemns(fmt.Append(nil, "bad", i))
			accept(fmt.Sprint("good", i))
		}
		require.LessOrEqual(t, max(len(r.accepted), len(r.refusedSince)), maxNames)
	})
}
