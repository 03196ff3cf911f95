package steps

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/frame"
)

func TestEditsLeaveTheRestAsItWas(t *testing.T) {
	check(t, []example{
		{`{set: {env: prod, n: 5, s: "5", zip: 007, t: True, z: null, e: ""}}`, `{"b":1.10,"a":{ "x":"\u00e9" }}`, `{"b":1.10,"a":{ "x":"\u00e9" },"env":"prod","n":5,"s":"5","zip":"007","t":true,"z":null,"e":""}`},
		{`{set: {a: 2}}`, `{"a":1,"b":0,"\u0061":3}`, `{"a":2,"b":0}`},
		{`{set: {a.b.c: 1, d.e: 2, f.g: 3, 'q"': 4}}`, `{"a":{"x":0},"d":"text","f.g":0}`, `{"a":{"x":0,"b":{"c":1}},"d":"text","f.g":3,"d.e":2,"q\"":4}`},
		{`{set: {c: "{{a}}", d: "{{ b }}-{{ a.x }}-{{ no | none }}-{{meta.source}}"}}`, `{"a":{"x":1e3},"b":"q\"\n"}`, `{"a":{"x":1e3},"b":"q\"\n","c":{"x":1e3},"d":"q\"\n-1e3-none-in"}`},
		{`{set: {a: "{{no}}", b: 1}}`, `{}`, `{"b":1,"step_errors":["here, step 1 (set): no is absent"]}`},
		{`{rename: {a: z, b: c.d, no: x, e.f: g}}`, `{"a":1,"b":[2],"z":0,"e":{"f":3}}`, `{"z":1,"e":{},"c":{"d":[2]},"g":3}`},
		{`{rename: {host: host.name, x.y: x}}`, `{"host":"h","x":{"y":1}}`, `{"host":{"name":"h"},"x":1}`},
		{`{remove: [password, u.pw]}`, `{"password":1,"k":2,"pass\u0077ord":3,"password.old":4,"u":[{"pw":1,"n":2},7],"u.pw":5}`, `{"k":2,"u":[{"n":2},7]}`},
		{`{remove: password}`, `{ "k" : 2 }`, `{ "k" : 2 }`},
		{`{remove: password}`, `{"password":"\ufffd","raw_base64":"c2VjcmV0"}`, `{}`},
		{`{keep: [a.b, c, l.n]}`, `{"x":1,"a":{"b":{"k":1},"y":2},"a.b":3,"c.d":4,"l":[{"n":1,"m":2},{"m":3}],"a.z":5}`, `{"a":{"b":{"k":1}},"a.b":3,"c.d":4,"l":[{"n":1}]}`},
		{`{convert: {a: int, b: int, c: int, d: int, e: int, f: float, g: float, h: string, i: bool, no: int}}`,
			`{"a":" 007","b":"-12345678901234567890123","c":2.0,"d":"-","e":"1e3","f":"1.10","g":"+.5","h":1.50,"i":"Yes"}`,
			`{"a":7,"b":-12345678901234567890123,"c":2,"d":null,"e":1000,"f":1.10,"g":0.5,"h":"1.50","i":true}`},
		{`{convert: {a: int, b: float, c: float}, on_error: ignore}`, `{"a":"1.5","b":"1,5","c":"NaN"}`, `{"a":"1.5","b":"1,5","c":"NaN"}`},
		{`{convert: {a: float, b: float, c: float, d: float, e: int}, on_error: ignore}`, `{"a":"012345678901234567890.5","b":"+1.e300","c":"-00","d":"5.","e":"9007199254740992.5"}`,
			`{"a":12345678901234567890.5,"b":1e300,"c":-0,"d":5,"e":"9007199254740992.5"}`},
		{`{set: {a: 1}, if: 'n > 1'}, {set: {b: 1}, if: 'n > 2'}`, `{"n":2}`, `{"n":2,"a":1}`},
	})
}

const structured = `<165>1 2026-05-05T09:08:09.020+02:00 pump2 flowd 61 FLOW [auth@1 user="a\]" pw="hunter2" pw="x"] open`

