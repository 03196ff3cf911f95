package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"spillway/internal/doctor"
	"spillway/internal/probe"
	"spillway/internal/starter"
	"spillway/internal/testkit"
)

func TestValidateFindsFaultsInEveryPartAtOnce(t *testing.T) {
	path := newSite(t).write("bad.yaml", `datadir: data
sources:
  web: {type: htpp, max_depth: 0, token:hunter2}
  net: {type: syslog, protocol: upd, min_free_disk: 1GB}
routes:
  - {from: wbe, to: [splnuk], when: 'a == "hunter2" and'}
  - to: splunk
    steps:
      - {remvoe: a}
      - {mask: crad, on_error: dead-letter}
      - {convert: {a: flaot}, zone: UTC}
      - {parse: {format: json, if: a}}
destinations:
  splunk:
    type: splunk_hec
    tokne: hunter2
    url: https://hunter2@example.com
    queue: {compression: zsdt, workers: 2}
`)
	require.Equal(t, "spillway: "+path+` has 20 faults:
line 1: datadir: unknown key; did you mean data_dir?
line 3: sources.web.type: must be one of: `+strings.Join(slices.Sorted(maps.Keys(sourceTypes)), ", ")+`; did you mean http?
line 3: sources.web.max_depth: must be at least 1
line 3: sources.web.tokens: a key needs a colon and a space before its value
line 4: sources.net.protocol: must be one of: both, tcp, udp; did you mean udp?
line 4: sources.net.min_free_disk: unknown key here; it belongs at the top level
line 6: routes[0].when: not a valid expression at character 18: unexpected token EOF
line 6: routes[0].from[0]: is no source; there is net, web; did you mean web?
line 6: routes[0].to[0]: is no destination; there is splunk; did you mean splunk?
line 9: routes[1].steps[0].remvoe: unknown key; did you mean remove?
line 10: routes[1].steps[1].on_error: must be one of: tag, dead_letter, ignore; did you mean dead_letter?
line 10: routes[1].steps[1].mask.pattern: must be card, email or ipv4; regex takes one of your own; did you mean card?
line 11: routes[1].steps[2].convert.a: must be one of: int, float, string, bool; did you mean float?
line 11: routes[1].steps[2].zone: unknown key here; it belongs under time, as in time: {zone: ..}
line 12: routes[1].steps[3].parse.if: unknown key here; it belongs directly under routes[1].steps[3]
line 14: destinations.splunk.endpoints: is required
line 16: destinations.splunk.tokne: unknown key; did you mean token?
line 17: destinations.splunk.url: unknown key here; it belongs under endpoints, as in endpoints: [{url: ..}]
line 18: destinations.splunk.queue.compression: must be s2, zstd or none; did you mean zstd?
line 18: destinations.splunk.queue.workers: unknown key here; it belongs directly under destinations.splunk
`, failure(t, "validate", "-c", path))
}

func TestEveryStarterIsValidWithAndWithoutItsOptions(t *testing.T) {
	s, certificate, check := newSite(t), testkit.NewCertificate(t), schemaCheck(t)
	files := strings.NewReplacer("cert.pem", certificate.CertFile, "ca.pem", certificate.CertFile, "key.pem", certificate.KeyFile)
	sources, destinations := slices.Sorted(maps.Keys(sourceTypes)), slices.Sorted(maps.Keys(destinationTypes))
	choices := [][2][]string{{sources, destinations}}
	for i := range max(len(sources), len(destinations)) {
		choices = append(choices, [2][]string{{sources[i%len(sources)]}, {destinations[i%len(destinations)]}})
	}
	for _, choice := range choices {
		plain, err := starter.Config(choice[0], choice[1])
		require.NoError(t, err)
		full := regexp.MustCompile(`(?m)^( *)#(\w)`).ReplaceAll(plain, []byte("$1$2"))
		require.NotEqual(t, plain, full)
		for _, document := range [][]byte{plain, full} {
			for _, name := range starter.Variables(document) {
				t.Setenv(name, "hunter2")
			}
			_, err := loadConfig(s.write("starter.yaml", files.Replace(string(document))))
			assert.NoError(t, err, choice)
			assert.NoError(t, check(string(document)), choice)
		}
	}
}

