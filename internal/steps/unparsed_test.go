package steps

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/event"
	"spillway/internal/fields"
	"spillway/internal/frame"
)

func TestAFieldThatAFailedParseDidNotMakeIsHiddenInItsText(t *testing.T) {
	const (
		json    = `{parse: json, on_error: ignore}, `
		csv     = `{parse: {format: csv, columns: [at, pw]}, on_error: ignore}, `
		dissect = `{parse: {dissect: '%{level}|%{body}'}, on_error: ignore}, `
	)
	check(t, []example{
		{json + `{remove: pw}`, ` {"a":1,"pw":"o"ne"}`, ` {"a":1,"pw":*******`},
		{json + `{mask: {fields: u.pw, keep_last: 2}}`, ` {'u': {'pw' : 'one'`, ` {'u': {'pw' :******`},
		{json + `{remove: pw}`, ` {"p\u0077":1`, `*************`},
		{json + `{remove: pw}`, `login\npw=one`, `login\npw=***`},
		{json + `{remove: [pw, id]}`, `bad pw for pid=1`, `bad pw for pid=1`},
		{json + `{mask: card}, {remove: pw}`, `pw=one`, `pw=***`},
		{json + `{rename: {message: m, p: q}}, {rename: {q: pw}}, {remove: pw}`, `{"message":"p=one","raw_base64":"cD1vbmU="}`, `{"m":"p=***"}`},
		{json + `{parse: kv}, {remove: pw}`, `{"message":"pw=one a=1"}`, `{"message":"pw=*** a=1","a":"1"}`},
		{json + `{parse: kv}, {remove: pw}`, `{"message":"{\"q\":\"a=1 \",\"pw\":1"}`, `{"message":"{\"q\":\"a=1 \",\"pw\":*","{\"q\":\"a":"1"}`},
		{json + `{remove: pw}`, `{"message":{"a":1,"pw":2}}`, `{"a":1}`},
		{`{parse: {format: json, into: j}, on_error: ignore}, {remove: pw}`, `pw=one`, `pw=one`},
		{`{parse: json, if: 'n > 1', on_error: ignore}, {remove: pw}`, ` {"pw":1}`, ` {"pw":**`},
		{`{parse: kv, on_error: ignore}, {remove: pw}`, `{"message":"pw=a","message":"pw=b"}`, `{"message":"pw=*","message":"***"}`},
		{csv + `{remove: pw}`, `1,o,ne`, `******`},
		{csv + `{remove: pw, if: 'pw != nil'}, {remove: other}`, `1,o,ne`, `1,o,ne`},
		{csv + `{time: at, on_error: ignore}, {remove: at}`, `1,o,ne`, `1,o,ne`},
		{csv + `{mask: {pattern: card, fields: pw}}`, `1,2,` + card, `1,2,` + stars},
		{csv + `{parse: {dissect: 'x %{message}'}}, {remove: pw}`, `x other`, `other`},
		{`{parse: {dissect: '%{n:int} %{pw}'}, on_error: ignore}, {remove: pw}`, `{"message":"x one"}`, `{"message":"x ***","n":"x"}`},
		{dissect + `{parse: {format: kv, from: body}, on_error: ignore}, {remove: [body, pw]}`, `I a=1 pw=one`, `I a=1 pw=***`},
	})

	out, outcome := run(runnerOf(t, `[{parse: json, on_error: dead_letter}, {remove: pw}]`), eventOf(`<13>Jan  2 03:04:05 h app: {"pw":"one`))
	require.NotEmpty(t, outcome.Refusal.Reason)
	require.Equal(t, `<13>Jan  2 03:04:05 h app: {"pw":****`, string(out.Data))
}

