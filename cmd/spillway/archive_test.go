package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
	"spillway/internal/testkit/s3server"
	"spillway/loadtest"
)

// archiving is the config of a node with an archive, and perhaps a destination named out.
func archiving(place s3server.Place, archive, out string) string {
	if out != "" {
		out = ", out: {" + out + "}"
	}
	return usualAdmin + usualSources + "destinations: {archive: {type: s3, " + archive + place.Settings(place.Endpoint) + "}" + out + "}\n"
}

func (s *site) replayCommand(args ...string) *exec.Cmd {
	return exec.CommandContext(s.t.Context(), binary, append([]string{"replay", "--admin", s.admin}, args...)...)
}

func (s *site) replayArchive(args ...string) (string, error) {
	said, err := s.replayCommand(append([]string{"archive", "--to", "out"}, args...)...).CombinedOutput()
	return string(said), err
}

func (s *site) archived(events int64) {
	testkit.Eventually(s.t, "all is archived", func() bool { return s.status().Destinations["archive"].Delivered >= events })
}

func TestAnotherNodeReplaysTheArchiveAsEventsFirstLeft(t *testing.T) {
	t.Parallel()
	s3server.Each(t, func(t *testing.T, place s3server.Place) {
		const file = "type: file, path: $DIR/out.ndjson"
		first, second := newSite(t), newSite(t)
		process := first.start(archiving(place, "object: {max_idle: 1h}, ", file))
		first.post("{\"n\": 9007199254740993}\n{\n\"a\": \"\xe9\"}\n7")
		first.archived(3)
		first.post("plain\r\ncaf\xe9\n", "Content-Type: text/plain")
		conn, err := net.Dial("tcp", first.syslog)
		require.NoError(t, err)
		defer conn.Close()
		fmt.Fprint(conn, "<34>Oct 11 22:14:15 gate su: failed\n")
		want := first.fileLines(6)
		require.NoError(t, process.Stop(), "a stop stores the open objects")
		require.Len(t, place.Keys(t, ".ndjson.gz"), 3)

		second.start(archiving(place, "compression: zstd, ", file))
		for _, c := range []struct{ flags, want string }{
			{"--dry-run", "would queue up to 6 events from 3 objects for out\n"},
			{"--from web --since 1h", "queued 5 events from 2 objects for out\n"},
			{"--from net --json", `{"events":1,"objects":1,"damaged_objects":0}` + "\n"},
			{"--since 2001-01-01Z --until 2002-01-01Z", "the archive has nothing from 2001-01-01T00:00:00Z to 2002-01-01T00:00:00Z\nqueued 0 events from 0 objects for out\n"},
		} {
			said, err := second.replayArchive(strings.Fields(c.flags)...)
			require.NoError(t, err, said)
			require.Equal(t, c.want, said)
		}
		require.ElementsMatch(t, want, second.fileLines(6))
		require.EqualValues(t, 6, second.out().TakenOver)
		require.Zero(t, second.out().Accepted+second.status().Destinations["archive"].TakenOver)

		for _, key := range place.Keys(t, "-1.ndjson.gz") {
			_, err = place.Client.PutObject(t.Context(), s3server.Bucket, key, bytes.NewReader([]byte("\x1f\x8b")), 2, minio.PutObjectOptions{})
			require.NoError(t, err)
		}
		said, err := second.replayArchive()
		require.EqualError(t, err, "exit status 1")
		require.Regexp(t, `^skipped a damaged object: v1/source=net/.*gz: unexpected EOF\nqueued 5 events from 2 objects for out\nspillway: the replay is incomplete`, said)

		for args, want := range map[string]string{
			"out --to out":                           `no destination "out" of type s3`,
			"archive --to nowhere":                   `no destination "nowhere"; it has archive, out`,
			"archive --to out --from wbe":            `no source "wbe"; it has net, web`,
			"archive --to out --since 1h --until 2h": "must come before --until",
			"archive --to out --since soon":          "must be a time such as",
		} {
			said, err := second.replayCommand(strings.Fields(args)...).CombinedOutput()
			require.Error(t, err)
			require.Contains(t, string(said), want)
		}
	})
}

func TestTheSmallestQueuesCarryAnArchiveThereAndBack(t *testing.T) {
	t.Parallel()
	const events, small = 30_000, "queue: {max_size: 1MB}, "
	place, s, tally := s3server.MinIO.Place(t), newSite(t), jsonEvents()
	process := s.start(archiving(place, small+"object: {max_age: 1h, max_idle: 1h}, ", ""))
	require.NoError(t, loadtest.Send(t.Context(), tally, loadtest.Load{Target: "http://" + s.http, Batch: 500, Events: events, Patience: testkit.Patience}))
	s.archived(events)
	require.NoError(t, process.Stop())

	s.start(archiving(place, "", small+"type: http, endpoints: [{url: 'http://$SINK/'}]"))
	replay := s.replayCommand("archive", "--to", "out")
	require.NoError(t, replay.Start())
	testkit.Eventually(t, "the queue has filled", func() bool { return s.out().DiskBytes > 500e3 })
	require.Less(t, s.out().TakenOver, int64(events))
	s.listen(tally)
	require.NoError(t, replay.Wait())
	require.Zero(t, s.arrived(tally).Repeated)
}

func TestAPacedReplayStopsWithItsCommand(t *testing.T) {
	t.Parallel()
	place, s := s3server.MinIO.Place(t), newSite(t)
	process := s.start(archiving(place, "object: {max_idle: 100ms}, ", "type: file, path: /dev/null"))
	s.post(strings.Repeat("{}\n", 10_000))
	s.archived(10_000)

	replay, began := s.replayCommand("archive", "--to", "out", "--rate", "50"), time.Now()
	require.NoError(t, replay.Start())
	testkit.Eventually(t, "it is under way", func() bool { return s.out().TakenOver >= 20 })
	require.NoError(t, replay.Process.Signal(os.Interrupt))
	require.EqualError(t, replay.Wait(), "exit status 1")
	testkit.Eventually(t, "the node has stopped replaying", func() bool { return strings.Contains(process.Output(), "complete=false") })
	require.LessOrEqual(t, float64(s.out().TakenOver), 5+50*time.Since(began).Seconds())
}

func TestAReplayedArchiveGoesThroughTheDestinationsSteps(t *testing.T) {
	t.Parallel()
	place, s := s3server.MinIO.Place(t), newSite(t)
	process := s.start(archiving(place, "", ""))
	s.post(`{"n":"1","card":4111111111111111} {"n":"0"} {"n":"many","card":4111111111111111}`)
	require.NoError(t, process.Stop())

	s.start(archiving(place, "", `type: file, path: $DIR/out.ndjson,
  steps: [{convert: {n: int}, on_error: dead_letter}, {drop: true, if: 'n == 0'}, {mask: card}]`))
	said, err := s.replayArchive("--json")
	require.NoError(t, err, said)
	require.JSONEq(t, `{"events":1,"objects":1,"damaged_objects":0,"filtered":1,"dead_lettered":1}`, said)
	require.Equal(t, []string{`{"n":1,"card":"****************"}`}, s.fileLines(1))
	require.Contains(t, s.operate("dlq", "export", "out"), `{"n":"many","card":"****************"}`)
	out := s.out()
	require.Equal(t, []int64{2, 1, 1, 0}, []int64{out.TakenOver, out.DeadLettered, out.Filtered, out.Dropped})
}
