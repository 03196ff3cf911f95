package steps

import (
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"spillway/internal/config"
	"spillway/internal/fields"
	"spillway/internal/match"
)

//go:embed grok.txt
var grokText string

var grokLibrary = sync.OnceValue(func() map[string]string {
	library := map[string]string{}
	for line := range strings.Lines(grokText) {
		if name, expression, ok := strings.Cut(strings.TrimSpace(line), " "); ok && name != "#" {
			library[name] = expression
		}
	}
	return library
})

// pattern is a regex or a grok, and the field of each group.
type pattern struct {
	*match.Pattern
	captures []*capture // nil for a group with no name
}

func (p *Parse) compilePatterns(c *config.Check) {
	key, expressions := "regex", p.Regex
	if len(p.Grok) > 0 {
		key, expressions = "grok", p.Grok
	}
	for i, expression := range expressions {
		compiled, err := p.compilePattern(expression)
		if err != nil {
			c.Fault(fmt.Sprintf("%s[%d]", key, i), "%v", err)
		}
		p.patterns = append(p.patterns, compiled)
	}
}

func (p *Parse) compilePattern(expression string) (compiled pattern, err error) {
	x := expander{Parse: p}
	if expression = x.expand(expression, 0); x.err != nil {
		return compiled, x.err
	} else if compiled.Pattern, err = match.Compile(expression); err != nil {
		return compiled, err
	} else if len(x.captures) == 0 {
		return compiled, errors.New("names no field; a regex does that with (?P<name>..), and grok with %{PATTERN:name}")
	}
	for _, group := range compiled.Names() {
		var named *capture
		if number, err := strconv.Atoi(group); err == nil {
			named = x.captures[number]
		}
		compiled.captures = append(compiled.captures, named)
	}
	return compiled, nil
}

// expander writes out grok's references, and numbers the groups, whose names could not hold a dot.
type expander struct {
	*Parse
	captures []*capture
	size     int
	err      error
}

const maxGrokDepth, maxGrokSize = 32, 1 << 20

var grokPart = regexp.MustCompile(`\\.|\(\?P?<([^=!>][^>]*)>|%\{(\w+)(?::([^}]+))?\}|%\{`)

func (x *expander) expand(expression string, depth int) string {
	if x.size += len(expression); depth > maxGrokDepth || x.size > maxGrokSize {
		x.err = errors.New("a definition refers to itself, or the pattern is too large")
	}
	return grokPart.ReplaceAllStringFunc(expression, func(part string) string {
		groups := grokPart.FindStringSubmatch(part)
		switch {
		case part[0] == '(':
			return x.open(groups[1])
		case part[0] == '\\' || len(x.Grok) == 0 || x.err != nil:
			return part
		case groups[2] == "":
			x.err = errors.New("a %{ goes on as in %{PATTERN} or %{PATTERN:field}")
			return part
		}
		return x.open(groups[3]) + x.expand(x.definition(groups[2]), depth+1) + ")"
	})
}

func (x *expander) definition(name string) string {
	if i := slices.IndexFunc(x.Definitions, func(p config.Pair[string, string]) bool { return p.Key == name }); i >= 0 {
		return x.Definitions[i].Value
	}
	expression, known := grokLibrary()[name]
	if !known {
		x.err = fmt.Errorf("there is no pattern %s; definitions can add it", name)
	}
	return expression
}

func (x *expander) open(name string) string {
	if name == "" {
		return "(?:"
	}
	c, err := x.newCapture(name)
	if x.captures = append(x.captures, c); err != nil {
		x.err = err
	}
	return fmt.Sprintf("(?P<%d>", len(x.captures)-1)
}

// match sets the fields of the first pattern that matches, except those that are empty.
func (p *Parse) match(d *fields.Doc, s *fields.Source, matcher *match.Matcher) (failure error) {
	for _, pattern := range p.patterns {
		groups := matcher.Find(pattern.Pattern, s.Text)
		if groups == nil {
			continue
		}
		for i, c := range pattern.captures {
			if start, end := groups[2*i], groups[2*i+1]; c != nil && start < end {
				if err := c.set(d, s.Text[start:end], s, start, end); failure == nil {
					failure = err
				}
			}
		}
		return failure
	}
	return errNoMatch
}
