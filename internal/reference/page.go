package reference

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"spillway/internal/config"
)

const preface = `# Config reference

Every key, with its form and its default. Each links to its meaning. [Configuration](configuration.md#values) says how values
are written, and how this page is [generated](configuration.md#the-schema-and-the-reference); do not edit it.
`

type section struct {
	title string
	of    *config.Setting
}

// pager gives a section to each type of source and destination, and to each group of keys that has several uses.
type pager struct {
	*Reference
	strings.Builder
	uses           map[reflect.Type]int
	typed, grouped []section
}

// Markdown returns the reference page.
func (r *Reference) Markdown() []byte {
	p := &pager{Reference: r, uses: map[reflect.Type]int{}}
	p.count(r.root)
	p.WriteString(preface)
	p.section(section{"The node", r.root})
	for _, s := range p.typed {
		p.section(s)
	}
	for i := 0; i < len(p.grouped); i++ { // a group may hold another
		p.section(p.grouped[i])
	}
	return []byte(p.String())
}

func (p *pager) count(s *config.Setting) {
	if s.Item != nil {
		p.count(s.Item)
	} else if p.uses[s.Type]++; p.uses[s.Type] == 1 {
		for _, field := range s.Fields {
			p.count(field)
		}
	}
}

func (p *pager) section(s section) {
	fmt.Fprintf(p, "\n## %s\n\n| Key | Takes | Default |\n| --- | --- | --- |\n", s.title)
	p.fields(s.of, "")
}

func (p *pager) fields(of *config.Setting, prefix string) {
	for _, s := range of.Fields {
		key, inner, value := "`"+prefix+s.Key+"`", cmp.Or(s.Item, s), ""
		if r, ok := p.rows[s]; ok {
			key = "[" + key + "](" + r.link() + ")"
		}
		if s.Required {
			value = "required "
		} else if s.Default != "" {
			value = "`" + s.Default + "` "
		}
		fmt.Fprintf(p, "| %s | %s | %s|\n", key, p.takes(s, s.Key), value)
		if inner.Form == config.FormStruct && p.uses[inner.Type] == 1 {
			p.fields(inner, prefix+s.Key+map[config.Form]string{config.FormList: "[]", config.FormMap: ".NAME"}[s.Form]+".")
		}
	}
}

// takes words the form of s, and notes the sections that it links to.
func (p *pager) takes(s *config.Setting, key string) string {
	link := func(text, title string) string { return "[" + text + "](#" + anchorOf(title) + ")" }
	text := string(s.Form)
	switch choices := slices.Concat(s.Choices, s.Examples); {
	case len(choices) > 0:
		return "`" + strings.Join(choices, "`, `") + "`"
	case s.Form == config.FormList && s.Single:
		return "one or a list: " + p.takes(s.Item, key)
	case s.Item != nil:
		return text + ": " + p.takes(s.Item, key)
	case s.Form == config.FormTyped:
		var links []string
		for _, variant := range s.Fields {
			title := fmt.Sprintf("`%s` of type `%s`", key, variant.Key)
			p.typed, links = append(p.typed, section{title, variant}), append(links, link("`"+variant.Key+"`", title))
		}
		return "a `type` and its keys: " + strings.Join(links, ", ")
	case s.Form == config.FormStruct && p.uses[s.Type] > 1:
		if !slices.ContainsFunc(p.grouped, func(g section) bool { return g.of.Type == s.Type }) {
			p.grouped = append(p.grouped, section{"`" + key + "`", s})
		}
		return link(text, key)
	case s.Form == config.FormSwitch:
		return "true or false; on if it has no value"
	}
	if i := slices.IndexFunc(s.Fields, func(f *config.Setting) bool { return f.Shorthand }); i >= 0 {
		text += ", or the value of `" + s.Fields[i].Key + "` alone"
	}
	if s.Min != "" {
		text += ", at least `" + s.Min + "`"
	}
	if s.Max != "" {
		text += ", at most `" + s.Max + "`"
	}
	return text
}
