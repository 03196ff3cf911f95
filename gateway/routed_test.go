package gateway_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/internal/event"
	"spillway/internal/routing"
	"spillway/internal/steps"
	"spillway/internal/testkit"
	"spillway/internal/wait"
	"spillway/spool"
)

// route gives the rig routes, and its first destinations steps.
func (r *rig) route(t *testing.T, routes string, ownSteps ...string) (retired <-chan struct{}) {
	layout := gateway.Layout{Routes: *testkit.Settings[routing.Routes](t, routes)}
	for _, lanes := range r.all {
		layout.Destinations = append(layout.Destinations, gateway.Destination{Lanes: lanes})
	}
	for i, list := range ownSteps {
		layout.Destinations[i].Steps = *testkit.Settings[steps.List](t, list)
	}
	return r.gateway.Reconfigure(layout)
}

func numbered(count int) (events [][]byte) {
	for n := range count {
		events = append(events, fmt.Appendf(nil, "%d %s", n, strings.Repeat("x", 100)))
	}
	return events
}

func TestEachDestinationGetsOneCopyFromTheFirstRouteThatNamesIt(t *testing.T) {
	r := start(t, "", "", "")
	r.route(t, `
- {from: [other], to: [0]}
- {name: junk, when: 'message == "junk"', to: []}
- {when: 'int(message) > 1', to: [0], steps: [{drop: true, if: 'message == "3"'}, {set: {message: "first {{message}}"}}]}
- {when: 'message == "2"', to: [1], final: true}
- {to: [0, 1, 2]}`, `[{set: {message: "own {{message}}"}}]`)
	require.NoError(t, r.commit(t, []byte("1"), []byte("2"), []byte("3"), []byte("junk"), []byte("word")))
	for i, want := range [][]string{{"own 1", "own first 2", "own word"}, {"1", "2", "3", "word"}, {"1", "3", "word"}} {
		require.Equal(t, want, testkit.Data(testkit.NewTap(t, r.lanes[i]).TakeAll()))
		require.Zero(t, r.lanes[i].Stats().Dropped)
	}
	table := r.gateway.Table()
	junk, third := table.Routes()[1], table.Routes()[2]
	require.Equal(t, []int64{5, 1, 0, 1}, []int64{junk.In, junk.Matched, junk.Out, junk.Filtered})
	require.Equal(t, []int64{4, 2, 1, 1, 1}, []int64{third.In, third.Matched, third.Out, third.Filtered, third.Errors})
	require.Equal(t, []int64{1, 3}, []int64{table.Destination("0").Filtered, table.Destination("0").Steps[0].In})
}

func TestAnEventHasOneIDWhateverItsRoutes(t *testing.T) {
	events := numbered(9000)
	ids := func(routes string) (byLane [2]map[string]event.ID) {
		r := start(t, "compression: zstd", "")
		r.route(t, routes)
		batch := r.NewBatch(r.NewHold())
		defer batch.Release()
		batch.SetKey("key")
		batch.From(netip.Addr{}, "")
		for _, data := range events {
			require.NoError(t, batch.Add(event.Text, 0, data))
		}
		require.NoError(t, batch.Commit())
		for i := range byLane {
			byLane[i] = map[string]event.ID{}
			for _, e := range testkit.NewTap(t, r.lanes[i]).TakeAll() {
				byLane[i][string(e.Data)] = e.ID
			}
		}
		return byLane
	}
	plain, routed := ids(``), ids(`[{when: 'message matches "[0-47] "', to: [0]}, {to: [1], steps: [{set: {meta.index: i}}]}]`)
	require.Equal(t, plain[1], routed[1])
	require.Len(t, routed[0], 5400)
	for data, id := range routed[0] {
		require.Equal(t, plain[0][data], id)
	}
}

func TestRequestsWithKeysAreSampledLikeOthersAndAlikeWhenRepeated(t *testing.T) {
	r := start(t, "")
	r.route(t, `[{to: [0], steps: [{sample: 2}]}]`)
	var kept [2]int64
	for round := range kept {
		for key := range 100 {
			batch := r.NewBatch(r.NewHold())
			batch.SetKey(fmt.Sprint(key))
			batch.From(netip.Addr{}, "")
			require.NoError(t, batch.Add(event.Text, 0, []byte("same")))
			require.NoError(t, batch.Commit())
			batch.Release()
		}
		kept[round] = r.queued()[0]
	}
	require.InDelta(t, 50, kept[0], 20)
	require.Equal(t, 2*kept[0], kept[1])
}

func TestOneDestinationsCopyDoesNotShapeAnothers(t *testing.T) {
	r := start(t, "", "")
	r.route(t, `[{to: [0, 1], steps: [{set: {env: prod}}]}]`, `[]`, `[{remove: host}]`)
	r.with(t, nil, func(b *gateway.Batch) {
		require.NoError(t, b.Add(event.Syslog, 0, []byte("<13>Jan  2 03:04:05 vault app: text")))
		require.NoError(t, b.Commit())
	})
	require.Contains(t, string(testkit.NewTap(t, r.lanes[0]).Take(1)[0].Fields), "vault")
	e := testkit.NewTap(t, r.lanes[1]).Take(1)[0]
	require.NotContains(t, string(e.Data)+string(e.Fields), "vault")
}

