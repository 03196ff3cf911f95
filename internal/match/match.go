// Package match runs regular expressions on events, in time that is linear in the text.
//
// The syntax and the answers are those of package regexp, which a test holds this
// one to. That package allocates for each match, is slow on patterns of grok's size,
// and finds all matches in quadratic time at worst. So a backtracker tries first,
// on a budget that is linear in the text, and regexp takes over if that runs out.
package match

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"unicode/utf8"
)

// ErrTooSlow means that finding all matches would take more than linear time.
var ErrTooSlow = errors.New("the pattern reads the text over and over")

// Pattern is a compiled expression, and a value in the config. Any number of
// goroutines may share one. Only named groups capture.
type Pattern struct {
	program
	// needed is text that every match has in it.
	needed []byte
	whole  *regexp.Regexp
	// later finds a match behind the first character, which is there for \b and ^ to see.
	later *regexp.Regexp
}

// Compile reads an expression. Its error quotes none of it.
func Compile(expression string) (*Pattern, error) {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, describe(err)
	}
	p := &Pattern{needed: []byte(neededBy(tree))}
	if p.whole, err = regexp.Compile(expression); err != nil {
		return nil, describe(err)
	}
	if p.later, err = regexp.Compile(`(?s:.)(` + tree.String() + `)`); err != nil {
		return nil, describe(err)
	}
	compiled, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, describe(err)
	}
	p.program = newProgram(compiled, p.Names())
	p.landmark = landmarkOf(tree)
	return p, nil
}

func neededBy(tree *syntax.Regexp) (longest string) {
	switch tree.Op {
	case syntax.OpLiteral:
		return literal(tree)
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, part := range tree.Sub {
			if needed := neededBy(part); len(needed) > len(longest) {
				longest = needed
			}
		}
	}
	return longest
}

func describe(err error) error {
	problem, ok := errors.AsType[*syntax.Error](err)
	switch {
	case !ok:
		return errors.New("not a valid regular expression")
	case problem.Code == syntax.ErrInvalidPerlOp || problem.Code == syntax.ErrInvalidEscape || problem.Code == syntax.ErrInvalidNamedCapture:
		return fmt.Errorf("not a valid regular expression: %s; RE2 has no lookaround, atomic groups or backreferences", problem.Code)
	}
	return fmt.Errorf("not a valid regular expression: %s", problem.Code)
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) error {
	compiled, err := Compile(string(text))
	if err == nil {
		*p = *compiled
	}
	return err
}

func (p *Pattern) String() string { return p.whole.String() }

// Names are those of the groups, by number. The first is of the whole match.
func (p *Pattern) Names() []string { return p.whole.SubexpNames() }

// Anchored reports whether the pattern asks for the start or the end of a text or line.
func (p *Pattern) Anchored() bool { return p.anchored }

// MayMatch returns false only if no part of text matches.
func (p *Pattern) MayMatch(text []byte) bool { return bytes.Contains(text, p.needed) }

// Matcher holds scratch space. The zero value is ready, and serves one goroutine.
type Matcher struct {
	groups  []int
	choices []choice
	budget  int
}

const (
	stepsPerByte = 16
	// readsPerByte bounds how often All has regexp read the text.
	readsPerByte = 16
	freeSteps    = 8192
)

// budgetFor grows with the pattern, as does what regexp would take for each byte.
func (p *Pattern) budgetFor(text []byte) int {
	return freeSteps + (stepsPerByte+min(len(p.steps)/8, 4*stepsPerByte))*len(text)
}

// Find returns the start and end of the first match and of each named group, -1 for a
// group that took no part, or nil. They are valid until the next call.
func (m *Matcher) Find(p *Pattern, text []byte) []int {
	if !p.MayMatch(text) {
		return nil
	}
	m.budget = p.budgetFor(text)
	if found := m.search(&p.program, text, 0); m.budget >= 0 {
		return found
	}
	return p.whole.FindSubmatchIndex(text)
}

// All visits what Find returns for each match that is not empty.
func (m *Matcher) All(p *Pattern, text []byte, visit func(groups []int)) error {
	if !p.MayMatch(text) {
		return nil
	}
	m.budget = p.budgetFor(text)
	reads := freeSteps + readsPerByte*len(text)
	for from := 0; from < len(text); {
		var found []int
		if m.budget >= 0 {
			found = m.search(&p.program, text, from)
		}
		if m.budget < 0 {
			if found = p.findCounting(text, from, &reads); reads < 0 {
				return ErrTooSlow
			}
		}
		if found == nil {
			break
		}
		if from = found[1]; found[0] < from {
			visit(found)
		} else {
			_, size := utf8.DecodeRune(text[from:])
			from += size
		}
	}
	return nil
}

// findCounting takes the bytes that it reads from reads.
func (p *Pattern) findCounting(text []byte, from int, reads *int) []int {
	_, before := utf8.DecodeLastRune(text[:from])
	reader := bytes.NewReader(text[from-before:])
	defer func() { *reads -= int(reader.Size()) - reader.Len() }()
	if from == 0 {
		return p.whole.FindReaderSubmatchIndex(reader)
	}
	found := p.later.FindReaderSubmatchIndex(reader)
	if found == nil {
		return nil
	}
	for i, place := range found {
		if place >= 0 {
			found[i] += from - before
		}
	}
	return found[2:]
}
