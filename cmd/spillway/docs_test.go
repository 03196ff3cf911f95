package main

import (
	"bytes"
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"spillway/internal/config"
	"spillway/internal/reference"
	"spillway/internal/testkit"
)

var update = flag.Bool("update", false, "write the schema and docs/reference.md anew")

const docsDir = "../../docs/"

// exampleConfigs returns the yaml blocks of the hand-written pages.
func exampleConfigs(t *testing.T) (examples []string) {
	pages, err := reference.Pages(os.DirFS(docsDir))
	require.NoError(t, err)
	require.Contains(t, pages, "sources/splunk_hec.md")
	for _, page := range append(pages, "../README.md") {
		content, err := os.ReadFile(docsDir + page)
		require.NoError(t, err)
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(content, -1) {
			examples = append(examples, string(block[1]))
		}
	}
	require.GreaterOrEqual(t, len(examples), 3)
	return examples
}

// onFreePorts keeps the sources that name no address off their well-known ports.
func onFreePorts(t *testing.T, document string) string {
	var file struct {
		Sources map[string]map[string]yaml.Node `yaml:"sources"`
		Rest    map[string]yaml.Node            `yaml:",inline"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(document), &file))
	for _, source := range file.Sources {
		if _, given := source["listen"]; !given {
			source["listen"] = yaml.Node{Kind: yaml.ScalarNode, Value: newSite(t).http}
		}
	}
	moved, err := yaml.Marshal(file)
	require.NoError(t, err)
	return string(moved)
}

func TestTheExampleConfigsRun(t *testing.T) {
	certificate := testkit.NewCertificate(t)
	t.Setenv("APP_TOKEN", "token")
	t.Setenv("SPLUNK_TOKEN", "token")
	for _, example := range exampleConfigs(t) {
		s := newSite(t)
		for name, target := range map[string]string{"cert.pem": certificate.CertFile, "ca.pem": certificate.CertFile, "key.pem": certificate.KeyFile} {
			require.NoError(t, os.Symlink(target, filepath.Join(s.dir, name)))
		}
		s.write("token.txt", "token\n")
		validate := exec.Command(binary, "validate", "-c", s.write("example.yaml", example))
		validate.Dir = s.dir
		said, err := validate.CombinedOutput()
		require.NoError(t, err, "%s", said)

		// It runs on free ports of loopback. No event is sent, so no destination is contacted.
		local := strings.NewReplacer("0.0.0.0:10080", "$HTTP", "0.0.0.0:5514", "$SYSLOG", "0.0.0.0:6514", "$SINK", `admin: {listen: "127.0.0.1:9600"}`, "")
		document := onFreePorts(t, local.Replace(example)) + usualAdmin
		require.NotContains(t, document, "0.0.0.0")
		cmd := exec.Command(binary, "run", "-c", s.write("local.yaml", document))
		cmd.Dir = s.dir
		s.launch(cmd).Kill()
	}
}

// placesInManual implements reference.Places.
func placesInManual(under string, of *config.Setting) []string {
	has := func(key string) bool {
		return slices.ContainsFunc(of.Fields, func(f *config.Setting) bool { return f.Key == key })
	}
	switch under {
	case "sources":
		places := []string{"sources/" + of.Key + ".md", "sources.md#" + of.Key}
		if has("max_body_size") {
			places = append(places, "sources.md#http")
		}
		return append(places, "sources/listeners.md")
	case "destinations":
		page := cmp.Or(map[string]string{"splunk_hec": "splunk", "s3": "archive"}[of.Key], of.Key) + ".md"
		return []string{page, "destinations.md#" + of.Key, "balancing.md", "destinations.md", "queues.md", "steps.md"}
	}
	return []string{"monitoring.md", "configuration.md", "bucket.md", "cluster.md", "aws.md", "routes.md"}
}

func newReference(t *testing.T) *reference.Reference {
	r, err := reference.New(config.Describe[settings](config.TypesOf(sourceTypes), config.TypesOf(destinationTypes)), os.DirFS(docsDir), placesInManual)
	require.NoError(t, err)
	return r
}

func TestEverySettingIsInTheDocsWithItsDefault(t *testing.T) { newReference(t) }

func TestTheSchemaAndTheReferenceAreCurrent(t *testing.T) {
	r := newReference(t)
	for path, want := range map[string][]byte{"spillway.schema.json": r.Schema(), docsDir + reference.Page: r.Markdown()} {
		if *update {
			require.NoError(t, os.WriteFile(path, want, 0o644))
		}
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(want, got), "%s is stale; run: go test ./cmd/spillway -run TestTheSchemaAndTheReferenceAreCurrent -update", path)
	}
}

// schemaCheck returns a validator of documents, for what `spillway schema` prints.
func schemaCheck(t *testing.T) func(document string) error {
	printed, err := jsonschema.UnmarshalJSON(strings.NewReader(run(t, binary, "schema")))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("spillway.json", printed))
	schema, err := compiler.Compile("spillway.json")
	require.NoError(t, err)
	return func(document string) error {
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(document), &value), document)
		return schema.Validate(value)
	}
}

func TestTheSchemaTakesTheExampleConfigs(t *testing.T) {
	check := schemaCheck(t)
	for _, example := range exampleConfigs(t) {
		assert.NoError(t, check(example), example)
	}
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	check := schemaCheck(t)
	for name, value := range map[string]string{"N": "3", "SIZE": "1GB", "TYPE": "stdout", "MODE": "block", "YES": "true", "URL": "http://127.0.0.1:1", "TO": "out"} {
		t.Setenv(name, value)
	}
	const source, out = "sources: {in: {type: http}}\n", "destinations: {out: {type: stdout}}\n"
	destination := func(keys string) string { return source + "destinations: {out: {" + keys + "}}" }
	step := func(step string) string { return destination("type: stdout, steps: [" + step + "]") }
	hec := func(keys string) string {
		return destination("type: splunk_hec, endpoints: [{url: '${URL}'}], " + keys)
	}
	for valid, documents := range map[bool][]string{
		true: {
			source + out + "min_free_disk: 0\nadmin:\nbucket:\nshutdown: {delay: 0, timeout: 1m30s}\nmax_in_flight: 1.5 gb",
			source + out + "routes: [{from: in, when: 'a == 1', to: '${TO}', final: '${YES}'}, {to: []}]",
			source + "destinations: {a: &a {type: stdout, rate_limit: 5}, b: {<<: *a, rate_limit: '6'}}",
			destination("type: '${TYPE}'"),
			destination("type: STDOUT, rate_limit: '${N}', queue: {max_size: '${SIZE}', when_full: '${MODE}', order: FIFO}, dead_letters: {max_age: 7d}"),
			hec("token: 12345, acks: true, use_event_index: 'false', headers: {X-Id: 7}"),
			step("{drop: }, {drop: {}}, {drop: true}, {drop: '${YES}'}"),
			step("{set: {a: 1, b: 1.5, c: null, d: '', e: true, f: '${N}'}}, {rename: {a: b}}, {convert: {a: integer}}"),
			step("{parse: json}, {sample: 10}, {sample: '${N}'}, {mask: card}, {mask: {pattern: [card, email]}}, {time: ts}, {remove: a}, {keep: [a, b]}"),
		},
		false: {
			source, out, "sources: {}\n" + out, source + out + "nonsense: 1", source + out + "min_free_disk: 500", source + out + "min_free_disk: 5 lots",
			source + out + "shutdown: {timeout: soon}", source + out + "admin: {listen: 9600}", source + out + "routes: {to: out}",
			source + out + "routes: [{to: out, final: perhaps}]", source + "destinations: {../out: {type: stdout}}",
			"sources: {in: {type: http, tokens: abc}}\n" + out, "sources: {in: {type: http, protocol: udp}}\n" + out,
			destination("path: a"), destination("type: kafka"), destination("type: file"), destination("type: file, path: ''"), destination("type: stdout, path: a"),
			destination("type: stdout, queue: {when_full: drop}"), destination("type: http, endpoints: [{url: example.com}]"),
			hec("token: "), hec("token: a, workers: 65"), hec("token: a, workers: many"), hec("token: [a]"),
			step("{parse: xml}"), step("{sample: 0}"), step("{drop: {a: b}}"), step("{set: {a: [1]}}"), step("{explode: a}"), step("{time: {zone: UTC}}"),
		},
	} {
		for _, document := range documents {
			loadErr := config.Load([]byte(document), new(settings), config.TypesOf(sourceTypes), config.TypesOf(destinationTypes))
			assert.Equal(t, valid, loadErr == nil, "the loader on %s: %v", document, loadErr)
			schemaErr := check(document)
			assert.Equal(t, valid, schemaErr == nil, "the schema on %s: %v", document, schemaErr)
		}
	}
}