func TestInitOverwritesOnlyIfToldAndWritesNoSecret(t *testing.T) {
	t.Setenv("SPLUNK_TOKEN", "hunter2")
	path := filepath.Join(t.TempDir(), "spillway.yaml")
	content := func() string {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(content)
	}
	require.Contains(t, run(t, binary, "init", "-s", "syslog,otlp", "-d", "splunk_hec", "-o", path), "set SPLUNK_TOKEN in the environment")
	require.Contains(t, run(t, binary, "validate", "-c", path), "is valid")
	first := content()
	require.NotContains(t, first, "hunter2")

	require.Contains(t, failure(t, "init", "-o", path), "--force")
	require.Equal(t, first, content())
	run(t, binary, "init", "-o", path, "--force")
	require.Equal(t, run(t, binary, "init", "-o", "-"), content())
}

func TestEveryDestinationHasAProbe(t *testing.T) {
	for name, destination := range destinationTypes {
		assert.Implements(t, (*probe.Prober)(nil), destination, name)
	}
}

// consult returns doctor's results by key, and its exit code.
func consult(t *testing.T, path string) (results map[string][]probe.Result, code int) {
	cmd := exec.CommandContext(t.Context(), binary, "doctor", "--json", "--timeout", testkit.Patience.String(), "-c", path)
	printed, _ := cmd.Output()
	var report doctor.Report
	require.NoError(t, json.Unmarshal(printed, &report), "%s", printed)
	results = map[string][]probe.Result{}
	for _, f := range report.Findings {
		results[f.Key] = append(results[f.Key], f.Result)
	}
	return results, cmd.ProcessState.ExitCode()
}

func TestDoctorBeforeAndBesideANode(t *testing.T) {
	s := newSite(t)
	config := usualAdmin + "sources:\n  web:\n    type: http\n    listen: $HTTP\n    " + testkit.NewCertificate(t).ServerYAML()
	results, code := consult(t, s.configure(config+toSink))
	require.Equal(t, 1, code)
	require.Equal(t, []probe.Result{probe.Failed}, results["destinations.out"])
	require.Equal(t, []probe.Result{probe.Passed}, results["sources.web"])
	require.Equal(t, []probe.Result{probe.Passed, probe.Passed}, results["sources.web.tls"])
	require.NoDirExists(t, filepath.Join(s.dir, "data"))

	s.start(config + toFile)
	results, code = consult(t, s.configure(config+toFile))
	require.Zero(t, code, results)
	require.Equal(t, []probe.Result{probe.Unchecked}, results["sources.web"])

	results, code = consult(t, s.configure("nonsense: 1\n"+config))
	require.Equal(t, 1, code)
	require.Equal(t, map[string][]probe.Result{"config": {probe.Failed, probe.Failed, probe.Unchecked}}, results)
}

func TestBashCompletes(t *testing.T) {
	s, bash := newSite(t), testkit.Program(t, "bash")
	s.write("mine.yaml", "")
	for line, want := range map[string]string{
		"spillway doc": "doctor", "spillway queue pa": "pause", "spillway doctor --ti": "--timeout", "spillway init --source fl": "fluent_forward", "spillway run -c mi": "mine.yaml",
	} {
		// It runs the command that bash has registered, as bash does at a tab.
		script := fmt.Sprintf(`eval "$(%s completion -c bash)"; spec=$(complete -p spillway); spec=${spec#*-C }; COMP_LINE=$1 COMP_POINT=${#1} eval "$spec"`, binary)
		cmd := exec.Command(bash, "-c", script, "bash", line)
		cmd.Dir = s.dir
		offered, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", offered)
		require.Equal(t, want+"\n", string(offered))
	}
}
