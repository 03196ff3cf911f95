package steps

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/fields"
	"spillway/internal/match"
)

// timed is a step, and an event for it of about a size. The fields that it reads come last.
type timed struct {
	name, step string
	event      func(size int) string
}

func repeated(format string, size int) string {
	var text strings.Builder
	for n := 0; text.Len() < size; n++ {
		fmt.Fprintf(&text, format, n)
	}
	return text.String()
}

func timedSteps(t testing.TB) []timed {
	object := func(size int) string {
		return "{" + repeated(`"key%d":"some value",`, size-90) + `"host":"web1","status":"200","at":"2026-05-05T07:08:09Z","password":"hunter2"}`
	}
	line := func(size int) string {
		return strings.Replace(accessLine, "/a?", "/a?"+repeated("p=%d&", size-len(accessLine)), 1)
	}
	prose := func(size int) string {
		return "ann@example.com paid " + card + " from 10.1.2.3 token=abc " + repeated("for order %d and ", size-70)
	}
	return []timed{
		{"if", `{drop: true, if: 'status == "500"'}`, object},
		{"if-by-library", `{drop: true, if: 'int(status) >= 500'}`, object},
		{"json", `{parse: json}`, func(size int) string { return " " + object(size) }},
		{"kv", `{parse: kv}`, func(size int) string { return repeated("key%d=some_value ", size) }},
		{"csv", `{parse: {format: csv, columns: [a, b, c, d]}}`, func(size int) string { return `a,1,"` + repeated("word %d,", size-10) + `",z` }},
		{"dissect", `{parse: {dissect: '%{client} %{} %{user} [%{at}] "%{method} %{path} %{}" %{status} %{bytes} %{}'}}`, line},
		{"regex", `{parse: {regex: '"(?P<method>\w+) (?P<path>\S+) [^"]*" (?P<status>\d+)'}}`, line},
		{"grok", `{parse: {grok: '%{COMBINEDAPACHELOG}'}}`, line},
		{"grok-no-match", `{parse: {grok: '%{COMBINEDAPACHELOG}'}, on_error: ignore}`, func(size int) string { return prose(size) + `] "` }},
		{"grok-near-misses", `{parse: {grok: '%{COMBINEDAPACHELOG}'}, on_error: ignore}`, func(size int) string { return strings.Repeat(accessLine[:65]+"\n", size/66) }},
		{"time", `{time: at}`, object},
		{"set", `{set: {env: prod, meta.index: "app-{{host}}"}}`, object},
		{"rename", `{rename: {host: node}}`, object},
		{"remove", `{remove: password}`, object},
		{"keep", `{keep: [host, status]}`, object},
		{"convert", `{convert: {status: int}}`, object},
		{"lookup", lookupIn(t, "host,team\nweb1,db\n"), object},
		{"sample", `{sample: {one_in: 1, by: host}}`, object},
		{"fingerprint", `{fingerprint: {}}`, object},
		{"mask-card", `{mask: card}`, prose},
		{"mask-card-in-json", `{mask: card}`, func(size int) string { return `{"c":` + card + "," + object(size)[1:] }},
		{"mask-email", `{mask: email}`, prose},
		{"mask-ipv4", `{mask: ipv4}`, prose},
		{"mask-regex", `{mask: {regex: 'token=\S+'}}`, prose},
		{"mask-regex-in-json", `{mask: {regex: 'token=\S+'}}`, object},
		{"mask-hash", `{mask: {pattern: email, hash_key: k}}`, prose},
	}
}

func (x timed) pass(t testing.TB, size int) (once func(), length int) {
	r, e := runnerOf(t, "["+x.step+"]"), eventOf(x.event(size))
	var d fields.Doc
	var outcome Outcome
	var watch Stopwatch
	once = func() {
		d.Reset(e)
		r.Run(&d, &outcome, &watch)
		d.Event()
	}
	once()
	require.Equal(t, strings.HasPrefix(x.name, "grok-"), r.counts[0].Errors > 0, x.name)
	return once, len(e.Data)
}

// BenchmarkStep times each step alone, with the writing of the edited event.
func BenchmarkStep(b *testing.B) {
	for _, x := range timedSteps(b) {
		for _, size := range []int{100, 100_000} {
			b.Run(fmt.Sprint(x.name, "/", size), func(b *testing.B) {
				once, length := x.pass(b, size)
				b.SetBytes(int64(length))
				b.ReportAllocs()
				for b.Loop() {
					once()
				}
			})
		}
	}
}

func TestStepsAllocateNothingForAUsualEvent(t *testing.T) {
	for _, x := range timedSteps(t) {
		if once, _ := x.pass(t, 100); x.name != "if-by-library" {
			if n := testing.AllocsPerRun(20, once); n > 0 {
				t.Errorf("%s allocates %v times", x.name, n)
			}
		}
	}
}

// BenchmarkTypicalChain is the chain that the whole node is measured with.
func BenchmarkTypicalChain(b *testing.B) {
	chain := timed{
		step: `{parse: {dissect: '%{client} %{} %{user} [%{at}] "%{method} %{path} %{}" %{status} %{bytes} "%{referrer}" "%{agent}"'}},
			{convert: {status: int, bytes: int}}, {remove: [user]}, {mask: {pattern: card}}`,
		event: func(int) string {
			return `203.0.113.9 - user123 [05/May/2026:07:08:09 +0000] "GET /shop/items/123456?page=2 HTTP/1.1" 200 51234 "https://example.com/" "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"`
		},
	}
	once, _ := chain.pass(b, 0)
	for b.Loop() {
		once()
	}
}

// BenchmarkGrokAgainstRegexp is why there is a package match.
func BenchmarkGrokAgainstRegexp(b *testing.B) {
	ours, err := (&Parse{Grok: []string{""}}).compilePattern("%{COMBINEDAPACHELOG}")
	require.NoError(b, err)
	theirs := regexp.MustCompile(ours.String())
	for name, text := range map[string][]byte{"match": []byte(accessLine), "no-match": []byte(repeated("for order %d and ", 100) + `] "`)} {
		b.Run(name+"/match", func(b *testing.B) {
			var m match.Matcher
			for b.Loop() {
				m.Find(ours.Pattern, text)
			}
		})
		b.Run(name+"/regexp", func(b *testing.B) {
			for b.Loop() {
				theirs.FindSubmatchIndex(text)
			}
		})
	}
}
