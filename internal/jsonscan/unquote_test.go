package jsonscan

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzUnquotingAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{``, `a\"\\\/\b\f\n\r\t`, `\u00e9\u00C9`, `\ud83d\ude00`, `\ud83d`, `\ud83d\u0041`, `\ude00\ud83d\ude00`, "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		quoted := []byte(`"` + content + `"`)
		var want string
		if json.Unmarshal(quoted, &want) == nil {
			got := AppendUnquoted(nil, quoted)
			require.LessOrEqual(t, len(got), len(content))
			require.Equal(t, want, string([]rune(string(got))))
		}
	})
}