func TestALineStaysOneWhileItCan(t *testing.T) {
	check(t, []example{
		{`{set: {meta.index: web}}, {remove: [no]}, {keep: [time, host, message]}`, "a line", "a line"},
		{`{set: {message: "new {{message}}"}}`, "a \xff line", "new a \xff line"},
		{`{set: {env: prod}}`, "a \xff \"line\"", arrival + "\"message\":\"a \xff \\\"line\\\"\",\"env\":\"prod\"}"},
		{`{set: {env: prod}}`, `[1, 2]`, arrival + `"message":[1, 2],"env":"prod"}`},
		{`{keep: message}`, "a line", `{"message":"a line"}`},
		{`{set: {message: gone}}`, "<13>Jan  2 03:04:05 h app[1]: text\n", "<13>Jan  2 03:04:05 h app[1]: gone"},
		{`{remove: ["structured_data.auth@1.pw", procid]}`, structured, `<165>1 2026-05-05T07:08:09.020Z pump2 flowd - FLOW [auth@1 user="a\]"] open`},
		{`{keep: [time, host, message]}`, structured, `{"time":"2026-05-05T07:08:09.020Z","host":"pump2","message":"open"}`},
		{`{keep: [host, message]}`, structured, `{"host":"pump2","message":"open"}`},
	})
	out, _ := run(runnerOf(t, `[{set: {env: prod}}]`), eventOf(structured))
	require.Equal(t, "pump2 2026-05-05T07:08:09.02Z", fmt.Sprintf("%s %s", metaOf(out).Host, metaOf(out).Time.UTC().Format(time.RFC3339Nano)))
	out, _ = run(runnerOf(t, `[{remove: [host]}]`), eventOf(structured))
	require.NotContains(t, string(out.Data)+string(out.Fields), "pump2")
	out, _ = run(runnerOf(t, `[{remove: [host]}]`), eventOf("text"))
	require.False(t, out.Peer.IsValid())
	for _, steps := range []string{`[{set: {a: 1}}, {remove: meta.peer}]`, `[{set: {a: 1}}, {mask: {fields: meta.peer}}]`, `[{parse: kv, on_error: ignore}, {remove: meta.peer}]`} {
		out, _ = run(runnerOf(t, steps), eventOf("text"))
		require.NotContains(t, jsonOf(out)+string(out.Fields), envelope.Peer.String(), steps)
	}
	out, _ = run(runnerOf(t, `[{set: {env: prod}}]`), eventOf("\xff"))
	require.Contains(t, jsonOf(out), "\"message\":\"\ufffd\",\"env\":\"prod\",\"raw_base64\"")
}

func TestMetadataIsSet(t *testing.T) {
	steps := `[{set: {meta.index: "app-{{team}}", meta.id: "{{n}}", meta.fields.a.b: 1, meta.splunk_source: s}}, {rename: {kind: meta.sourcetype}}]`
	out, _ := run(runnerOf(t, steps), eventOf(`{"team":"db","n":12,"kind":"k"}`))
	require.Equal(t, event.Meta{Index: []byte("app-db"), DocumentID: []byte("12"), Indexed: []byte(`{"a.b":1}`), Source: []byte("s"), Sourcetype: []byte("k")}, metaOf(out))
	require.Equal(t, `{"team":"db","n":12}`, string(out.Data))
}

const accessLine = `203.0.113.9 - ann [05/May/2026:07:08:09 +0200] "GET /a?b=1 HTTP/1.1" 200 512 "-" "curl/8"`

