package steps

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/jsonscan"
)

const card, stars = "4111111111111111", "****************"

func TestBuiltInPatterns(t *testing.T) {
	for pattern, examples := range map[string]map[string]string{
		"card": {
			"n" + card + "x": "n" + stars + "x", "x 4111 1111 1111 1111 123": "x ******************* 123", "x 200 3782-822463-10005.": "x 200 *****************.",
			"x 4222222222222,6011000990139424": "x *************," + stars, "c=4111+1111+1111+1111": "c=*******************", "x 4111\u00a01111\u00a01111\u00a01111": "x *******************",
			"x 1234 " + card + " 12": "x 1234 " + stars + " 12", "x 4111111111111112": "", "x " + card + "0000": "", "x 0." + card: "", "x 1777964889027": "",
			"x 4111 - 1111  1111 - 1111": "x ************************", "x 4111\u20131111\u202f1111\u20111111 \u2013": "x ******************* \u2013",
			"x ab" + card + "0cdef0123456789": "", "x 0000000000000000": "",
		},
		"email": {"to:'o.b+c@mail.example.org'.": "to:'**********************'.", "u=ann%40example.com&": "u=***************&", "zoë@bücher.de": "*************", "root@localhost x@32473.1": ""},
		"ipv4":  {"from 10.0.0.255:80, 1.2.3.4.": "from **********:80, *******.", "x 1.2.3 1.2.3.256 1..2.3.4": ""},
	} {
		for in, out := range examples {
			if out == "" {
				out = in
			}
			check(t, []example{{"{mask: " + pattern + "}", in, out}})
		}
	}
}

func TestMasksCoverEveryForm(t *testing.T) {
	const mask = `{mask: {pattern: card}}`
	check(t, []example{
		{mask, `{"n":` + card + `, "` + card + `":[1.50,{"e":"\u0034111111111111111\n"}],"ok":"\u00e9"}`, `{"n":"` + stars + `", "` + stars + `":[1.50,{"e":"` + stars + `\n"}],"ok":"\u00e9"}`},
		{`{set: {a: 1}},` + mask, `{"` + card + `":{"k":-` + card + `}}`, `{"` + stars + `":{"k":"-` + stars + `"},"a":1}`},
		{mask, `{"inner":"{\"c\":\"\\u0034111111111111111\"}"}`, `{"inner":"{\"c\":\"` + stars + `\"}"}`},
		{mask, "\xff " + card, "\xff " + stars},
		{mask, `{"m":"` + card + `","raw_base64":"NDEx"}`, `{"m":"` + stars + `"}`},
		{mask, `{"raw_base64":"NDExMTExMTExMTExMTExMQ==","raw_base64_":"NDEx"}`, `{"raw_base64_":"NDEx"}`},
		{`{mask: {regex: 'pw\W+(?P<secret>\w+)'}}, {mask: {regex: 'pin: \d+'}}`, `{"pw":"ab","pin":12,"k":"v"}`, `{"pw":"**","pin":"**","k":"v"}`},
		{mask, `[` + card + `]`, `["` + stars + `"]`},
		{mask, `<13>1 - h a - - [p@1 c="` + card + `"] ` + card, `<13>1 - h a - - [p@1 c="` + stars + `"] ` + stars},
		{`{mask: {pattern: card, keep_last: 4}}`, "x " + card, "x ************1111"},
		{`{mask: {pattern: card, keep_last: 4, with: "..", fields: [a]}}`, `{"a":["` + card + `"],"b":"` + card + `"}`, `{"a":["..1111"],"b":"` + card + `"}`},
		{`{mask: {fields: [u], keep_last: 2}}`, `{"u":{"pin":1234,"x":"ab","no":null}}`, `{"u":{"pin":"**34","x":"**","no":null}}`},
		{`{mask: {fields: ["structured_data.auth@1.pw"]}}`, structured, `<165>1 2026-05-05T07:08:09.020Z pump2 flowd 61 FLOW [auth@1 user="a\]" pw="*******" pw="*"] open`},
		{`{mask: {regex: '^hunter\d$'}}`, structured, `<165>1 2026-05-05T07:08:09.020Z pump2 flowd 61 FLOW [auth@1 user="a\]" pw="*******" pw="x"] open`},
		{`{mask: {regex: '(a|b)=(?P<secret>\d+)'}}`, "a=12 c=3 b=4", "a=** c=3 b=*"},
		{`{mask: {regex: '"pw":\s*"(?P<secret>[^"]*)"'}}`, `{"pw":"a\"b","k":"v"}`, `{"pw":"***","k":"v"}`},
		{`{mask: {regex: 'pw=(?P<secret>\S+)'}}`, `{"pw":"a b","k":"v"}`, `{"pw":"***","k":"v"}`},
	})

	e := eventOf("text")
	secret := []byte("a 10.1.2.3")
	e.Fields = frame.AppendMeta(nil, &event.Meta{Host: secret, Source: secret, Tag: secret, DocumentID: secret, Indexed: []byte(`{"ip":["10.1.2.3"]}`)})
	out, _ := run(runnerOf(t, `[{mask: ipv4}]`), e)
	hidden := []byte("a ********")
	require.Equal(t, event.Meta{Host: hidden, Source: hidden, Tag: hidden, Indexed: []byte(`{"ip":["********"]}`)}, metaOf(out))
	require.Equal(t, `{"time":"2026-01-02T03:04:05Z","host":"a ********","message":"text"}`, jsonOf(out))
}

