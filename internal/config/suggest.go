package config

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/hbollon/go-edlib"
)

const maxEdits = 3

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

// nearest returns the candidate that word is most likely a slip for, or "" if none is close.
func nearest(word string, candidates []string) (meant string) {
	plain := func(text string) string { return withoutSeparators.Replace(strings.ToLower(text)) }
	word = plain(word)
	limit := min(max(len(word)/3, 1), maxEdits)
	for _, candidate := range candidates {
		other := plain(candidate)
		if word == "" || len(word) > len(other)+limit {
			continue
		}
		if edits := edlib.OSADamerauLevenshteinDistance(word, other); edits <= limit && edits < len(other) {
			meant, limit = candidate, edits-1
		}
	}
	return meant
}

var (
	allowedList   = regexp.MustCompile(`(?:one of:?|there is|must be) ((?:[\w:-]+(?:, | or ))*[\w:-]+)(?:$|;)`)
	listSeparator = regexp.MustCompile(`, | or `)
)

// alternatives returns the allowed words that a problem lists, if it does.
func alternatives(problem string) []string {
	list := allowedList.FindStringSubmatch(problem)
	if list == nil {
		return nil
	}
	return listSeparator.Split(list[1], -1)
}

// meantAt returns the allowed word nearest to the value at path, or to a wrong item of the list there.
func (d *decoder) meantAt(path string, allowed []string) string {
	word := d.written[path]
	for i := 0; word == "" || slices.Contains(allowed, word); i++ {
		var listed bool
		if word, listed = d.written[fmt.Sprintf("%s[%d]", path, i)]; !listed {
			return ""
		}
	}
	return nearest(word, allowed)
}

// scope is a struct at its place in the file.
type scope struct {
	path   string
	fields []reflect.StructField
}

func (s scope) keys() (keys []string) {
	for _, field := range s.fields {
		keys = append(keys, keyOf(field))
	}
	return keys
}

// holders returns the keys of s that key belongs directly under. It may be dotted, as in the manual.
func (s scope) holders(key string) (holders []string) {
	for _, field := range s.fields {
		of := field.Type
		for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
			of = of.Elem()
		}
		if of.Kind() == reflect.Struct && slices.Contains(scope{fields: fieldsOf(of)}.keys(), strings.TrimPrefix(key, keyOf(field)+".")) {
			holders = append(holders, keyOf(field))
		}
	}
	return holders
}

// mend reports each misspelt key and then reads it as it was meant, so that its value
// is checked too and the right key is not reported as missing.
func (d *decoder) mend(entries []entry, known []string, path string) {
	for i, e := range entries {
		if slices.Contains(known, e.key) || holdsValue(e.key) {
			continue
		}
		if meant := nearest(e.key, known); meant != "" && indexOf(entries, meant) < 0 {
			keyPath := join(path, printable(e.key))
			d.fault(keyPath, "unknown key; did you mean %s?", meant)
			entries[i].key, d.lines[join(path, meant)] = meant, d.lines[keyPath]
		}
	}
}

// valueMarks end the key in what YAML takes for one long key, such as token:abc.
const valueMarks = ":= "

func holdsValue(key string) bool { return strings.ContainsAny(key, valueMarks) }

// unknown reports a key that mend could not place.
func (d *decoder) unknown(e entry, here scope) {
	keyPath, keys := join(here.path, printable(e.key)), here.keys()
	unnamed := func(key, problem string) {
		d.faults = append(d.faults, Fault{Line: d.lines[keyPath], Key: key, Problem: problem})
	}
	var above scope
	if len(d.within) > 0 {
		above = d.within[len(d.within)-1]
	}
	switch holders, meant := here.holders(e.key), nearest(e.key, keys); {
	case holdsValue(e.key):
		key := nearest(e.key[:strings.IndexAny(e.key, valueMarks)], keys)
		unnamed(join(here.path, key), "a key needs a colon and a space before its value")
	case len(holders) > 0:
		d.fault(keyPath, "unknown key here; it belongs under %s, as in %s", english.WordSeries(holders, "or"), here.example(holders[0], e.key))
	case slices.Contains(above.keys(), e.key) && above.path == "":
		d.fault(keyPath, "unknown key here; it belongs at the top level")
	case slices.Contains(above.keys(), e.key):
		d.fault(keyPath, "unknown key here; it belongs directly under %s", above.path)
	case meant != "":
		d.fault(keyPath, "unknown key; did you mean %s, which is also given?", meant)
	case e.stray:
		unnamed(here.path, "has a word that is no key; inside { }, a value with a comma needs quotes, and a list needs [ ]")
	default:
		d.fault(keyPath, "unknown key; the keys here are %s", strings.Join(keys, ", "))
	}
}

func (s scope) example(holder, key string) string {
	inner := "{" + strings.TrimPrefix(key, holder+".") + ": ..}"
	if s.fields[slices.Index(s.keys(), holder)].Type.Kind() == reflect.Slice {
		inner = "[" + inner + "]"
	}
	return holder + ": " + inner
}