func TestParsing(t *testing.T) {
	const only = `, {remove: [time, host, message]}`
	check(t, []example{
		{`{parse: json}`, `{"a":0,"message":" {\"a\":1.0,\"b\":{\"c\":\"\\n\"}}\r\n","z":1}`, `{"a":1.0,"z":1,"b":{"c":"\n"}}`},
		{`{parse: {format: json, from: m, into: m}}`, `{"m":"12"}`, `{"m":12}`},
		{`{parse: json}`, `{"message":"{\"a\":1} x"}`, `{"message":"{\"a\":1} x","step_errors":["here, step 1 (parse): the text is not JSON, or nests too deep"]}`},
		{`{parse: kv}` + only, `login a=1 b="x \"y\"" c= a=2 a=3 d='p q' e="open`, `{"a":["1","2","3"],"b":"x \"y\"","c":"","d":"p q","e":"\"open"}`},
		{`{parse: {format: kv, delimiter: ";", separator: ":", into: k}}` + only, `first name: Ann B ; n:2`, `{"k":{"first name":"Ann B","n":"2"}}`},
		{`{parse: {format: csv, columns: [a, "-", "n:int", q, e]}}` + only, "x y,skip,7, \"a,\"\"b\"\"\",\r", `{"a":"x y","n":7,"q":"a,\"b\"","e":""}`},
		{`{parse: {format: csv, columns: [a, b]}, on_error: ignore}`, "1,2,3", "1,2,3"},
		{`{parse: {dissect: '%{+t/2} %{+t/1} %{l->} [%{?x}] %{[a][b]}'}}` + only, `09 07 INFO   [main] the rest`, `{"t":"07 09","l":"INFO","a":{"b":"the rest"}}`},
		{`{parse: {dissect: '%{level}: %{message}'}}, {remove: level}`, `warn: low`, `low`},
		{`{parse: {regex: ['^x(?P<no>.)', '(?<a.b>\d+)(-)?(?P<c>[a-z]+)?']}}` + only, `id 42`, `{"a":{"b":"42"}}`},
		{`{parse: {grok: '%{COMBINEDAPACHELOG}'}}` + only, accessLine,
			`{"clientip":"203.0.113.9","ident":"-","auth":"ann","timestamp":"05/May/2026:07:08:09 +0200","verb":"GET","request":"/a?b=1","httpversion":"1.1","response":"200","bytes":"512","referrer":"\"-\"","agent":"\"curl/8\""}`},
		{`{parse: {grok: '%{TICKET:t} %{NUMBER:n:float}', definitions: {TICKET: '[A-Z]+-%{INT}'}, into: g}}` + only, `see AB-12 0.50`, `{"g":{"t":"AB-12","n":0.50}}`},
	})
}

func TestManyParsedFieldsReplaceAndRepeatAsFewDo(t *testing.T) {
	members := repeated(`"k%d":"v",`, 5000)
	pairs := strings.NewReplacer(`":"`, "=", `"`, "", ",", " ").Replace(members)
	check(t, []example{{`{parse: kv}, {remove: message}`, `{"z":0,"message":"` + pairs + `z=1 z=2"}`, `{"z":["1","2"],` + strings.TrimSuffix(members, ",") + `}`}})
}

func TestGroksPatternsTakeTheWholeOfWhatTheyName(t *testing.T) {
	for name := range grokLibrary() {
		_, err := (&Parse{Grok: []string{""}}).compilePattern("%{" + name + ":x}")
		require.NoError(t, err, name)
	}
	for name, texts := range map[string][]string{
		"IP":  {"255.0.10.199", "::1", "2001:db8::8:800", "1:2:3:4:5:6:7:8", "::ffff:192.0.2.1", "fe80::1%eth0"},
		"URI": {"https://u:p@example.com:8443/a/b.c?x=1&y", "http://[::1]:80/"}, "IPORHOST": {"web-1.example.com", "10.0.0.1"},
		"TIMESTAMP_ISO8601": {"2026-12-31T23:59:59.123+02:00", "2026-05-05 07:08:09,123"}, "SYSLOGTIMESTAMP": {"MAY  5 07:08:09"},
		"LOGLEVEL": {"WARNING", "Info", "err"}, "MAC": {"00:1a:2b:3c:4d:5e", "001a.2b3c.4d5e"}, "PATH": {"/var/log/é.log"}, "DATE_EU": {"31.12.2026"},
		"EMAILADDRESS": {"a.b+c@example.org"}, "UUID": {"123e4567-e89b-12d3-a456-426614174000"}, "NUMBER": {"-0.5"}, "QS": {`'a\'b'`},
	} {
		r := runnerOf(t, `[{parse: {grok: 'is %{`+name+`:message}'}}]`)
		for _, text := range texts {
			out, _ := run(r, eventOf("is "+text))
			require.Equal(t, text, string(out.Data), name)
		}
	}
}

