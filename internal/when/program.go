package when

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strconv"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/checker"
	exprcompiler "github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/optimizer"
	"github.com/expr-lang/expr/parser"

	"spillway/internal/fields"
)

// program leaves node to the library's machine.
func (c *compiler) program(node ast.Node) (test, error) {
	config := conf.CreateNew()
	expr.Function(fieldFunction, readField)(config)
	expr.Function(exactFunction, readExactly)(config)
	tree := &parser.Tree{Node: node, Source: c.source}
	result, err := checker.Check(tree, config)
	if err != nil {
		return nil, err
	}
	if result != nil && result.Kind() != reflect.Bool && result.Kind() != reflect.Interface {
		return nil, errors.New("it must be true or false, as a comparison is")
	}
	if err := optimizer.Optimize(&tree.Node, config); err != nil {
		return nil, err
	}
	program, err := exprcompiler.Compile(tree, config)
	return func(v *Evaluator, d *fields.Doc) (bool, error) {
		v.current = d
		out, err := v.vm.Run(program, v)
		holds, isBool := out.(bool)
		if err != nil || !isBool {
			return false, ErrFailed
		}
		return holds, nil
	}, err
}

func readField(arguments ...any) (any, error) {
	d := arguments[0].(*Evaluator).current
	value := d.Get(arguments[1].(*fields.Path))
	switch text := d.Text(value); value.Type() {
	case fields.Null:
		return nil, nil
	case fields.String:
		return string(text), nil
	case fields.Bool:
		return text[0] == 't', nil
	case fields.Number:
		return parseNumber(text).value(), nil
	default:
		var nested any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		err := decoder.Decode(&nested)
		return withNumbers(nested), err
	}
}

// readExactly is readField, but gives the digits of a whole number that no int holds.
func readExactly(arguments ...any) (any, error) {
	d := arguments[0].(*Evaluator).current
	if value := d.Get(arguments[1].(*fields.Path)); value.Type() == fields.Number {
		if text := d.Text(value); !bytes.ContainsAny(text, ".eE") && !parseNumber(text).isWhole {
			return json.Number(text), nil
		}
	}
	return readField(arguments...)
}

func withNumbers(value any) any {
	switch v := value.(type) {
	case json.Number:
		return parseNumber([]byte(v)).value()
	case []any:
		for i, item := range v {
			v[i] = withNumbers(item)
		}
	case map[string]any:
		for key, member := range v {
			v[key] = withNumbers(member)
		}
	}
	return value
}

// number keeps all the digits of a whole one.
type number struct {
	whole   int
	real    float64
	isWhole bool
}

func (n number) value() any {
	if n.isWhole {
		return n.whole
	}
	return n.real
}

func parseNumber(text []byte) number {
	for _, c := range text {
		if c == '.' || c > '9' {
			goto real
		}
	}
	if whole, err := strconv.Atoi(string(text)); err == nil {
		return number{whole, float64(whole), true}
	}
real:
	value, _ := strconv.ParseFloat(string(text), 64) // out of range is infinite
	if math.Abs(value) == 1<<63 {
		value = math.Nextafter(value, 2*value) // or it would equal the largest ints, which round to that
	}
	return number{real: value}
}
