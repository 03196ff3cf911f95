package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/steps"
	"spillway/internal/testkit"
)

func manual(t *testing.T) (text string) {
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "../../README.md") {
		content, err := os.ReadFile(page)
		require.NoError(t, err)
		text += string(content)
	}
	return text
}

func TestTheExampleConfigsRun(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual(t), -1)
	require.GreaterOrEqual(t, len(examples), 3)
	certificate := testkit.NewCertificate(t)
	t.Setenv("APP_TOKEN", "token")
	t.Setenv("SPLUNK_TOKEN", "token")
	for _, example := range examples {
		s := newSite(t)
		for name, target := range map[string]string{"cert.pem": certificate.CertFile, "ca.pem": certificate.CertFile, "key.pem": certificate.KeyFile} {
			require.NoError(t, os.Symlink(target, filepath.Join(s.dir, name)))
		}
		s.write("token.txt", "token\n")
		validate := exec.Command(binary, "validate", "-c", s.write("example.yaml", example[1]))
		validate.Dir = s.dir
		said, err := validate.CombinedOutput()
		require.NoError(t, err, "%s", said)

		// It runs on free ports of loopback. No event is sent, so no destination is contacted.
		local := strings.NewReplacer("0.0.0.0:10080", "$HTTP", "0.0.0.0:5514", "$SYSLOG", "0.0.0.0:6514", "$SINK", `admin: {listen: "127.0.0.1:9600"}`, "")
		config := local.Replace(example[1]) + usualAdmin
		require.NotContains(t, config, "0.0.0.0")
		cmd := exec.Command(binary, "run", "-c", s.write("local.yaml", config))
		cmd.Dir = s.dir
		s.launch(cmd).Kill()
	}
}

func TestEverySettingIsInTheDocsWithItsDefault(t *testing.T) {
	text := manual(t)
	hasKeys := func(of reflect.Type) bool { return of.Kind() == reflect.Struct && of.Field(0).Tag != "" }
	var check func(of reflect.Type, prefix string)
	check = func(of reflect.Type, prefix string) {
		for field := range of.Fields() {
			switch key := field.Tag.Get("yaml"); {
			case key == "":
			case field.Type == reflect.TypeFor[steps.List]():
				require.True(t, strings.Contains(text, "| `"+prefix+key+"` |"), "the docs lack %s", prefix+key)
			case key == ",inline":
				check(field.Type, prefix)
			case hasKeys(field.Type):
				check(field.Type, prefix+key+".")
			case field.Type.Kind() == reflect.Pointer && key != "tls" && hasKeys(field.Type.Elem()):
				check(field.Type.Elem(), prefix+key+".")
			case field.Type.Kind() == reflect.Slice && hasKeys(field.Type.Elem()):
				check(field.Type.Elem(), prefix+key+"[].")
			default:
				row := "| `" + prefix + key + "` |"
				if value := field.Tag.Get("default"); value != "" {
					row += " `" + value + "` |"
				}
				if !strings.Contains(text, row) {
					t.Errorf("the docs lack the row %s", row)
				}
			}
		}
	}
	check(reflect.TypeFor[settings](), "")
	check(reflect.TypeFor[steps.Step](), "")
	for _, source := range sourceTypes {
		check(reflect.TypeOf(source).Elem(), "")
	}
	for _, destination := range destinationTypes {
		check(reflect.TypeOf(destination).Elem(), "")
	}
}