func TestTimesAreReadInTheirSpellings(t *testing.T) {
	for _, x := range [][3]string{
		{``, `"2026-05-05T09:08:09.020+02:00"`, "2026-05-05T07:08:09.02Z"},
		{``, `"05/MAY/2026:09:08:09 +0200"`, "2026-05-05T07:08:09Z"},
		{``, `"Tue, 05 May 2026 07:08:09 GMT"`, "2026-05-05T07:08:09Z"},
		{``, `1777964889.123456789`, "2026-05-05T07:08:09.123456789Z"},
		{``, `"1777964889020"`, "2026-05-05T07:08:09.02Z"},
		{`zone: Europe/Berlin`, `"2026-05-05 09:08:09,5"`, "2026-05-05T07:08:09.5Z"},
		{`zone: Europe/Berlin`, `"Dec 31 23:00:00"`, "2025-12-31T22:00:00Z"},
		{`zone: Europe/Berlin, formats: [unix, "%d.%m.%Y %H:%M"]`, `"5.5.2026 9:08"`, "2026-05-05T07:08:00Z"},
		{`formats: "%d %b %H:%M"`, `"31 dec 23:00"`, "2025-12-31T23:00:00Z"},
		{`formats: unix_ms`, `1500`, "1970-01-01T00:00:01.5Z"},
		{``, `"05/06/2026 07:08:09"`, ""}, {``, `20260505`, ""}, {``, `"9999-01-01T00:00:00Z"`, ""},
		{`formats: "%d.%m.%Y"`, `"31.02.2026"`, ""},
	} {
		out, outcome := run(runnerOf(t, `[{on_error: dead_letter, time: {from: t, `+x[0]+`}}]`), eventOf(`{"t":`+x[1]+`}`))
		if x[2] == "" {
			require.NotEmpty(t, outcome.Refusal.Reason, "%s is %s", x[1], out.Data)
			continue
		}
		require.Equal(t, `{"t":`+x[1]+`,"@timestamp":"`+x[2]+`"}`, string(out.Data))
		require.Equal(t, x[2], metaOf(out).Time.UTC().Format(time.RFC3339Nano))
	}
}

func lookupIn(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "hosts.csv")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return fmt.Sprintf(`{lookup: {file: %q, by: host}}`, path)
}

func TestALookupFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "host,team,site\nweb1,\"Zoë, ops\",\n7,db,fra\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("host\tteam\tsite\r\nweb1\tZoë, ops\t\r\n7\tdb\tfra\r\n")
	require.NoError(t, err)
	for _, content := range []string{
		clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), wide,
		"sep=;\n;;;\n\nHost ;team;site;\n web1 ;Zoë, ops\n;;;\n7;db;fra;\n7;db;fra",
	} {
		step := lookupIn(t, content)
		check(t, []example{
			{step, `{"host":"web1"}`, `{"host":"web1","team":"Zoë, ops"}`},
			{step, `{"host":7}`, `{"host":7,"team":"db","site":"fra"}`},
			{step, `{"host":""}`, `{"host":""}`},
		})
	}
	for content, cause := range map[string]string{
		"Our hosts\n" + clean: "title above the header", clean + "7,web,fra\n": "lines 3 and 4", "host,t\na,Zo\xeb\n": "UTF-8",
		"name,team\na,b\n": `no column "host"`, "": "is empty", "host,a\nx,\"open\n": "line 2", "host,a,A\n": "twice",
	} {
		require.ErrorContains(t, config.Load([]byte("["+lookupIn(t, content)+"]"), new(List)), cause)
	}
}

func TestSamplesKeepTheirShareAndWholeGroups(t *testing.T) {
	plain, twice, grouped := runnerOf(t, `[{sample: 10}]`), runnerOf(t, `[{sample: 2}, {sample: 5}]`), runnerOf(t, `[{sample: {one_in: 10, by: user}}]`)
	kept, users := map[*Runner]int{}, map[int]int{}
	for n := range 5000 {
		e := eventOf(fmt.Sprintf(`{"user":%d}`, n%1000))
		e.ID = e.ID.Add(n)
		for _, r := range []*Runner{plain, twice, grouped} {
			if out, _ := run(r, e); out != nil {
				if kept[r]++; r == grouped {
					users[n%1000]++
				}
			}
		}
	}
	require.InDelta(t, 500, kept[plain], 70)
	require.InDelta(t, 500, kept[twice], 70)
	require.InDelta(t, 100, len(users), 30)
	require.Equal(t, 5*len(users), kept[grouped])
}

