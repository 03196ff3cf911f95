package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/admin"
)

const routedConfig = usualAdmin + usualSources + `
routes:
  - {name: debug, from: [web], when: 'level == "debug"', to: [archive], final: true}
  - {name: health, when: 'status < 200', to: []}
  - {name: rest, to: [out, archive], steps: [{remove: [password]}, {set: {env: prod}}]}
destinations:
  archive: {type: file, path: $DIR/archive.ndjson}
  out: {type: file, path: $DIR/out.ndjson, steps: [{convert: {n: int}, on_error: dead_letter}, {drop: true, if: 'n == 0'}, {mask: {pattern: card}}]}
`

func (s *site) offline(input string, args ...string) (string, error) {
	cmd := exec.Command(binary, args...)
	cmd.Stdin = strings.NewReader(input)
	said, err := cmd.CombinedOutput()
	return string(said), err
}

func TestValidateHoldsRoutesToTheSourcesAndDestinations(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	said, err := s.offline("", "validate", "-c", s.write("bad.yaml", usualSources+toFile+`routes:
  - {from: [web], to: [out]}
  - {when: 'a == 1', to: [nowhere]}
`))
	require.Error(t, err)
	require.Contains(t, said, "line 3: routes: events from net could match no route")
	require.Contains(t, said, "line 5: routes[1].to[0]: is no destination; there is out")
}

func TestTestShowsAndChecksWhatSamplesBecome(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	test := []string{"test", "-c", s.configure(routedConfig), "--from", "web"}
	const samples = "\ufeff{\"level\":\"debug\"}\r\n\r\n[{\"status\":100},\n {\"status\":200,\n\"n\":\"0\"}]\n[x] 4111111111111111\r\n"
	said, err := s.offline(samples, test...)
	require.NoError(t, err, said)
	require.Equal(t, `line 1: route debug
  archive  {"level":"debug"}
line 3: route health
  discarded
line 4: route rest
  archive  {"status":200,"n":"0","env":"prod"}
  out      filtered
line 6: route rest
  archive  {"time":"2026-01-01T00:00:00Z","host":"127.0.0.1","message":"[x] 4111111111111111","env":"prod"}
  out      {"time":"2026-01-01T00:00:00Z","host":"127.0.0.1","message":"[x] ****************","env":"prod"}
  ! route health, when: the expression failed: a field is absent or of another type
`, said)

	said, err = s.offline("[\n{},\n]", test...)
	require.Error(t, err)
	require.Contains(t, said, "line 1: not valid JSON")

	results, err := s.offline(samples, append(test, "--json")...)
	require.NoError(t, err)
	said, err = s.offline(samples, append(test, "--expect", s.write("same.json", results))...)
	require.NoError(t, err, said)
	for expected, difference := range map[string]string{
		strings.Replace(results, "prod", "dev", 1): `line 4: archive: expected {"status":200,"n":"0","env":"dev"}, got`,
		`{"routes":["rest"]} {} {} {}`:             `line 1: routes: expected ["rest"], got ["debug"]`,
		`{} {} {"destinations":{"out":{}}} {}`:     `line 4: destinations: expected ["out"], got ["archive"]`,
		`{"route":["debug"]} {} {} {}`:             `unknown field "route"`,
		`{}`:                                       "1 result for 4 samples",
	} {
		said, err = s.offline(samples, append(test, "--expect", s.write("other.json", expected))...)
		require.Error(t, err)
		require.Contains(t, said, difference)
	}
}

func TestRoutesAreCountedAndDeadLettersMended(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start(routedConfig)
	s.post(`{"level":"debug"} {"status":100} {"n":"0"} {"n":"7","password":"x"} {"n":"8 items","card":4111111111111111}`)
	require.Equal(t, []string{`{"n":7,"env":"prod"}`}, s.fileLines(1))
	out := s.out()
	require.Equal(t, []int64{2, 1, 1, 0}, []int64{out.Accepted, out.DeadLettered, out.Filtered, out.Dropped})
	_, metrics := s.get(s.admin, "/metrics")
	for _, line := range []string{
		`spillway_route_events_in_total{route="health"} 4`, `spillway_route_errors_total{route="health"} 3`, `spillway_route_filtered_events_total{route="health"} 1`,
		`spillway_step_errors_total{destination="out",kind="convert",route="",step="1"} 1`, `spillway_filtered_events_total{destination="out"} 1`,
		`spillway_step_events_out_total{destination="",kind="set",route="rest",step="2"} 3`,
	} {
		require.Contains(t, metrics, line+"\n")
	}
	require.Positive(t, s.status().Routes[0].Seconds)

	fix := s.write("fix.yaml", "- parse: {from: n, dissect: '%{n:int} items'}\n- set: {note: '$${x}', zip: '007', k: 1}\n")
	const mended = `{"n":8,"card":"****************","env":"prod","note":"${x}","zip":"007","k":1}`
	require.Equal(t, "- {\"n\":\"8 items\",\"card\":\"****************\",\"env\":\"prod\"}\n+ "+mended+"\nwould replay 1 dead letter of out to out\n",
		s.operate("dlq", "replay", "out", "--steps", fix, "--dry-run"))
	require.Contains(t, s.fails("dlq", "replay", "out", "--steps", s.write("bad.yaml", "\n- nope: 1")), "line 2")
	s.operate("dlq", "replay", "out", "--steps", fix)
	require.Equal(t, mended, s.fileLines(2)[1])
	s.untilLedger("out", "no dead letter is left", func(d admin.Destination) bool { return d.DeadLetters.Events == 0 })
}
