package reference

import (
	"bytes"
	"encoding/json"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"spillway/internal/config"
)

// schema is the part of JSON Schema, draft 7, that is in use. That draft is the one that all editors know.
type schema struct {
	Draft       string            `json:"$schema,omitempty"`
	Ref         string            `json:"$ref,omitempty"`
	Title       string            `json:"title,omitempty"`
	Description string            `json:"description,omitempty"`
	Type        types             `json:"type,omitempty"`
	Default     json.RawMessage   `json:"default,omitempty"`
	Enum        []json.RawMessage `json:"enum,omitempty"`
	Examples    []string          `json:"examples,omitempty"`
	Pattern     string            `json:"pattern,omitempty"`
	MinLength   int               `json:"minLength,omitempty"`
	Minimum     json.Number       `json:"minimum,omitempty"`
	Maximum     json.Number       `json:"maximum,omitempty"`

	Items         *schema            `json:"items,omitempty"`
	MinItems      int                `json:"minItems,omitempty"`
	Required      []string           `json:"required,omitempty"`
	Properties    map[string]*schema `json:"properties,omitempty"`
	Closed        *bool              `json:"additionalProperties,omitempty"`
	Patterned     map[string]*schema `json:"patternProperties,omitempty"`
	MinProperties int                `json:"minProperties,omitempty"`

	AnyOf []*schema `json:"anyOf,omitempty"`
	AllOf []*schema `json:"allOf,omitempty"`
	If    *schema   `json:"if,omitempty"`
	Then  *schema   `json:"then,omitempty"`

	Definitions map[string]*schema `json:"definitions,omitempty"`
}

type types []string

// readIn matches a value that holds ${..}, whose form is known only once it is loaded.
const readIn = `\$\{.+\}`

var patterns = map[config.Form]string{
	config.FormNumber:   `^[-+]?[0-9]+$`,
	config.FormBool:     `^(1|t|T|true|True|TRUE|0|f|F|false|False|FALSE)$`,
	config.FormSize:     `^(0|[0-9.]+ *([bB]|[kKmMgGtTpPeE][iI]?[bB]?)) *$`,
	config.FormDuration: `^(0|( *[0-9.]+ *([nNuUµμmM]?[sS]|[mMhHdD]))+) *$`,
	config.FormName:     config.NamePattern(),
	config.FormListen:   `:[0-9]+$`,
	config.FormURL:      `^[A-Za-z][A-Za-z0-9+.-]*://.`,
}

// Schema returns the JSON Schema. It knows each key by itself; rules between keys are left to validate.
func (r *Reference) Schema() []byte {
	b := builder{r, map[string]*schema{}}
	root := b.object(r.root)
	root.Draft, root.Title, root.Definitions = "http://json-schema.org/draft-07/schema#", "spillway", b.definitions
	root.Description = "The config of spillway, generated from its Go types and its manual."
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	_ = encoder.Encode(root) // it holds nothing that can fail
	return out.Bytes()
}

type builder struct {
	*Reference
	definitions map[string]*schema
}

var markdownLink = regexp.MustCompile(`\[([^\]]+)\]\([^)]*\)`)

func (b builder) of(s *config.Setting) *schema {
	value := b.value(s)
	if !s.Required && s.Form != config.FormLiteral { // a key with no value counts as absent
		if value.Type != nil {
			value.Type = append(value.Type, "null")
		} else {
			value = either(value, &schema{Type: types{"null"}})
		}
	}
	if r, ok := b.rows[s]; ok {
		meaning := strings.ReplaceAll(markdownLink.ReplaceAllString(r.meaning, "$1"), `\|`, "|")
		if value.Ref != "" { // which would hide all beside it
			value = &schema{AllOf: []*schema{value}}
		}
		value.Description = strings.TrimSpace(meaning + "\n\ndocs/" + r.link())
	}
	if s.Default != "" {
		value.Default = literal(s.Default)
	}
	return value
}