func TestFingerprintsTellEventsApart(t *testing.T) {
	r := runnerOf(t, `[{fingerprint: {of: [a, b], into: meta.id}}]`)
	id := func(data string) string {
		out, _ := run(r, eventOf(data))
		return string(metaOf(out).DocumentID)
	}
	require.Equal(t, id(`{"a":"x","b":"y"}`), id(`{"c":1,"b":"\u0079","a":"x"}`))
	require.NotEqual(t, id(`{"a":"x","b":"y"}`), id(`{"a":"xy","b":""}`))
	require.NotEqual(t, id(`{"a":"x"}`), id(`{"a":"x","b":""}`))
	require.Empty(t, id(`{}`))
	for _, b := range []string{``, `,"b":null`, `,"b":""`, `,"b":"-"`} {
		require.NotEqual(t, id(`{"a":"x","n":1`+b+`}`), id(`{"a":"x","n":2`+b+`}`), "half a key is none")
		require.Equal(t, id(`{"a":"x","n":1`+b+`}`), id(`{"a":"x","n":1`+b+`}`))
	}
}

func TestTheFingerprintOfAWholeEventLeavesOutOnlyItsArrival(t *testing.T) {
	r := runnerOf(t, `[{fingerprint: {}}]`)
	id := func(m event.Meta, change func(*event.Event)) string {
		e, own := eventOf("abc"), envelope
		e.Envelope, e.Fields, e.ID = &own, frame.AppendMeta(nil, &m), event.NewID()
		change(e)
		out, _ := run(r, e)
		return string(metaOf(out).DocumentID)
	}
	same, x := func(*event.Event) {}, []byte("x")
	truncated := func(e *event.Event) { e.Flags = event.Truncated }
	ids := []string{
		id(event.Meta{}, same), id(event.Meta{}, func(e *event.Event) { e.Peer = e.Peer.Next() }), id(event.Meta{}, truncated), id(event.Meta{}, truncated),
		id(event.Meta{Host: x}, same), id(event.Meta{Source: x}, same), id(event.Meta{Sourcetype: x}, same), id(event.Meta{Tag: x}, same),
		id(event.Meta{DocumentID: x}, same), id(event.Meta{Time: envelope.Received}, same), id(event.Meta{Indexed: []byte(`{"a":"x"}`)}, same),
	}
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), len(ids))
	require.Equal(t, ids[0], id(event.Meta{}, func(e *event.Event) { e.Received = time.Now() }))
	require.Equal(t, "x", id(event.Meta{DocumentID: x, Action: []byte("delete")}, same))
	require.Equal(t, "0e1b74316c4ad86453557d582f9c549f", ids[0], "ids outlive releases")
}

func TestADeadLetterGoesThroughTheRestOfItsChain(t *testing.T) {
	r := runnerOf(t, `[{convert: {n: int}, on_error: dead_letter}, {drop: , if: 'n == "x"'}, {rename: {pw: password}}, {remove: password}, {drop: {}, if: 'n == 1'}]`)
	out, outcome := run(r, eventOf(`{"n":"x","pw":"hunter2"}`))
	require.Equal(t, `{"n":"x"}`, string(out.Data))
	require.Equal(t, "here, step 1 (convert) failed: n is no whole number", outcome.Refusal.Reason+": "+outcome.Refusal.Detail)
	out, _ = run(r, eventOf(`{"n":"1"}`))
	require.Nil(t, out)
	r.Record()
	require.Equal(t, Counts{In: 2, Out: 2, Errors: 1}, r.chain.Meters[0].Read())
	require.Equal(t, Counts{In: 2, Out: 1}, r.chain.Meters[4].Read())
}

