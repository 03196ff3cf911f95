// Package when compiles conditions on events. The language is expr's
// (https://expr-lang.org), and its names are the event's fields.
//
// A condition reads only the fields that it needs, in place. Its time is linear in
// the event: what could take longer does not compile.
package when

import (
	"errors"
	"fmt"
	"strings"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"spillway/internal/event"
	"spillway/internal/fields"
	"spillway/internal/match"
)

// ErrFailed is the only error of an evaluation. The library's quote the event.
var ErrFailed = errors.New("the expression failed: a field is absent or of another type")

// Condition is a compiled expression, and a value in the config. The zero value
// holds for every event. Any number of goroutines may share one.
type Condition struct {
	text string
	test test
}

type test func(*Evaluator, *fields.Doc) (bool, error)

// Compile reads an expression. Its error quotes none of it.
func Compile(text string) (Condition, error) {
	return compile(text, true)
}

func compile(text string, shortcuts bool) (Condition, error) {
	tree, err := parser.Parse(text)
	if err != nil {
		return Condition{}, describe(err)
	}
	c := compiler{source: tree.Source, shortcuts: shortcuts}
	if err := c.resolve(&tree.Node); err != nil {
		return Condition{}, describe(err)
	}
	test, err := c.compile(tree.Node)
	if err != nil {
		return Condition{}, describe(err)
	}
	return Condition{text, test}, nil
}

func describe(err error) error {
	located, ok := errors.AsType[*file.Error](err)
	if !ok {
		return fmt.Errorf("not a valid expression: %w", err)
	}
	problem := located.Message
	if i := strings.IndexAny(problem, "\"`"); i >= 0 {
		problem = strings.TrimRight(problem[:i], "(: ")
	}
	return fmt.Errorf("not a valid expression at character %d: %s", located.From+1, problem)
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Condition) UnmarshalText(text []byte) (err error) {
	*c, err = Compile(string(text))
	return err
}

func (c Condition) String() string { return c.text }

// IsZero reports whether there is no expression.
func (c Condition) IsZero() bool { return c.test == nil }

// Evaluator evaluates conditions. The zero value is ready. It serves one
// goroutine, and is worth keeping.
type Evaluator struct {
	own     fields.Doc
	current *fields.Doc
	vm      vm.VM
	matcher match.Matcher
}

// Matches reports whether c holds for e. If c fails, it does not.
func (v *Evaluator) Matches(c *Condition, e *event.Event) (bool, error) {
	v.own.Reset(e)
	return v.Holds(c, &v.own)
}

// Holds is Matches for an event that may have been edited.
func (v *Evaluator) Holds(c *Condition, d *fields.Doc) (bool, error) {
	if c.test == nil {
		return true, nil
	}
	return c.test(v, d)
}
