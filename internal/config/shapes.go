package config

import (
	"errors"
	"reflect"

	"go.yaml.in/yaml/v3"
)

// Pairs is a mapping whose order matters.
type Pairs[K, V any] []Pair[K, V]

// Pair is an entry of Pairs.
type Pair[K, V any] struct {
	Key   K
	Value V
}

func (Pairs[K, V]) isPairs() {}

type pairs interface{ isPairs() }

func (d *decoder) decodePairs(entries []entry, v reflect.Value, path string) {
	v.Set(reflect.MakeSlice(v.Type(), len(entries), len(entries)))
	for i, e := range entries {
		keyPath := join(path, printable(e.key))
		if err := parse(e.key, v.Index(i).Field(0)); err != nil {
			d.fault(keyPath, "%v", err)
		}
		d.decode(e.value, v.Index(i).Field(1), keyPath, `required:"true"`)
	}
}

// Literal is a setting that tells 5 from "5", and may be empty or null.
type Literal interface {
	// UnmarshalLiteral is given null as the text null, which is no string.
	UnmarshalLiteral(text string, isString bool) error
}

func (d *decoder) decodeLiteral(node *yaml.Node, literal Literal, path string) {
	text, err := d.expand(node.Value)
	switch {
	case node.Kind != yaml.ScalarNode:
		err = errors.New("must be a single value; text that begins with { or [ needs quotes")
	case err != nil:
	case isNull(node):
		err = literal.UnmarshalLiteral("null", false)
	default:
		err = literal.UnmarshalLiteral(text, node.Tag != "!!int" && node.Tag != "!!float" && node.Tag != "!!bool")
	}
	if err != nil {
		d.fault(path, "%v", err)
	}
}

// Switch is a key that needs no value: it is on if it has none, {} or true.
type Switch bool

func isBare(node *yaml.Node) bool {
	return isNull(node) || node.Kind == yaml.MappingNode && len(node.Content) == 0
}

// longhand returns the mapping that a single value stands for, if the struct has a shorthand.
func (d *decoder) longhand(node *yaml.Node, of reflect.Type, path string) *yaml.Node {
	if node == nil || node.Kind != yaml.ScalarNode {
		return node
	}
	for field := range of.Fields() {
		if field.Tag.Get("shorthand") != "" {
			key := &yaml.Node{Kind: yaml.ScalarNode, Value: field.Tag.Get("yaml"), Line: d.lines[path]}
			return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, node}}
		}
	}
	return node
}

// Failed reports whether any key of the struct being checked is at fault already.
func (c *Check) Failed() bool {
	for _, f := range c.decoder.faults {
		if n := len(c.path); n == 0 || len(f.Key) > n && f.Key[:n] == c.path && (f.Key[n] == '.' || f.Key[n] == '[') {
			return true
		}
	}
	return false
}
