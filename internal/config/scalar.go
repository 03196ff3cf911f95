package config

import (
	"encoding"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (d *decoder) decodeScalar(node *yaml.Node, v reflect.Value, path string, tag reflect.StructTag) {
	// The default comes first, so that a faulty value causes no further faults.
	if text, ok := tag.Lookup("default"); ok {
		d.values.note(path, text, mustParse(text, v))
	}
	if node == nil {
		return
	}
	if node.Kind != yaml.ScalarNode {
		d.fault(path, "must be a single value, not a list or a mapping")
		return
	}
	value := reflect.New(v.Type()).Elem()
	text, err := d.expand(node.Value)
	if d.written[path] = text; err == nil {
		err = parseWithin(text, value, tag)
	}
	if err != nil {
		d.fault(path, "%v", err)
		return
	}
	if token, ok := value.Addr().Interface().(*Token); ok {
		token.follow(node.Value)
		text = node.Value // it follows its file with no reload
	}
	v.Set(value)
	d.values.note(path, text, v)
}

func parseWithin(text string, v reflect.Value, tag reflect.StructTag) error {
	if text == "" {
		return errors.New("is empty")
	}
	if choices := strings.Fields(tag.Get("oneof")); len(choices) > 0 {
		if text = strings.ToLower(text); !slices.Contains(choices, text) {
			return fmt.Errorf("must be one of: %s", strings.Join(choices, ", "))
		}
	}
	if err := parse(text, v); err != nil {
		return err
	}
	bound := reflect.New(v.Type()).Elem()
	if limit := tag.Get("min"); limit != "" && v.Int() < mustParse(limit, bound).Int() {
		return fmt.Errorf("must be at least %s", limit)
	}
	if limit := tag.Get("max"); limit != "" && v.Int() > mustParse(limit, bound).Int() {
		return fmt.Errorf("must be at most %s", limit)
	}
	return nil
}

func parse(text string, v reflect.Value) error {
	if unmarshaler, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return unmarshaler.UnmarshalText([]byte(text))
	}
	switch v.Kind() {
	case reflect.Int:
		n, err := strconv.Atoi(text)
		if err != nil {
			return errors.New("must be a whole number")
		}
		v.SetInt(int64(n))
	case reflect.Bool:
		b, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("must be true or false")
		}
		v.SetBool(b)
	default:
		v.SetString(text)
	}
	return nil
}

func mustParse(text string, v reflect.Value) reflect.Value {
	if err := parse(text, v); err != nil {
		panic(fmt.Sprintf("BUG: struct tag %q: %v", text, err))
	}
	return v
}

var reference = regexp.MustCompile(`\$?\$\{[^}]*\}?`)

// expand reads in ${VAR} and ${file:PATH}; $${ stands for a plain ${. It works
// on one parsed value, so what is read in can never become YAML.
func expand(text string) (expanded string, err error) {
	expanded = reference.ReplaceAllStringFunc(text, func(match string) string {
		if match[1] == '$' {
			return match[1:]
		}
		value, lookupErr := lookup(match)
		if err == nil {
			err = lookupErr
		}
		return value
	})
	return expanded, err
}

func lookup(match string) (string, error) {
	name, closed := strings.CutSuffix(match[len("${"):], "}")
	if !closed {
		return "", errors.New("has a ${ with no }; write $${ for a plain ${")
	}
	if path, ok := strings.CutPrefix(name, "file:"); ok {
		content, err := os.ReadFile(path)
		return strings.TrimSpace(strings.TrimPrefix(string(content), "\uFEFF")), err
	}
	value, ok := os.LookupEnv(name)
	if !ok {
		return "", fmt.Errorf("the environment variable %s is not set", printable(name))
	}
	return value, nil
}
