package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFaultsSuggestWhatWasMeant(t *testing.T) {
	for document, want := range map[string]string{
		oneShape + "mdoe: fast":                       "line 2: mdoe: unknown key; did you mean mode?",
		oneShape + "Listen: ':1'":                     "line 2: Listen: unknown key; did you mean listen?",
		oneShape + "tls: {serverName: a}":             "line 2: tls.serverName: unknown key; did you mean server_name?",
		oneShape + "mode: fats":                       "line 2: mode: must be one of: slow, fast; did you mean fast?",
		oneShape + "on: ture":                         "line 2: on: must be true or false; did you mean true?",
		oneShape + "rom: 5":                           "line 2: rom: unknown key; did you mean room?\nline 2: room: must be a size with a unit, such as 500MB, 1.5GB or 4MiB",
		oneShape + "room: 1MB\nrom: 2MB":              "line 3: rom: unknown key; did you mean room, which is also given?",
		oneShape + "client_ca: a":                     "line 2: client_ca: unknown key here; it belongs under tls, as in tls: {client_ca: ..}",
		oneShape + "tls.ca: a":                        "line 2: tls.ca: unknown key here; it belongs under tls, as in tls: {ca: ..}",
		oneShape + "tls: {wait: 1s}":                  "line 2: tls.wait: unknown key here; it belongs at the top level",
		"shpaes: {a: {type: polygon}}":                "line 1: shpaes: unknown key; did you mean shapes?",
		"shapes: {a: {tpye: polygon}}":                "line 1: shapes.a.tpye: unknown key; did you mean type?",
		"shapes:\n a:\n  type: poligon\n  sides: 200": "line 3: shapes.a.type: must be one of: polygon; did you mean polygon?\nline 4: shapes.a.sides: must be at most 9",
	} {
		_, err := load(document)
		require.EqualError(t, err, want, document)
	}
}

func TestAValueThatYAMLTakesForSomethingElseIsNotQuoted(t *testing.T) {
	for document, want := range map[string]string{
		"tls: {key:hunter2}":              "line 2: tls.key: a key needs a colon and a space",
		"tls: {key: *hunter2}":            "a value that starts with * needs quotes",
		"tls: {key=hunter2}":              "line 2: tls.key: a key needs a colon and a space",
		"tls: {password hunter2}":         "line 2: tls: a key needs a colon and a space",
		"tls: {server_name: a,hunter2}\n": "line 2: tls: has a word that is no key",
	} {
		_, err := load(oneShape + document)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestEachTLSFindsThemAtAnyDepth(t *testing.T) {
	type peer struct {
		TLS *TLS `yaml:"tls"`
	}
	var s struct {
		Own   peer          `yaml:",inline"`
		Named map[Name]peer `yaml:"named"`
		List  []peer        `yaml:"list"`
	}
	require.NoError(t, Load([]byte("tls: {server_name: a}\nnamed: {x: {tls: {server_name: b}}}\nlist: [{tls: null}, {tls: {server_name: c}}]"), &s))
	found := map[string]string{}
	for key, tls := range EachTLS(&s) {
		found[key] = tls.ServerName
	}
	require.Equal(t, map[string]string{"tls": "a", "named.x.tls": "b", "list[1].tls": "c"}, found)
}
