package named

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/config"
)

func TestTheEvidenceDecidesHowLongEventsAreHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const grace = 10 * time.Minute
		r := NewRecord(new(config.Duration(grace)))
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

func TestByDefaultOnlyATypoIsCondemned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRecord(nil)
		condemnsInAYear := func(name string) bool {
			r.Condemns([]byte(name))
			time.Sleep(365 * 24 * time.Hour)
			return r.Condemns([]byte(name))
		}
		require.False(t, condemnsInAYear("main"), "nothing works, so the token may be at fault")
		r.Accepted(slices.Values([][]byte{[]byte("main")}))
		require.False(t, condemnsInAYear("main"), "it has worked")
		require.True(t, condemnsInAYear("mian"))
	})
}
