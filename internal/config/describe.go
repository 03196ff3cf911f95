package config

import (
	"encoding"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Form is how a value is written.
type Form string

// The forms.
const (
	FormText     Form = "text"
	FormNumber   Form = "whole number"
	FormBool     Form = "true or false"
	FormSize     Form = "size"
	FormDuration Form = "duration"
	FormName     Form = "name"
	FormListen   Form = "host:port"
	FormURL      Form = "URL"
	FormSecret   Form = "secret"
	FormLiteral  Form = "any single value"
	FormSwitch   Form = "switch"
	FormList     Form = "list"
	FormMap      Form = "mapping"
	FormStruct   Form = "keys"
	FormTyped    Form = "typed"
)

var namedForms = map[reflect.Type]Form{
	reflect.TypeFor[Size](): FormSize, reflect.TypeFor[Duration](): FormDuration, reflect.TypeFor[Name](): FormName,
	reflect.TypeFor[Listen](): FormListen, reflect.TypeFor[URL](): FormURL, reflect.TypeFor[Switch](): FormSwitch,
	reflect.TypeFor[Secret](): FormSecret, reflect.TypeFor[Token](): FormSecret,
}

// Setting describes what Load takes at one place in the file.
type Setting struct {
	Key  string // or, among Fields of FormTyped, the value of "type"
	Form Form
	Type reflect.Type

	Default, Min, Max           string
	Required, Single, Shorthand bool
	// Choices are all that it takes. Examples are what a type names when it refuses a value.
	Choices, Examples []string

	Fields []*Setting // of FormStruct and FormTyped
	Item   *Setting   // of FormList and FormMap
	ByName bool       // the keys of FormMap are Names
}

// Describe returns what Load takes for a T.
func Describe[T any](types ...Types) *Setting {
	return describe("", reflect.TypeFor[T](), `required:"true"`, types)
}

// describe has the cases of decode, in their order.
func describe(key string, of reflect.Type, tag reflect.StructTag, types []Types) *Setting {
	if of.Kind() == reflect.Pointer {
		of = of.Elem()
	}
	s := &Setting{
		Key: key, Form: namedForms[of], Type: of, Default: tag.Get("default"), Min: tag.Get("min"), Max: tag.Get("max"),
		Required: tag.Get("required") != "", Single: tag.Get("single") != "", Shorthand: tag.Get("shorthand") != "",
		Choices: strings.Fields(tag.Get("oneof")),
	}
	item := func(of reflect.Type) *Setting { return describe("", of, `required:"true"`, types) }
	text, isText := reflect.New(of).Interface().(encoding.TextUnmarshaler)
	switch kind := of.Kind(); {
	case s.Form != "":
	case reflect.PointerTo(of).Implements(reflect.TypeFor[Literal]()):
		s.Form = FormLiteral
	case isText:
		s.Form = FormText
		if err := text.UnmarshalText([]byte("?")); err != nil {
			s.Examples = alternatives(err.Error())
		}
	case kind == reflect.String:
		s.Form = FormText
	case kind == reflect.Int:
		s.Form = FormNumber
	case kind == reflect.Bool:
		s.Form = FormBool
	case kind == reflect.Struct:
		s.Form = FormStruct
		for _, field := range fieldsOf(of) {
			s.Fields = append(s.Fields, describe(keyOf(field), field.Type, field.Tag, types))
		}
	case kind == reflect.Interface:
		s.Form = FormTyped
		structs := structsFor(of, types)
		for _, name := range slices.Sorted(maps.Keys(structs)) {
			s.Fields = append(s.Fields, describe(name, structs[name], `required:"true"`, types))
		}
	case of.Implements(reflect.TypeFor[pairs]()):
		s.Form, s.Item = FormMap, item(of.Elem().Field(1).Type)
	case kind == reflect.Slice:
		s.Form, s.Item = FormList, item(of.Elem())
	case kind == reflect.Map:
		s.Form, s.Item, s.ByName = FormMap, item(of.Elem()), of.Key() == reflect.TypeFor[Name]()
	default:
		panic(fmt.Sprintf("BUG: %s cannot be a setting", of))
	}
	return s
}

// NamePattern is the regular expression of a Name.
func NamePattern() string { return validName.String() }

// EachTLS yields every tls that loaded settings hold, with its dotted key.
func EachTLS[T any](settings *T) iter.Seq2[string, *TLS] {
	return func(yield func(string, *TLS) bool) { eachTLS(reflect.ValueOf(settings), "", yield) }
}

func eachTLS(v reflect.Value, path string, yield func(string, *TLS) bool) bool {
	more := true
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if t, ok := v.Interface().(*TLS); ok && t != nil {
			return yield(path, t)
		}
		return eachTLS(v.Elem(), path, yield)
	case reflect.Struct:
		for _, field := range fieldsOf(v.Type()) {
			more = more && eachTLS(v.FieldByIndex(field.Index), join(path, keyOf(field)), yield)
		}
	case reflect.Slice:
		for i := range v.Len() {
			more = more && eachTLS(v.Index(i), fmt.Sprintf("%s[%d]", path, i), yield)
		}
	case reflect.Map:
		for _, key := range slices.SortedFunc(v.Seq(), func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) }) {
			more = more && eachTLS(v.MapIndex(key), join(path, key.String()), yield)
		}
	}
	return more
}
