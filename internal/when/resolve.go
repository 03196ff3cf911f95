package when

import (
	"errors"
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"

	"spillway/internal/fields"
)

// fieldFunction is what every name becomes a call of: $field($env, path).
const fieldFunction = "$field"

// exactFunction takes its place where all that matters of a number is its digits.
const exactFunction = "$exact"

// superlinear are the functions whose time can grow faster than their input.
var superlinear = []string{"reduce", "repeat", "uniq"}

type compiler struct {
	source    file.Source
	shortcuts bool
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

// resolve turns each dotted name into one lookup.
func (c *compiler) resolve(root *ast.Node) (err error) {
	refuse := func(at ast.Node, problem string) {
		if err == nil {
			err = &file.Error{Location: at.Location(), Message: problem}
		}
	}
	var variables []string
	callees := map[ast.Node]bool{}
	ast.Walk(root, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.VariableDeclaratorNode:
			variables = append(variables, n.Name)
		case *ast.CallNode:
			callees[n.Callee] = true
		}
	}))

	// The walk visits children first, so a name grows by a part at a time.
	names := map[ast.Node]string{}
	ast.Walk(root, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.IdentifierNode:
			if callees[n] && n.Value != "field" {
				refuse(n, "there is no such function")
			} else if !callees[n] && !slices.Contains(variables, n.Value) {
				names[n] = n.Value
			}
		case *ast.CallNode:
			if callee, ok := n.Callee.(*ast.IdentifierNode); ok && callee.Value == "field" {
				if name, ok := onlyString(n.Arguments); ok {
					names[n] = name
				} else {
					refuse(n, "field takes one name in quotes")
				}
			}
		case *ast.MemberNode:
			if part, ok := n.Property.(*ast.StringNode); ok && names[n.Node] != "" && !callees[n] {
				if names[n] = names[n.Node] + "." + part.Value; names[n.Node] == "$env" {
					names[n] = "." + part.Value
				}
				delete(names, n.Node)
			}
		case *ast.ChainNode:
			if name := names[n.Node]; name != "" {
				names[n] = name
				delete(names, n.Node)
			}
		}
	}))

	isOuter := func(n ast.Node) bool {
		identifier, ok := n.(*ast.IdentifierNode)
		return pathOf(n) != nil || ok && slices.Contains(variables, identifier.Value)
	}
	ast.Walk(root, visitor(func(node *ast.Node) {
		if name, ok := names[*node]; ok {
			path, pathErr := fields.ParsePath(name)
			if name == "$env" {
				pathErr = errors.New("$env needs a name in quotes after it")
			}
			if pathErr != nil {
				refuse(*node, pathErr.Error())
			}
			ast.Patch(node, &ast.CallNode{
				Callee:    &ast.IdentifierNode{Value: fieldFunction},
				Arguments: []ast.Node{&ast.IdentifierNode{Value: "$env"}, &ast.ConstantNode{Value: &path}},
			})
		} else if problem := slowness(*node, isOuter); problem != "" {
			refuse(*node, problem+", so that time stays linear in the event")
		}
		for _, operand := range exactOperands(*node) {
			if pathOf(operand) != nil {
				operand.(*ast.CallNode).Callee = &ast.IdentifierNode{Value: exactFunction}
			}
		}
	}))
	return err
}

func exactOperands(node ast.Node) []ast.Node {
	switch n := node.(type) {
	case *ast.BinaryNode:
		if (n.Operator == "==" || n.Operator == "!=") && pathOf(n.Left) != nil && pathOf(n.Right) != nil {
			return []ast.Node{n.Left, n.Right}
		}
	case *ast.BuiltinNode:
		if n.Name == "string" {
			return n.Arguments
		}
	}
	return nil
}

// slowness says what n must do without, if anything.
func slowness(node ast.Node, isOuter func(ast.Node) bool) string {
	switch n := node.(type) {
	case *ast.BinaryNode:
		if _, isText := n.Right.(*ast.StringNode); n.Operator == "matches" && !isText {
			return "matches takes only a pattern in quotes"
		}
		if n.Operator == ".." && ast.Find(n, isOuter) != nil {
			return "a range takes only numbers"
		}
	case *ast.BuiltinNode:
		if slices.Contains(superlinear, n.Name) {
			return n.Name + " is left out"
		}
		for _, argument := range n.Arguments {
			_, isFixed := n.Arguments[0].(*ast.ArrayNode)
			if _, repeats := argument.(*ast.PredicateNode); repeats && !isFixed && ast.Find(argument, isOuter) != nil {
				return "the test of each item of a field's list can read only that item"
			}
		}
	}
	return ""
}

func onlyString(nodes []ast.Node) (string, bool) {
	if len(nodes) == 1 {
		if text, ok := nodes[0].(*ast.StringNode); ok {
			return text.Value, true
		}
	}
	return "", false
}

// pathOf returns the field that a resolved node reads, if that is all it does.
func pathOf(node ast.Node) *fields.Path {
	if call, ok := node.(*ast.CallNode); ok && len(call.Arguments) == 2 {
		if constant, ok := call.Arguments[1].(*ast.ConstantNode); ok {
			path, _ := constant.Value.(*fields.Path)
			return path
		}
	}
	return nil
}
