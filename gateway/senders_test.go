package gateway

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheBusiestSendersStandOutOfACrowdAndFade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var senders Senders
		loud, steady, crowd := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("2001:db8::")
		for range 100 {
			senders.add(loud, 500, time.Now())
			senders.add(steady, 200, time.Now())
			for range 1000 {
				crowd = crowd.Next()
				senders.add(crowd, 1, time.Now())
			}
			time.Sleep(time.Second)
		}
		top := senders.Top()
		require.Len(t, top, topSenders)
		require.Equal(t, []Sender{{loud, 500}, {steady, 200}}, top[:2])
		require.Less(t, top[2].EventsPerSecond, 1.0, "a newcomer is not given the events of those before it")
		time.Sleep(time.Minute)
		require.Empty(t, senders.Top())
	})
}