func TestAMaskedHostLeavesTheRestOfASyslogHeaderReadable(t *testing.T) {
	out, _ := run(runnerOf(t, `[{mask: ipv4}]`), eventOf("<13>Jan  2 03:04:05 10.1.2.3 sshd[7]: from 10.9.9.9"))
	require.Equal(t, `{"time":"2026-01-02T03:04:05Z","host":"********","app":"sshd","procid":"7","facility":"user","severity":"notice","message":"from ********"}`, jsonOf(out))
}

func TestWhatIsHiddenInAParsedFieldIsHiddenInItsText(t *testing.T) {
	const bare = `, {remove: [time, host]}`
	check(t, []example{
		{`{parse: kv}, {remove: pw}` + bare, `u=ann pw=one pw="t\"o"`, `{"message":"u=ann pw=*** pw=\"****\"","u":"ann"}`},
		{`{parse: kv}, {mask: {pattern: card, with: X}}, {rename: {message: raw, pw: p}}, {remove: p}` + bare, `c=` + card + ` pw=one`, `{"raw":"c=X pw=***","c":"X"}`},
		{`{parse: kv}, {mask: {fields: pin, keep_last: 1}}` + bare, `pin=1234`, `{"message":"pin=****","pin":"***4"}`},
		{`{parse: kv}, {mask: {regex: '^\d{4}$'}}` + bare, `pin=1234`, `{"message":"pin=****","pin":"****"}`},
		{`{parse: {dissect: 'pin is %{p}'}}, {mask: {regex: 'is (?P<secret>\d+)'}}` + bare, `pin is 1234`, `{"message":"pin is ****","p":"****"}`},
		{`{parse: {dissect: '%{l} %{body}'}}, {parse: {format: json, from: body}}, {remove: u.pw}` + bare, `I {"a":1,"u":{"pw":2}}`, `{"message":"I {\"a\":1,\"u\":********}","l":"I","a":1,"u":{}}`},
		{`{parse: kv}, {remove: pw}`, `<13>Jan  2 03:04:05 h app: pw=one`, `<13>Jan  2 03:04:05 h app: pw=***`},
		{`{parse: kv}, {set: {c: text}}, {mask: card}` + bare, `c=1 c=` + card, `{"message":"c=1 c=` + stars + `","c":"text"}`},
		{`{parse: kv}, {set: {c: text}}, {mask: card}` + bare, `c=` + card, `{"message":"c=` + stars + `","c":"text"}`},
		{`{parse: kv}, {keep: [time, host, message]}`, `level=info`, `level=info`},
	})
}

