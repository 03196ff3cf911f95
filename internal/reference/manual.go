// Package reference makes the JSON Schema and the reference page of the config. Keys,
// forms, defaults and ranges come from the Go types. Meanings come from the tables of
// the manual, where each is written once.
package reference

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"spillway/internal/config"
)

// Page is the name of the generated page, which is no part of the hand-written manual.
const Page = "reference.md"

// Places says where in the manual to look for the rows of a type of source or
// destination, the best first. Each is a page, or a page#anchor. For the node's
// own keys, under is empty and of is the whole config.
type Places func(under string, of *config.Setting) []string

// Reference is the settings, each with its row in the manual.
type Reference struct {
	root *config.Setting
	rows map[*config.Setting]row
}

type row struct {
	page, anchor string
	key, value   string
	meaning      string
}

func (r row) link() string { return r.page + "#" + r.anchor }

// New fails for each setting that has no row "| `key` | `default` | meaning |" in its places.
func New(root *config.Setting, docs fs.FS, places Places) (*Reference, error) {
	manual, err := readRows(docs)
	if err != nil {
		return nil, err
	}
	m := matcher{Reference: &Reference{root, map[*config.Setting]row{}}, manual: manual, places: places}
	m.match(root, "", places("", root))
	return m.Reference, errors.Join(m.missing...)
}

type matcher struct {
	*Reference
	manual  []row
	places  Places
	missing []error
}

// match gives s its row, where key is how the manual writes it.
func (m *matcher) match(s *config.Setting, key string, places []string) {
	inner := s
	if s.Item != nil {
		inner = s.Item
	}
	// Keys that only hold others need no row.
	if found, ok := m.find(key, s.Default, places); ok {
		m.rows[s] = found
	} else if len(inner.Fields) == 0 {
		m.missing = append(m.missing, fmt.Errorf("no row for `%s` with the default %q in %s", key, s.Default, strings.Join(places, ", ")))
	}
	prefix := key + "."
	switch {
	case s.Type == reflect.TypeFor[config.TLS]():
		for _, field := range s.Fields {
			m.rows[field] = row{page: "configuration.md", anchor: "tls"}
		}
		return
	case s.Key == "steps":
		prefix, places = "", []string{"steps.md"}
	case key == "" || s.Form == config.FormMap:
		prefix = ""
	case s.Form == config.FormList:
		prefix = key + "[]."
	}
	for _, field := range inner.Fields {
		if inner.Form == config.FormTyped {
			m.match(field, "", m.places(key, field))
		} else {
			m.match(field, prefix+field.Key, places)
		}
	}
}

func (m *matcher) find(key, value string, places []string) (row, bool) {
	for _, place := range places {
		if i := slices.IndexFunc(m.manual, func(r row) bool {
			return r.key == key && (value == "" || r.value == value) && (place == r.page || place == r.link())
		}); i >= 0 {
			return m.manual[i], true
		}
	}
	return row{}, false
}

var (
	settingRow  = regexp.MustCompile("^\\| `([^`]+)` \\| (?:`([^`]*)` )?\\|(.*)\\|$")
	heading     = regexp.MustCompile(`^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
	// continuation starts a meaning that makes sense only after the row above it.
	continuation = regexp.MustCompile(`^(Likewise|or )`)
)

// Pages lists the hand-written pages of docs.
func Pages(docs fs.FS) (pages []string, err error) {
	err = fs.WalkDir(docs, ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") && path != Page {
			pages = append(pages, path)
		}
		return err
	})
	return pages, err
}

func readRows(docs fs.FS) (rows []row, err error) {
	pages, err := Pages(docs)
	if err != nil {
		return nil, err
	}
	for _, page := range pages {
		content, err := fs.ReadFile(docs, page)
		if err != nil {
			return nil, err
		}
		rows = append(rows, rowsOf(page, string(content))...)
	}
	return rows, nil
}

func rowsOf(page, content string) (rows []row) {
	var anchor string
	var inCode, inSettings bool
	for line := range strings.Lines(content) {
		line = strings.TrimSpace(line)
		inCode = inCode != strings.HasPrefix(line, "```")
		inSettings = strings.HasPrefix(line, "| Key | Default |") || inSettings && strings.HasPrefix(line, "|")
		if title := heading.FindStringSubmatch(line); title != nil && !inCode {
			anchor = anchorOf(title[1])
		} else if cells := settingRow.FindStringSubmatch(line); cells != nil && inSettings {
			r := row{page, anchor, cells[1], cells[2], strings.TrimSpace(cells[3])}
			if len(rows) > 0 && continuation.MatchString(r.meaning) {
				above := rows[len(rows)-1]
				r.meaning += fmt.Sprintf(" (after `%s`: %s)", above.key, above.meaning)
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func anchorOf(title string) string {
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}