func TestADestinationHidesWhatItsRouteFailedToParse(t *testing.T) {
	var ofRoute, ofDestination fields.Doc
	ofRoute.Reset(eventOf(` {"pw":1`))
	runnerOf(t, `[{parse: json}]`).Run(&ofRoute, &Outcome{}, &Stopwatch{})
	ofDestination.CopyFrom(&ofRoute)
	r := runnerOf(t, `[{remove: pw}]`)
	r.Run(&ofDestination, &Outcome{}, &Stopwatch{})
	require.Contains(t, string(ofDestination.Event().Data), `"message":" {\"pw\":*"`)

	ofDestination.Reset(eventOf(`pw=1`))
	r.Run(&ofDestination, &Outcome{}, &Stopwatch{})
	require.Equal(t, `pw=1`, string(ofDestination.Event().Data), "the next event starts afresh")
}

func TestBlotsReachCopiesOfTheTextAndOtherFieldsFromIt(t *testing.T) {
	check(t, []example{
		{`{set: {raw: "{{message}}"}}, {parse: json}, {remove: pw}`, `{"message":"{\"pw\":123}"}`, `{"raw":"{\"pw\":***}"}`},
		{`{parse: kv}, {mask: {fields: pw}}`, `{"message":"pw=one","event":{"original":"pw=one","n":1.0}}`, `{"message":"pw=***","event":{"original":"pw=***","n":1.0},"pw":"***"}`},
		{`{parse: {dissect: '%{l} %{rest}'}}, {parse: kv}, {remove: pw}`, `{"message":"I a pw=one"}`, `{"message":"I a pw=***","l":"I","rest":"a pw=***"}`},
		{`{parse: {regex: '(?<url>//(?<pw>\w+)@(?<h>\w+))'}}, {remove: pw}`, `{"message":"//one@db"}`, `{"message":"//***@db","url":"//***@db","h":"db"}`},
		{`{parse: {dissect: '%{l} %{rest}'}}, {parse: {format: kv, from: rest}}, {remove: rest}`, `{"message":"I a=1"}`, `{"message":"I ***","l":"I","a":"1"}`},
		{`{parse: {dissect: '%{+a} %{b} %{+a}'}}, {remove: a}`, `{"message":"1 2 3"}`, `{"message":"*****","b":"2"}`},
	})
	out, _ := run(runnerOf(t, `[{parse: kv}, {fingerprint: {of: pw, into: pw, key: k}}]`), eventOf(`{"message":"pw=one"}`))
	require.Regexp(t, `^{"message":"pw=\*\*\*","pw":"[0-9a-f]{32}"}$`, string(out.Data))
}

func TestTheSendersIndexedFieldGoesWithTheFieldOfItsName(t *testing.T) {
	e := eventOf(`{"team":"db"}`)
	e.Fields = frame.AppendMeta(nil, &event.Meta{Indexed: []byte(`{"pw":"one","pin":"12","k":"v"}`)})
	out, _ := run(runnerOf(t, `[{set: {meta.fields.team: "{{team}}"}}, {remove: [pw, team]}, {mask: {fields: pin}}]`), e)
	require.Equal(t, `{"pin":"**","k":"v","team":"db"}`, string(metaOf(out).Indexed))
}

// What is copied for an event is a measure of work that needs no clock.
func TestBlottingCopiesEachTextOnce(t *testing.T) {
	all, even := repeated("k%[1]d=1 j%[1]d=1 ", 20_000), repeated("k%d=1 ", 10_000)
	for steps, data := range map[string]string{
		`[{parse: {format: kv, from: a, into: o}}, {parse: {format: kv, from: b, into: o}}, {remove: o}]`: `{"a":"` + all + `","b":"` + even + `"}`,
		`[{parse: kv}, {remove: pw}]`: `{` + strings.Repeat(`"message":"pw=one",`, 2000) + `"a":1}`,
	} {
		var d fields.Doc
		d.Reset(eventOf(data))
		runnerOf(t, steps).Run(&d, &Outcome{}, &Stopwatch{})
		require.Less(t, d.Footprint(), 50*len(data), steps)
	}
}
