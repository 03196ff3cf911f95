package when

import (
	"bytes"
	"cmp"

	"github.com/expr-lang/expr/ast"

	"spillway/internal/fields"
	"spillway/internal/match"
)

// The library's machine allocates for each field, and panics to fail. So the usual
// shapes, a field against constants, run without it. A test holds them to its answers.

func (c *compiler) compile(node ast.Node) (test, error) {
	if !c.shortcuts {
		return c.program(node)
	}
	switch n := node.(type) {
	case *ast.UnaryNode:
		if n.Operator == "not" || n.Operator == "!" {
			inner, err := c.compile(n.Node)
			return negate(inner), err
		}
	case *ast.BinaryNode:
		if decisive, joins := decisiveOf[n.Operator]; joins {
			return c.join(n, decisive)
		}
		if path := pathOf(n.Left); path != nil {
			if test := compare(path, n.Operator, n.Right); test != nil {
				return test, nil
			}
		}
	}
	return c.program(node)
}

// decisiveOf is the left side's answer that makes the right side's needless.
var decisiveOf = map[string]bool{"and": false, "&&": false, "or": true, "||": true}

func (c *compiler) join(n *ast.BinaryNode, decisive bool) (test, error) {
	left, leftErr := c.compile(n.Left)
	right, rightErr := c.compile(n.Right)
	return func(v *Evaluator, d *fields.Doc) (bool, error) {
		if holds, err := left(v, d); err != nil || holds == decisive {
			return holds, err
		}
		return right(v, d)
	}, cmp.Or(leftErr, rightErr)
}

func negate(inner test) test {
	return func(v *Evaluator, d *fields.Doc) (bool, error) {
		holds, err := inner(v, d)
		return !holds && err == nil, err
	}
}

var (
	textTests = map[string]func(text, part []byte) bool{"contains": bytes.Contains, "startsWith": bytes.HasPrefix, "endsWith": bytes.HasSuffix}
	// orders has the answers for less, equal and more.
	orders = map[string][3]bool{"<": {true, false, false}, "<=": {true, true, false}, ">": {false, false, true}, ">=": {false, true, true}}
)

// compare returns nil if it has no shortcut.
func compare(path *fields.Path, operator string, right ast.Node) test {
	if list, ok := right.(*ast.ArrayNode); ok && operator == "in" {
		return among(path, list.Nodes)
	}
	k, ok := constantOf(right)
	answers, isOrder := orders[operator]
	switch {
	case !ok:
	case operator == "==":
		return among(path, []ast.Node{right})
	case operator == "!=":
		return negate(among(path, []ast.Node{right}))
	case isOrder && (k.of == fields.String || k.of == fields.Number):
		return func(_ *Evaluator, d *fields.Doc) (bool, error) {
			value := d.Get(path)
			if value.Type() != k.of {
				return false, ErrFailed
			}
			return answers[1+k.order(d.Text(value))], nil
		}
	case k.of != fields.String:
	case textTests[operator] != nil:
		holds := textTests[operator]
		return onText(path, func(_ *Evaluator, text []byte) bool { return holds(text, k.text) })
	case operator == "matches":
		if pattern, err := match.Compile(string(k.text)); err == nil {
			return onText(path, func(v *Evaluator, text []byte) bool { return v.matcher.Find(pattern, text) != nil })
		}
	}
	return nil
}

func onText(path *fields.Path, holds func(v *Evaluator, text []byte) bool) test {
	return func(v *Evaluator, d *fields.Doc) (bool, error) {
		switch value := d.Get(path); value.Type() {
		case fields.Null:
			return false, nil
		case fields.String:
			return holds(v, d.Text(value)), nil
		}
		return false, ErrFailed
	}
}

func among(path *fields.Path, nodes []ast.Node) test {
	constants := make([]constant, len(nodes))
	for i, node := range nodes {
		var ok bool
		if constants[i], ok = constantOf(node); !ok {
			return nil
		}
	}
	return func(_ *Evaluator, d *fields.Doc) (bool, error) {
		value := d.Get(path)
		of, text := value.Type(), d.Text(value)
		for i := range constants {
			if k := &constants[i]; k.of == of && k.order(text) == 0 {
				return true, nil
			}
		}
		return false, nil
	}
}

type constant struct {
	of   fields.Type
	text []byte
	number
}

func constantOf(node ast.Node) (constant, bool) {
	switch n := node.(type) {
	case *ast.NilNode:
		return constant{of: fields.Null}, true
	case *ast.StringNode:
		return constant{of: fields.String, text: []byte(n.Value)}, true
	case *ast.BoolNode:
		return constant{of: fields.Bool, text: []byte(n.String())}, true
	case *ast.IntegerNode:
		return constant{of: fields.Number, number: number{n.Value, float64(n.Value), true}}, true
	case *ast.FloatNode:
		return constant{of: fields.Number, number: number{real: n.Value}}, true
	}
	return constant{}, false
}

// order compares the text of a value of k's type with k.
func (k *constant) order(text []byte) int {
	if k.of != fields.Number {
		return bytes.Compare(text, k.text)
	}
	n := parseNumber(text)
	if n.isWhole && k.isWhole {
		return cmp.Compare(n.whole, k.whole)
	}
	return cmp.Compare(n.real, k.real)
}
