package when

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/event"
	"spillway/internal/frame"
)

func eventOf(kind event.Kind, data string) *event.Event {
	return &event.Event{
		Kind: kind, Data: []byte(data),
		Fields:   frame.AppendMeta(nil, &event.Meta{Source: []byte("/var/log/a"), Index: []byte("main"), Indexed: []byte(`{"team":"db"}`)}),
		Envelope: &event.Envelope{Source: "apps", Received: time.Date(2026, 5, 5, 7, 8, 9, 0, time.UTC), Peer: netip.MustParseAddr("192.0.2.1")},
	}
}

func TestConditionsReadEveryKindOfEvent(t *testing.T) {
	for e, expressions := range map[*event.Event][]string{
		eventOf(event.Object, `{ "l\u0065vel" : "d\u0065bug", "event":{"a":1},"event.dataset":"nginx.access","x":{"y.z":{"n":9007199254740993}},
			"@t":1,"type":"t","count":2,"tags":["a","b"],"h":{"user-agent":"curl"},"meta":{"own":true},"s":"\\","nil":null}`): {
			`level == "debug"`, `event.dataset == "nginx.access" and event.a == 1`, `x.y.z.n == 9007199254740993 and x.y.z.n != 9007199254740992`,
			`field("@t") == 1 and $env["@t"] == 1`, `type == "t" && count > 1.5`, `"b" in tags and tags[0] == "a" and any(tags, # == "b")`,
			`h["user-agent"] startsWith "cu"`, `field(".meta.own")`, `no.such.field == nil and no?.such == nil`, `(status ?? 0) < 1`,
			`let l = upper(level); l == "DEBUG"`, `level not in ["info"] and level matches "^d.b"`, `any(["bug"], level contains #)`,
			`meta.source == "apps" and meta.splunk_source == "/var/log/a" and meta.index == "main" and meta.fields.team == "db"`,
			`meta.peer == "192.0.2.1" and meta.kind == "object" and not meta.truncated and meta.id == nil and date(meta.received).Year() == 2026`,
		},
		eventOf(event.Text, `a "line"`): {`message == 'a "line"'`, `host == "192.0.2.1" and time == "2026-05-05T07:08:09Z" and message contains "line"`},
		eventOf(event.Value, `[1,2]`):   {`len(message) == 2`},
		eventOf(event.Syslog, `<165>1 2026-05-05T09:08:09.020+02:00 pump2 flowd 61 FLOW [valve@1 id="3"] open`): {
			`severity == "notice" and facility == "local4" and host == "pump2" and app == "flowd" and procid == "61" and message == "open"`,
			`structured_data["valve@1"].id == "3" and time == "2026-05-05T07:08:09.020Z" and msgid == "FLOW"`,
		},
	} {
		var v Evaluator
		for _, text := range expressions {
			for _, shortcuts := range []bool{true, false} {
				c, err := compile(text, shortcuts)
				require.NoError(t, err, text)
				holds, err := v.Matches(&c, e)
				require.NoError(t, err, text)
				require.True(t, holds, text)
			}
		}
	}
}

func TestShortcutsAgreeWithTheLibrary(t *testing.T) {
	values := []string{`null`, `true`, `false`, `5`, `5.0`, `5e0`, `4.5`, `-6`, `1e999`, `"5"`, `"a"`, `"ab"`, `""`, `[5]`, `{"a":5}`}
	constants := []string{`nil`, `true`, `5`, `4.5`, `"5"`, `"a"`, `["a", 5]`, `[nil, true]`, `[4.5]`}
	var v Evaluator
	for _, operator := range []string{"==", "!=", "<", "<=", ">", ">=", "in", "not in", "contains", "startsWith", "endsWith", "matches"} {
		for _, constant := range constants {
			for _, shape := range []string{"%s", "not (%s)", "%s or b == 1", "b == 1 and %s"} {
				text := fmt.Sprintf(shape, "a "+operator+" "+constant)
				fast, fastErr := compile(text, true)
				slow, slowErr := compile(text, false)
				if require.Equal(t, slowErr == nil, fastErr == nil, text); slowErr != nil {
					continue
				}
				for _, value := range values {
					e := eventOf(event.Object, `{"b":1,"a":`+value+`}`)
					want, wantErr := v.Matches(&slow, e)
					got, gotErr := v.Matches(&fast, e)
					require.Equal(t, fmt.Sprint(want, wantErr), fmt.Sprint(got, gotErr), "%s for %s", text, value)
				}
			}
		}
	}
}

func TestBadExpressionsDoNotCompileAndAreNotQuoted(t *testing.T) {
	for text, problem := range map[string]string{
		`level = "secret"`: "character 7", `a == "secret`: "not terminated", `a matches "secret("`: "missing closing )", `1 + 1`: "true or false",
		`secret(a)`: "no such function", `meta.secret == 1`: "meta has only", `a matches b`: "linear", `any(a, # in b)`: "linear",
		`len(uniq(a)) > 1`: "linear", `a "secret"`: "unexpected token",
	} {
		_, err := Compile(text)
		require.ErrorContains(t, err, problem, text)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestUsualConditionsAllocateNothing(t *testing.T) {
	c, err := Compile(`level in ["a", "b"] or http.status >= 500 and meta.source == "apps" and message contains "x"`)
	require.NoError(t, err)
	var v Evaluator
	e := eventOf(event.Object, `{"level":"c","http":{"status":503},"message":"\n x"}`)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		if holds, _ := v.Matches(&c, e); !holds {
			t.Fail()
		}
	}))
}

func TestLargeNumbersKeepTheirDigits(t *testing.T) {
	e := eventOf(event.Object, `{"n":9223372036854775808,"m":9223372036854775809,"same":9223372036854775809,"l":[{"id":9007199254740993}]}`)
	for _, text := range []string{
		`n != 9223372036854775807`, `n > 9223372036854775807`, `n != m and m == same`, `string(m) == "9223372036854775809"`,
		`l[0].id == 9007199254740993`, `none(l, .id == 9007199254740992)`,
	} {
		for _, shortcuts := range []bool{true, false} {
			c, err := compile(text, shortcuts)
			require.NoError(t, err, text)
			holds, err := new(Evaluator).Matches(&c, e)
			require.NoError(t, err, text)
			require.True(t, holds, text)
		}
	}
}
