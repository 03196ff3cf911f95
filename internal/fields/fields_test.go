package fields

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/event"
)

func TestEveryTextOfMetaHasANameAndSoIsMasked(t *testing.T) {
	var m event.Meta
	named := map[*[]byte]bool{&m.Indexed: true, &m.IndexOf: true}
	for _, text := range metaTexts(&m) {
		named[text] = true
	}
	for field, value := range reflect.ValueOf(&m).Elem().Fields() {
		if text, ok := value.Addr().Interface().(*[]byte); ok {
			require.True(t, named[text], "add %s to metaNames and metaTexts", field.Name)
		}
	}
}

// FuzzFieldsAreThoseOfEncodingJSON reads, sets and removes a top-level field of any object.
func FuzzFieldsAreThoseOfEncodingJSON(f *testing.F) {
	f.Add([]byte(` { "a" : [1,{"}":"\\\""}] , "\u006b":"\ud83d\ude00 0123456789abcdef\\" ,"":null,"z":-1e3}`))
	f.Add([]byte(`{"k":{"k":true},"kk":1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		decode := func(object []byte) (members map[string]json.RawMessage) {
			_ = json.Unmarshal(object, &members)
			return members
		}
		want := decode(data)
		if want == nil || bytes.Contains(data, []byte("raw_base64")) {
			return
		}
		var d Doc
		path, e := MustPath("k"), &event.Event{Kind: event.Object, Data: data, Envelope: &event.Envelope{}}
		d.Reset(e)
		require.Equal(t, want["k"] != nil, d.Get(&path).Exists())
		require.NoError(t, d.Set(&path, Text([]byte("\"\n"))))
		want["k"] = []byte(`"\"\n"`)
		require.Equal(t, want, decode(d.Event().Data))

		d.Reset(e)
		d.Remove(&path)
		for key := range want {
			if relate([]byte(key), "k") == same || relate([]byte(key), "k") == below {
				delete(want, key)
			}
		}
		require.Equal(t, want, decode(d.Event().Data))
	})
}