func TestAHashIsKeyedAndTheSameForEachSpelling(t *testing.T) {
	hash := func(key, text string) string {
		out, _ := run(runnerOf(t, `[{mask: {pattern: [card, email], hash_key: `+key+`}}]`), eventOf(text))
		return string(out.Data)
	}
	require.Regexp(t, `^[0-9a-f]{32}$`, hash("k", card))
	require.Equal(t, hash("k", card), hash("k", "4111-1111-1111-1111"))
	require.Equal(t, hash("k", "ann@example.com"), hash("k", "Ann%40Example.com"))
	require.NotEqual(t, hash("k", card), hash("other", card))
	require.NotEqual(t, hash("k", card), hash("k", "4222222222222"))
}

func TestAMaskThatFailsBlanks(t *testing.T) {
	check(t, []example{
		{`{mask: {pattern: card, keep_last: 4}, if: 'n > 1', on_error: ignore}`, `{"c":"` + card + `"}`, `{"c":"` + stars + `"}`},
		{`{mask: {fields: c, hash_key: k}, if: 'int(c) > 1'}`, `{"c":"secret"}`, `{"c":"******","step_errors":["here, step 1 (mask): its if failed: a field is absent or of another type"]}`},
		{`{mask: {regex: 'a*b|a'}, on_error: ignore}`, strings.Repeat("a", 3000) + "c", strings.Repeat("*", 3001)},
	})
}

// FuzzStepsLeaveValidEvents holds any event to JSON that is valid, and rough if it says so.
func FuzzStepsLeaveValidEvents(f *testing.F) {
	var runners []*Runner
	for _, steps := range []string{
		`[{parse: kv}, {mask: {pattern: [card, email, ipv4], with: "#"}}, {remove: [a, b.c]}, {parse: {format: json, from: j}}, {mask: {regex: '^a|k=(?P<secret>..)'}}, {remove: x}]`,
		`[{parse: json}, {rename: {a: b.c, message: m}}, {set: {x.y: "{{b}}!", meta.index: "{{m}}"}}, {convert: {n: int, f: float}}, {keep: [b, x.y, n, f]}]`,
		`[{parse: {dissect: '%{a} %{+a} %{j}'}}, {parse: {format: csv, from: j, columns: [x, y]}}, {parse: {format: kv, from: y}}, {mask: {regex: 'b.*c', hash_key: k}}, {mask: {fields: [k, x]}}, {time: a}]`,
		`[{set: {o.raw: "{{message}}"}}, {parse: {dissect: '%{l} %{j}'}}, {parse: {format: json, from: j}}, {parse: json}, {parse: kv}, {rename: {a: x}}, {mask: {fields: k}}, {mask: {pattern: card, with: "#"}}, {remove: [x, j]}]`,
		`[{remove: [structured_data.a.b, msgid]}, {mask: {regex: '\d\d$'}}, {set: {message: "{{app | x}}"}}, {mask: ipv4}]`,
	} {
		runners = append(runners, runnerOf(f, steps))
	}
	for _, seed := range []string{structured, accessLine, `a=1 j={"x":2} k=` + card, `{"message":"{\"a\":[1],\"n\":\"1\"}"}`, `1 2 b,k=c`, `["a@b.cd"]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		if data == "" {
			return
		}
		e := eventOf(data)
		if n, rough, err := new(jsonscan.Scanner).Value(e.Data, math.MaxInt); e.Kind <= event.Value && (err != nil || n < len(data)) {
			e.Kind = event.Text
		} else if rough {
			e.Flags = event.Rough
		}
		for _, r := range runners {
			out, _ := run(r, e)
			line := jsonOf(out)
			require.True(t, json.Valid([]byte(line)) && strings.ToValidUTF8(line, "") == line && !strings.ContainsAny(line, "\r\n"), "%q", line)
			require.Equal(t, data, string(e.Data))
		}
	})
}
