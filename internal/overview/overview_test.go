package overview

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/forwarder"
	"spillway/internal/admin"
	"spillway/spool"
)

func TestNoTextOfOthersTakesEffectOnATerminal(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\r\n\t\u202e\xffz"
	status := &admin.Status{
		Host: hostile, Problems: []admin.Problem{{Kind: admin.EventsLost, Summary: hostile}},
		Broker: admin.Broker{Error: hostile}, Bucket: &spool.BucketStatus{Error: hostile}, Orphans: map[string]spool.Backlog{hostile: {Events: 1}},
		Destinations: map[string]admin.Destination{"out": {
			LastError: hostile, DeadLetters: admin.DeadLetters{ByReason: map[string]int64{hostile: 1}},
			Endpoints: []forwarder.EndpointStatus{{Name: hostile, LastError: hostile}},
		}},
	}
	text := strings.Join(Lines(status, Options{}), "\n")
	require.Equal(t, 9, strings.Count(text, `a\u001b[2J\u009b\u000d\u000a\u0009\u202e`+"\uFFFDz"))
	require.NotContains(t, text, "\x1b")
	require.Contains(t, text, "EVENTS HAVE BEEN LOST")
}

func TestASparklineTellsATrickleFromNothing(t *testing.T) {
	require.Equal(t, "▁▂▅█", sparkline([]int64{0, 1, 500, 1000}))
}

func TestANodeThatIsNotReadyGetsNoAllClear(t *testing.T) {
	starting := Lines(&admin.Status{NotReady: "the node is starting", Destinations: map[string]admin.Destination{}}, Options{})
	require.Equal(t, "Not ready: the node is starting.", starting[2])
	parked := Lines(&admin.Status{Version: "1", NotReady: "it is out of service", AWS: &admin.AWS{Phase: "leaving"}}, Options{})
	require.Equal(t, []string{"spillway 1 is not ready: it is out of service", "aws  leaving"}, parked)
}
