package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
	"spillway/loadtest"
	"spillway/loadtest/splunkmock"
)

const toHEC = "destinations: {out: {type: splunk_hec, token: t, endpoints: [{url: 'http://$SINK'}]}}\n"

// acknowledgingIndexer listens at the site's sink.
func (s *site) acknowledgingIndexer(tally *loadtest.Tally) *splunkmock.Indexer {
	ix, err := splunkmock.ListenIndexer(s.sink, splunkmock.Options{
		Tokens: map[string]splunkmock.Token{"t": {Acks: true}}, OnEvent: splunkmock.Tally(tally),
	})
	require.NoError(s.t, err)
	s.t.Cleanup(ix.Close)
	return ix
}

// sendUnconfirmed returns once the indexer has a new load and has indexed none of it.
func (s *site) sendUnconfirmed(tally *loadtest.Tally, ix *splunkmock.Indexer, events int64) {
	ix.HoldAcks(true)
	require.NoError(s.t, loadtest.Send(s.t.Context(), tally, loadtest.Load{Target: "http://" + s.http + "/v1/events", Batch: 100, Events: events}))
	testkit.Eventually(s.t, "the indexer has it all", func() bool { return ix.Counts().Waiting >= events })
	require.Equal(s.t, events, s.out().Queued)
}

func TestSplunkLosesNothingWhenEitherSideCrashesBeforeTheAck(t *testing.T) {
	t.Parallel()
	const events = 5000
	s, tally := newSite(t), loadtest.NewTally(loadtest.Events{})
	ix, node := s.acknowledgingIndexer(tally), s.start(usualAdmin+usualSources+toHEC)

	s.sendUnconfirmed(tally, ix, events)
	ix.Close()
	testkit.Eventually(t, "the node has noticed", func() bool { return s.out().Endpoints[0].Failures > 0 })
	ix = s.acknowledgingIndexer(tally)
	s.arrived(tally)

	s.sendUnconfirmed(tally, ix, events)
	node.Kill()
	ix.Restart()
	ix.HoldAcks(false)
	s.start(usualAdmin + usualSources + toHEC)
	require.EqualValues(t, 2*events, s.arrived(tally).Arrived)
}

func TestACleanStopWaitsForSplunksAcks(t *testing.T) {
	t.Parallel()
	s, tally := newSite(t), loadtest.NewTally(loadtest.Events{})
	ix, node := s.acknowledgingIndexer(tally), s.start(usualAdmin+usualSources+toHEC)
	s.sendUnconfirmed(tally, ix, 1000)
	stopped, polls := make(chan error, 1), ix.Counts().Polls
	go func() { stopped <- node.Stop() }()
	testkit.Eventually(t, "it goes on polling", func() bool { return ix.Counts().Polls > polls+5 })
	ix.HoldAcks(false)
	require.NoError(t, <-stopped)

	s.start(usualAdmin + usualSources + toHEC)
	require.Zero(t, s.out().TakenOver)
	require.Zero(t, s.arrived(tally).Repeated)
}

// BenchmarkSplunkWithSlowAcks times a backlog from its first request to its last ack.
func BenchmarkSplunkWithSlowAcks(b *testing.B) {
	const events, delay = 3_000_000, 5 * time.Second
	for b.Loop() {
		s := newSite(b)
		node := s.start(usualAdmin + usualSources + toHEC)
		load := loadtest.Load{Target: "http://" + s.http + "/v1/events", Connections: 4, Batch: 1000, Events: events}
		require.NoError(b, loadtest.Send(b.Context(), loadtest.NewTally(loadtest.Events{}), load))
		before, err := node.Usage()
		require.NoError(b, err)

		ix, err := splunkmock.ListenIndexer(s.sink, splunkmock.Options{Tokens: map[string]splunkmock.Token{"t": {Acks: true}}, AckDelay: delay})
		require.NoError(b, err)
		testkit.Eventually(b, "delivery has begun", func() bool { return ix.Counts().Requests > 0 })
		start := time.Now()
		for s.out().Queued > 0 {
			require.Less(b, time.Since(start), testkit.Patience, fmt.Sprint(ix.Counts()))
			time.Sleep(50 * time.Millisecond)
		}
		elapsed := time.Since(start)
		after, err := node.Usage()
		require.NoError(b, err)
		require.EqualValues(b, events, ix.Counts().Events)
		b.ReportMetric(events/elapsed.Seconds(), "events/s")
		b.ReportMetric(events/(after.CPU-before.CPU).Seconds(), "events/CPU-s")
		b.ReportMetric(float64(after.PeakRSS)/1e6, "peak-MB")
		node.Kill()
		ix.Close()
	}
}
