package match

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// named leaves out the groups that do not capture here.
func named(p *Pattern, groups []int) (kept []int) {
	for i := range len(groups) / 2 {
		if i == 0 || p.Names()[i] != "" {
			kept = append(kept, groups[2*i:2*i+2]...)
		}
	}
	return kept
}

func agree(t *testing.T, expression string, text []byte) {
	std, err := regexp.Compile(expression)
	p, ourErr := Compile(expression)
	if err != nil || ourErr != nil {
		return
	}
	var m Matcher
	require.Equal(t, named(p, std.FindSubmatchIndex(text)), named(p, m.Find(p, text)), "%s on %q", expression, text)
	var want, got [][]int
	for _, groups := range std.FindAllSubmatchIndex(text, -1) {
		if groups[0] < groups[1] {
			want = append(want, named(p, groups))
		}
	}
	if m.All(p, text, func(groups []int) { got = append(got, named(p, slices.Clone(groups))) }) == nil {
		require.Equal(t, want, got, "all of %s on %q", expression, text)
	}
}

func TestAnswersAreThoseOfRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var expression func(depth int) string
	expression = func(depth int) string {
		if depth == 0 {
			return pick("a", "b", "é", ".", "[^a]", `\w`, `\S`, "[aé]", "(?i:k)", "(?i:B)", `\pL`, " ", `\b`, `\B`, "^", "$", "(?m:$)", "(?s:.)", "", `\x{fffd}`)
		}
		a, b := expression(depth-1), expression(random.IntN(depth))
		return pick(a+b, a+b, "(?:"+a+"|"+b+")", fmt.Sprintf("(?P<g%d>%s)", random.IntN(1000), a), "("+a+")"+pick("*", "+", "?", "*?", "+?", "??", "{1,2}")+b)
	}
	for range 600 {
		var text []byte
		for range random.IntN(12) {
			text = append(text, pick("a", "a", "b", " ", "é", "\n", "\u212a", "K", "\xff", "\xc3", "\xa9")...)
		}
		agree(t, expression(1+random.IntN(4)), text)
	}
}

func FuzzAnswersAreThoseOfRegexp(f *testing.F) {
	f.Add(`(?P<k>\w+)=(?P<v>"[^"]*"|\S*)`, []byte(`a=1 b="é x"`))
	f.Fuzz(agree)
}

func TestWorkIsLinear(t *testing.T) {
	text := bytes.Repeat([]byte("a"), 5000)
	var m Matcher
	exponential, err := Compile(`(a|aa)+[bc]`)
	require.NoError(t, err)
	require.Nil(t, m.Find(exponential, text))
	require.Equal(t, []int{5001, 5003}, m.Find(exponential, append(text, " ab"...))[:2])

	quadratic, err := Compile(`a*b|a`)
	require.NoError(t, err)
	require.ErrorIs(t, m.All(quadratic, text, func([]int) {}), ErrTooSlow)

	agree(t, `\b(a|aa)+b`, []byte(strings.Repeat(strings.Repeat("a", 40)+" ab ", 50)))
}

func TestAnErrorQuotesNothing(t *testing.T) {
	for _, expression := range []string{`secret(`, `(?<!secret)`, `(secret)\1`} {
		_, err := Compile(expression)
		require.ErrorContains(t, err, "not a valid regular expression")
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestASearchStartsOnlyNearALandmark(t *testing.T) {
	const expression = `(?P<a>\w+) (?:\S+ ){1,2}\[\d+\] end`
	p, err := Compile(expression)
	require.NoError(t, err)
	var m Matcher
	text := []byte(strings.Repeat("some words ", 1000) + "] end")
	require.Nil(t, m.Find(p, text))
	require.Less(t, p.budgetFor(text)-m.budget, 1000, "steps taken")
	agree(t, expression, append(text, " a b c d [1] end x y [2] end"...))
}
