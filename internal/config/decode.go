package config

import (
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decoder walks the YAML tree beside the settings. The library's own decoding
// names no keys in its errors, and quotes values in them.
type decoder struct {
	types  []Types
	lines  map[string]int // by dotted key
	faults Faults
	values Values
	// written has the text of each single value, for suggestions alone.
	written map[string]string
	// within is the structs that are being decoded, the outermost first.
	within []scope
	// foreign means that the document may read nothing in.
	foreign bool
}

type entry struct {
	key   string
	value *yaml.Node
	// stray marks a lone word between { and }, which is often the tail of a value with a comma.
	stray bool
}

func (d *decoder) fault(path, format string, args ...any) {
	if slices.ContainsFunc(d.faults, func(f Fault) bool { return f.Key == path }) {
		return
	}
	// An absent key is reported at the nearest key above it.
	above := path
	for d.lines[above] == 0 {
		above = above[:max(strings.LastIndexAny(above, ".["), 0)]
	}
	problem := fmt.Sprintf(format, args...)
	if meant := d.meantAt(path, alternatives(problem)); meant != "" {
		problem += "; did you mean " + meant + "?"
	}
	d.faults = append(d.faults, Fault{Line: d.lines[above], Key: path, Problem: problem})
}

// decode sets v from node, which is nil if the key is absent.
func (d *decoder) decode(node *yaml.Node, v reflect.Value, path string, tag reflect.StructTag) {
	if node != nil && node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if literal, ok := v.Addr().Interface().(Literal); ok && node != nil {
		d.decodeLiteral(node, literal, path)
		d.values.note(path, node.Tag+node.Value, v)
		return
	}
	if on, ok := v.Addr().Interface().(*Switch); ok && node != nil && isBare(node) {
		*on = true
		d.values.note(path, "", v)
		return
	}
	if node != nil && isNull(node) {
		node = nil
	}
	if tag.Get("required") != "" && (node == nil || node.Value == "" && len(node.Content) == 0) {
		d.fault(path, "is required")
		return
	}
	_, isText := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := v.Kind(); {
	case isText || kind == reflect.String || kind == reflect.Int || kind == reflect.Bool:
		d.decodeScalar(node, v, path, tag)
	case kind == reflect.Struct:
		d.decodeStruct(d.entries(d.longhand(node, v.Type(), path), path, 0), v, path)
	case kind == reflect.Interface:
		d.decodeTyped(d.entries(node, path, 0), v, path)
	case node == nil:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(node, v.Elem(), path, "")
	case v.Type().Implements(reflect.TypeFor[pairs]()):
		d.decodePairs(d.entries(node, path, 0), v, path)
	case kind == reflect.Slice && node.Kind == yaml.ScalarNode && tag.Get("single") != "":
		d.decodeList(&yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{node}}, v, path)
	case kind == reflect.Slice:
		d.decodeList(node, v, path)
	case kind == reflect.Map:
		d.decodeMap(d.entries(node, path, 0), v, path)
	}
}

// entries lists a mapping's keys, those merged in with << included.
func (d *decoder) entries(node *yaml.Node, path string, merges int) []entry {
	const maxMerges = 8 // an anchor can merge itself
	switch {
	case node == nil:
		return nil
	case node.Kind == yaml.AliasNode:
		return d.entries(node.Alias, path, merges)
	case node.Kind != yaml.MappingNode || merges > maxMerges:
		d.fault(path, "must be a mapping of keys to values")
		return nil
	}
	var entries []entry
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		default:
			keyPath := join(path, printable(key.Value))
			if merges == 0 || d.lines[keyPath] == 0 {
				d.lines[keyPath] = key.Line
			}
			if indexOf(entries, key.Value) >= 0 {
				d.fault(keyPath, "is given twice")
				continue
			}
			entries = append(entries, entry{key.Value, value, node.Style == yaml.FlowStyle && isNull(value) && value.Value == ""})
		}
	}
	for _, other := range merged {
		for _, e := range d.entries(other, path, merges+1) {
			if indexOf(entries, e.key) < 0 {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

func (d *decoder) decodeStruct(entries []entry, v reflect.Value, path string) {
	here := scope{path, fieldsOf(v.Type())}
	d.mend(entries, here.keys(), path)
	d.within = append(d.within, here)
	for _, field := range here.fields {
		d.decode(take(&entries, keyOf(field)), v.FieldByIndex(field.Index), join(path, keyOf(field)), field.Tag)
	}
	d.within = d.within[:len(d.within)-1]
	for _, e := range entries {
		d.unknown(e, here)
	}
	if checker, ok := v.Addr().Interface().(Checker); ok {
		checker.Check(&Check{decoder: d, path: path})
	}
}

// fieldsOf lists the fields of a struct that have a key, those of inlined structs included.
func fieldsOf(of reflect.Type) (fields []reflect.StructField) {
	for field := range of.Fields() {
		switch keyOf(field) {
		case "":
		case ",inline":
			for _, inner := range fieldsOf(field.Type) {
				inner.Index = slices.Concat(field.Index, inner.Index)
				fields = append(fields, inner)
			}
		default:
			fields = append(fields, field)
		}
	}
	return fields
}

func keyOf(field reflect.StructField) string { return field.Tag.Get("yaml") }

func (d *decoder) decodeTyped(entries []entry, v reflect.Value, path string) {
	structs := structsFor(v.Type(), d.types)
	names, typePath := slices.Sorted(maps.Keys(structs)), join(path, "type")
	d.mend(entries, []string{"type"}, path)
	var name string
	tag := reflect.StructTag(`required:"true" oneof:"` + strings.Join(names, " ") + `"`)
	d.decode(take(&entries, "type"), reflect.ValueOf(&name).Elem(), typePath, tag)
	// A misspelt type hides none of the faults beside it.
	if structType, ok := structs[cmp.Or(name, nearest(d.written[typePath], names))]; ok {
		settings := reflect.New(structType)
		d.decodeStruct(entries, settings.Elem(), path)
		v.Set(settings)
	}
}

func structsFor(of reflect.Type, types []Types) map[string]reflect.Type {
	return types[slices.IndexFunc(types, func(t Types) bool { return t.of == of })].structs
}

func (d *decoder) decodeList(node *yaml.Node, v reflect.Value, path string) {
	if node.Kind != yaml.SequenceNode {
		d.fault(path, "must be a list, as in [a, b]")
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		d.lines[itemPath] = item.Line
		d.decode(item, v.Index(i), itemPath, `required:"true"`)
	}
}

func (d *decoder) decodeMap(entries []entry, v reflect.Value, path string) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range entries {
		keyPath := join(path, printable(e.key))
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if err := parse(e.key, key); err != nil {
			d.fault(keyPath, "%v", err)
		}
		d.decode(e.value, value, keyPath, `required:"true"`)
		v.SetMapIndex(key, value)
	}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func indexOf(entries []entry, key string) int {
	return slices.IndexFunc(entries, func(e entry) bool { return e.key == key })
}

func take(entries *[]entry, key string) *yaml.Node {
	i := indexOf(*entries, key)
	if i < 0 {
		return nil
	}
	value := (*entries)[i].value
	*entries = slices.Delete(*entries, i, i+1)
	return value
}

// printable keeps a key's control characters away from the terminal.
func printable(key string) string {
	quoted := strconv.Quote(key)
	if inner := quoted[1 : len(quoted)-1]; inner == key && key != "" {
		return key
	}
	return quoted
}
