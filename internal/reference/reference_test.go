package reference

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"spillway/internal/config"
)

type sample struct {
	Room  config.Size `yaml:"room" default:"1MB" min:"1KB"`
	Peers []struct {
		Weight int `yaml:"weight" required:"true"`
	} `yaml:"peers"`
}

const page = "# Title\n\n## The `room`\n\n```sh\n# no heading\n```\n\n| Key | Default | Meaning |\n| --- | --- | --- |\n"

func newSample(pages map[string]string) (*Reference, error) {
	docs := fstest.MapFS{}
	for name, rows := range pages {
		docs[name] = &fstest.MapFile{Data: []byte(page + rows)}
	}
	return New(config.Describe[sample](), docs, func(string, *config.Setting) []string { return []string{Page, "a.md"} })
}

func TestMeaningsComeFromTheManual(t *testing.T) {
	r, err := newSample(map[string]string{"a.md": "| `room` | `1MB` | For [events](b.md) |\n| `peers[].weight` | | Likewise |\n"})
	require.NoError(t, err)
	require.Contains(t, string(r.Schema()), `"For events\n\ndocs/a.md#the-room"`)
	require.Contains(t, string(r.Schema()), "Likewise (after `room`: For events)")
	require.Contains(t, string(r.Markdown()), "| [`room`](a.md#the-room) | size, at least `1KB` | `1MB` |\n"+
		"| `peers` | list: keys | |\n| [`peers[].weight`](a.md#the-room) | whole number | required |\n")
}

func TestASettingNeedsAHandWrittenRowWithItsDefault(t *testing.T) {
	right := "| `room` | `1MB` | |\n| `peers[].weight` | | |\n"
	_, err := newSample(map[string]string{"a.md": "| `room` | `2MB` | |\n", "elsewhere.md": right, Page: right})
	require.ErrorContains(t, err, "no row for `room` with the default \"1MB\"")
	require.ErrorContains(t, err, "no row for `peers[].weight`")
}