func TestBadStepsFailWithTheirLine(t *testing.T) {
	for step, problem := range map[string]string{
		`{if: 'a == 1'}`: "needs one of", `{set: {a: 1}, remove: [b]}`: "one thing", `{drop: true, if: 'a =='}`: "not a valid expression",
		`{set: {a: "{{ b"}}`: "no }}", `{set: {a: {{b}}}}`: "needs quotes", `{set: {meta.source: x}}`: "meta.splunk_source", `{remove: [meta.nope]}`: "meta has only",
		`{convert: {a: date}}`: "must be one of", `{parse: {}}`: "exactly one", `{parse: csv}`: "is required", `{parse: {dissect: '%{a}%{b}'}}`: "between two fields",
		`{parse: {grok: '%{NOPE:a}'}}`: "no pattern NOPE", `{parse: {grok: '%{A:a}', definitions: {A: '%{A}%{A}'}}}`: "refers to itself",
		`{parse: {regex: '(?<=a)(?P<b>.)'}}`: "lookaround", `{parse: {regex: 'a'}}`: "names no field", `{mask: {pattern: '\d+'}}`: "regex takes",
		`{parse: {format: kv, delimiter: §}}`: "only ASCII",
		`{mask: {regex: '('}}`:                "not a valid regular", `{mask: {}}`: "needs a pattern", `{sample: {one_in: 0}}`: "at least 1", `{remove: ["*.pw"]}`: "wildcards",
		`{time: {from: t, formats: [yyyy-MM-dd]}}`: "strptime", `{time: {from: t, zone: Mars}}`: "IANA", `{lookup: {file: /no/such.csv, by: a}}`: "no such file",
	} {
		err := config.Load([]byte("- drop: true\n- "+step), new(List))
		require.ErrorContains(t, err, problem, step)
		require.Regexp(t, `^line 2: \[1\][^\n]*$`, err.Error(), step)
	}
}

func TestALineHasTheTimeAndHostThatItsSenderGave(t *testing.T) {
	const at = `{"time":"2020-09-13T12:26:40.5Z",`
	for _, c := range []struct{ steps, json, host string }{
		{`{set: {message: new}}`, at + `"host":"web\"1","message":"new"}`, `web"1`},
		{`{set: {from: "{{host}}"}}`, at + `"host":"web\"1","message":"a","from":"web\"1"}`, `web"1`},
		{`{set: {host: other}}`, at + `"host":"other","message":"a"}`, "other"},
		{`{set: {n: 1, meta.host: other}}`, at + `"host":"other","message":"a","n":1}`, "other"},
		{`{remove: host}`, at + `"message":"a"}`, ""},
		{`{remove: meta.host}, {set: {n: 1}}`, at + `"host":"` + eventOf("a").Peer.String() + `","message":"a","n":1}`, ""},
		{`{set: {n: 1}}, {remove: meta.host}`, at + `"message":"a","n":1}`, ""},
		{`{mask: {regex: web}}`, at + `"host":"***\"1","message":"a"}`, `***"1`},
		{`{mask: {regex: web}}, {set: {n: 1}}`, at + `"host":"***\"1","message":"a","n":1}`, `***"1`},
		{`{mask: {regex: web}}, {set: {from: "{{host}}"}}`, at + `"host":"***\"1","message":"a","from":"***\"1"}`, `***"1`},
		{`{mask: {fields: host}}`, at + `"host":"*****","message":"a"}`, "*****"},
	} {
		runner := runnerOf(t, "["+c.steps+"]")
		e := eventOf("a")
		run(runner, e) // its neighbour has no metadata
		e.Fields = frame.AppendMeta(nil, &event.Meta{Time: time.UnixMilli(1600000000500), Host: []byte(`web"1`)})
		out, _ := run(runner, e)
		require.Equal(t, c.json, jsonOf(out), c.steps)
		require.Equal(t, c.host, string(metaOf(out).Host), c.steps)
	}
}

func TestAnIndexThatAStepSetsIsForAnyDestination(t *testing.T) {
	for steps, want := range map[string]string{`[{set: {meta.index: new}}]`: "new", `[{set: {meta.tag: t}}]`: "", `[{mask: {regex: ai}}]`: ""} {
		e := eventOf("a")
		e.Fields = frame.AppendMeta(nil, &event.Meta{Index: []byte("main"), IndexOf: event.Splunk})
		out, _ := run(runnerOf(t, steps), e)
		m := metaOf(out)
		require.Equal(t, want, string(m.IndexFor(event.Elasticsearch)), steps)
	}
}
