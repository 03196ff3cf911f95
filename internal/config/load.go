// Package config reads the YAML file into the settings structs of other
// packages, and reports every fault with its line and key. A fault never quotes
// a value, since any value may be a secret.
//
// Struct tags describe a setting:
//
//	yaml:"name"      its key; ",inline" merges a struct's keys into its parent's
//	default:"5GB"    its value when absent
//	required:"true"  it may not be absent or empty
//	min:"1" max:"9"  its range, for numbers, sizes and durations
//	oneof:"a b"      its choices, in any letter case
//	single:"true"    one value may stand for a list of it
//	shorthand:"true" its value alone may stand for its whole struct
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Fault is one mistake in the file.
type Fault struct {
	Line    int
	Key     string // dotted, as in sources.apps.listen
	Problem string
}

func (f Fault) Error() string {
	if f.Key == "" {
		return fmt.Sprintf("line %d: %s", f.Line, f.Problem)
	}
	return fmt.Sprintf("line %d: %s: %s", f.Line, f.Key, f.Problem)
}

// Faults is every mistake in the file, in the order of their lines.
type Faults []Fault

func (faults Faults) Error() string {
	lines := make([]string, len(faults))
	for i, f := range faults {
		lines[i] = f.Error()
	}
	return strings.Join(lines, "\n")
}

// Checker is a settings struct with rules that tags cannot state.
type Checker interface{ Check(c *Check) }

// Check takes the faults of one settings struct.
type Check struct {
	decoder *decoder
	path    string
}

// Fault reports a problem with key, a dotted path below the struct being
// checked. A key that is already at fault is not reported again. A problem that
// lists what is allowed ("one of: a, b", "there is a, b") gets the nearest as a suggestion.
func (c *Check) Fault(key, format string, args ...any) {
	c.decoder.fault(join(c.path, key), format, args...)
}

// Types says which struct each value of a "type" key stands for, wherever the
// settings hold a given interface.
type Types struct {
	of      reflect.Type
	structs map[string]reflect.Type
}

// TypesOf makes Types from a nil pointer to each struct that implements T.
func TypesOf[T any](examples map[string]T) Types {
	types := Types{of: reflect.TypeFor[T](), structs: map[string]reflect.Type{}}
	for name, example := range examples {
		types.structs[name] = reflect.TypeOf(example).Elem()
	}
	return types
}

// Load fills settings from a YAML document. Mistakes in it come back as Faults.
func Load[T any](document []byte, settings *T, types ...Types) error {
	return loadWith(document, settings, decoder{types: types})
}

func loadWith[T any](document []byte, settings *T, d decoder) error {
	parser := yaml.NewDecoder(bytes.NewReader(document))
	var root, extra yaml.Node
	if err := parser.Decode(&root); err != nil && !errors.Is(err, io.EOF) {
		return syntaxFault(err)
	}
	if err := parser.Decode(&extra); err != nil && !errors.Is(err, io.EOF) {
		return syntaxFault(err)
	}
	d.lines, d.values, d.written = map[string]int{"": 1}, Values{}, map[string]string{}
	if len(extra.Content) > 0 && !isNull(extra.Content[0]) {
		d.faults = Faults{{Line: extra.Line, Problem: "a second YAML document starts here; the config is one document"}}
	}
	var top *yaml.Node
	if len(root.Content) > 0 {
		top = root.Content[0]
	}
	d.decode(top, reflect.ValueOf(settings).Elem(), "", "")
	if len(d.faults) == 0 {
		return nil
	}
	slices.SortStableFunc(d.faults, func(a, b Fault) int { return cmp.Compare(a.Line, b.Line) })
	return d.faults
}

// Defaults returns a T as an empty config would give it, with required settings unset.
func Defaults[T any]() T {
	var settings T
	_ = Load(nil, &settings) // the only faults are the required settings
	return settings
}

func syntaxFault(err error) error {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	// The library quotes the anchor's name, which may be a password that starts with *.
	if before, _, found := strings.Cut(problem, "unknown anchor"); found {
		problem = before + "an alias has no anchor; a value that starts with * needs quotes"
	}
	return fmt.Errorf("not valid YAML: %s", problem)
}

func join(path, key string) string {
	if path == "" || key == "" || key[0] == '[' {
		return path + key
	}
	return path + "." + key
}