func TestEventsKeepTheirSendersAcrossGaps(t *testing.T) {
	r := start(t, "")
	r.route(t, `[{to: [0], steps: [{drop: true, if: 'message == "no"'}, {remove: meta.peer, if: 'message == "hidden"'}]}]`)
	batch := r.NewBatch(r.NewHold())
	defer batch.Release()
	for _, peer := range []string{"192.0.2.1", "192.0.2.2"} {
		batch.From(netip.MustParseAddr(peer), "")
		for _, data := range []string{peer, "no", peer, "hidden", peer} {
			require.NoError(t, batch.Add(event.Text, 0, []byte(data)))
		}
	}
	require.NoError(t, batch.Commit())
	events := testkit.NewTap(t, r.lanes[0]).TakeAll()
	require.Len(t, events, 8)
	for _, e := range events {
		want, _ := netip.ParseAddr(string(e.Data))
		require.Equal(t, want, e.Peer)
	}
}

func TestAFullLaneRefusesOnlyWhatIsRoutedToIt(t *testing.T) {
	r := start(t, "max_size: 1MB", "")
	r.route(t, `[{when: 'meta.size > 100', to: [0]}, {to: [1]}]`)
	require.NoError(t, r.commit(t, noise(600_000)))
	require.ErrorIs(t, r.commit(t, []byte("small"), noise(600_000)), spool.ErrFull)
	require.NoError(t, r.commit(t, []byte("small")))
	require.Equal(t, []int64{1, 2}, r.queued())
	require.EqualValues(t, 2, r.gateway.Table().Routes()[0].In)

	r.with(t, [][]byte{[]byte("small"), noise(600_000)}, (*gateway.Batch).CommitOrDrop)
	require.Equal(t, []int64{1, 4}, r.queued())
	require.EqualValues(t, 1, r.lanes[0].Stats().Dropped)
}

func TestFailuresAndEventsThatOutgrowALaneAreDeadLetters(t *testing.T) {
	r := start(t, "max_size: 1MB", "")
	r.route(t, `[{to: [0, 1], steps: [{convert: {message: int}, if: 'meta.size < 100', on_error: dead_letter}, {set: {message: "{{message}}{{message}}"}}]}]`, `[{mask: card}]`)
	large := []byte(strings.Repeat("x", 400_000))
	r.with(t, [][]byte{[]byte("1"), []byte("c 4111111111111111"), large}, func(b *gateway.Batch) {
		require.Greater(t, b.Size(), 800_000)
		require.False(t, b.CommitPatiently(context.Background()))
	})
	letters := testkit.NewTap(t, r.all[0].Dead).TakeAll()
	require.Equal(t, []string{"c ****************c ****************", string(large) + string(large)}, testkit.Data(letters))
	require.Equal(t, []string{"route 1, step 1 (convert) failed", "steps made the event too large"}, []string{letters[0].Refusal.Reason, letters[1].Refusal.Reason})
	for i, want := range [][3]int64{{3, 1, 2}, {3, 2, 1}} {
		stats := r.lanes[i].Stats()
		require.Equal(t, want, [3]int64{stats.Accepted, stats.Queued, stats.DeadLettered})
	}
}

func TestWhatStepsNeedIsChargedToTheHold(t *testing.T) {
	r := start(t, "")
	r.route(t, `[{to: [0], steps: [{set: {b: 1}}]}]`)
	batch := r.NewBatch(r.NewHold())
	defer batch.Release()
	batch.From(netip.Addr{}, "")
	require.ErrorIs(t, batch.Add(event.Object, 0, []byte("{"+strings.Repeat(`"":0,`, 300_000)+`"a":0}`)), gateway.ErrOverBudget)
}

func TestDestinationsThatGetTheSameShareTheirFrames(t *testing.T) {
	r := start(t, "", "", "", "")
	r.route(t, `[{when: 'a == 1', to: [3], final: true}, {to: [0, 1, 2, 3], steps: [{remove: b}]}]`, `[{remove: c}]`)
	var groups [][]string
	for _, outlet := range r.gateway.Table().For("in").Outlets {
		groups = append(groups, outlet.Destinations)
	}
	require.Equal(t, [][]string{{"0"}, {"1", "2"}, {"3"}}, groups)
	r.route(t, `[{from: in, to: [0]}, {to: [0, 1]}]`)
	require.True(t, r.gateway.Table().For("in").Plain)
}

func TestABatchKeepsThePlanOfItsFirstEvent(t *testing.T) {
	r := start(t, "", "")
	r.route(t, `[{name: all, to: [0]}]`)
	idle := r.NewBatch(r.NewHold())
	defer idle.Release()
	var retired <-chan struct{}
	r.with(t, numbered(2), func(b *gateway.Batch) {
		retired = r.route(t, `[{name: all, to: [1]}]`)
		require.NoError(t, r.commit(t, numbered(1)...))
		require.NoError(t, b.Commit())
		require.False(t, wait.IsClosed(retired))
	})
	require.True(t, wait.IsClosed(retired))
	require.Equal(t, []int64{2, 1}, r.queued())
	require.EqualValues(t, 3, r.gateway.Table().Routes()[0].Out)

	r.route(t, `[{from: [other], to: [0]}]`)
	require.NoError(t, r.commit(t, numbered(1)...))
	require.Equal(t, []int64{2, 2}, r.queued(), "a source that has left the config loses nothing")
}