func (b builder) value(s *config.Setting) *schema {
	least := 0
	if s.Required {
		least = 1
	}
	switch s.Form {
	case config.FormTyped:
		return b.typed(s)
	case config.FormStruct:
		object := b.define(s.Type, b.object(s))
		if i := slices.IndexFunc(s.Fields, func(f *config.Setting) bool { return f.Shorthand }); i >= 0 {
			short := *s.Fields[i]
			if short.Item != nil {
				short = *short.Item
			}
			return either(object, scalar(&short))
		}
		return object
	case config.FormList:
		list := &schema{Type: types{"array"}, Items: b.of(s.Item), MinItems: least}
		if s.Single {
			return either(list, list.Items)
		}
		return list
	case config.FormMap:
		keys := ""
		if s.ByName {
			keys = config.NamePattern()
		}
		return &schema{Type: types{"object"}, Patterned: map[string]*schema{keys: b.of(s.Item)}, Closed: new(false), MinProperties: least}
	case config.FormSwitch:
		return either(scalar(&config.Setting{Form: config.FormBool}), &schema{Type: types{"object"}, Closed: new(false)})
	case config.FormLiteral:
		return &schema{Type: types{"string", "number", "boolean", "null"}}
	}
	return scalar(s)
}

func (b builder) object(s *config.Setting) *schema {
	object := &schema{Type: types{"object"}, Properties: map[string]*schema{}, Closed: new(false)}
	for _, field := range s.Fields {
		if object.Properties[field.Key] = b.of(field); field.Required {
			object.Required = append(object.Required, field.Key)
		}
	}
	return object
}

// typed leaves the other keys unchecked if the type is read in.
func (b builder) typed(s *config.Setting) *schema {
	typed := &schema{Type: types{"object"}, Required: []string{"type"}}
	var names []string
	for _, variant := range s.Fields {
		names = append(names, variant.Key)
		object := b.object(variant)
		object.Properties["type"] = &schema{}
		named := &schema{Type: types{"string"}, Pattern: anyCase(variant.Key)}
		typed.AllOf = append(typed.AllOf, &schema{
			If: &schema{Required: typed.Required, Properties: map[string]*schema{"type": named}}, Then: b.define(variant.Type, object),
		})
	}
	typed.Properties = map[string]*schema{"type": scalar(&config.Setting{Choices: names})}
	return typed
}

// define stores an object once. One type has several definitions if its uses differ in their meanings.
func (b builder) define(of reflect.Type, object *schema) *schema {
	name := path.Base(of.PkgPath()) + "." + of.Name()
	for b.definitions[name] != nil && !reflect.DeepEqual(b.definitions[name], object) {
		name += "_"
	}
	b.definitions[name] = object
	return &schema{Ref: "#/definitions/" + name}
}

// scalar follows the loader, which reads a value's text whatever YAML takes it for.
func scalar(s *config.Setting) *schema {
	if len(s.Choices) > 0 {
		listed := &schema{}
		for _, choice := range s.Choices {
			listed.Enum = append(listed.Enum, literal(choice))
		}
		return either(listed, &schema{Type: types{"string"}, Pattern: anyCase(s.Choices...) + "|" + readIn})
	}
	value := &schema{Type: types{"string"}}
	if pattern := patterns[s.Form]; pattern != "" {
		value.Pattern = pattern + "|" + readIn
	}
	switch s.Form {
	case config.FormNumber:
		value.Type, value.Minimum, value.Maximum = types{"integer", "string"}, json.Number(s.Min), json.Number(s.Max)
	case config.FormBool:
		value.Type, value.Minimum, value.Maximum = types{"boolean", "string", "integer"}, "0", "1"
	case config.FormSize, config.FormDuration:
		value.Type, value.Minimum, value.Maximum = types{"string", "integer"}, "0", "0" // only zero needs no unit
	case config.FormText, config.FormSecret, config.FormName:
		value.Type, value.MinLength, value.Examples = types{"string", "number", "boolean"}, 1, s.Examples
	}
	return value
}

func either(a, b *schema) *schema {
	if a.AnyOf != nil {
		return &schema{AnyOf: append(slices.Clone(a.AnyOf), b)}
	}
	return &schema{AnyOf: []*schema{a, b}}
}

// anyCase is a pattern for any of words. JSON Schema's patterns have no flags.
func anyCase(words ...string) string {
	var pattern strings.Builder
	for _, r := range strings.Join(words, "|") {
		if unicode.IsLower(r) {
			pattern.WriteString("[" + string(r) + string(unicode.ToUpper(r)) + "]")
		} else {
			pattern.WriteRune(r)
		}
	}
	return "^(" + pattern.String() + ")$"
}

// literal returns the JSON for what YAML makes of text.
func literal(text string) json.RawMessage {
	if json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return json.RawMessage(strconv.Quote(text))
}
