package steps

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"hash"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"spillway/internal/config"
	"spillway/internal/fields"
	"spillway/internal/match"
)

// Mask hides what a pattern finds, or all of some fields.
type Mask struct {
	Pattern  []string       `yaml:"pattern" single:"true" shorthand:"true"`
	Regex    *match.Pattern `yaml:"regex"`
	Fields   []Removable    `yaml:"fields" single:"true"`
	KeepLast int            `yaml:"keep_last" min:"0"`
	With     string         `yaml:"with"`
	HashKey  config.Secret  `yaml:"hash_key"`

	finders  []finder
	shortest int
}

// finder appends the spans of text that hold a secret. It finds the same in a text that is part of JSON.
type finder func(spans []span, text []byte) []span

var builtIn = map[string]struct {
	find     finder
	shortest int
}{"card": {findCards, minCard}, "email": {findEmails, len("a@b.c")}, "ipv4": {findIPv4s, minIPv4}}

// secretGroup is the part of a regex's match that is hidden, if it has one.
const secretGroup = "secret"

// Check implements config.Checker.
func (m *Mask) Check(c *config.Check) {
	if m.shortest = math.MaxInt; m.Regex != nil || len(m.Pattern) == 0 {
		m.shortest = 1
	}
	for _, name := range m.Pattern {
		if pattern, ok := builtIn[strings.ToLower(name)]; ok {
			m.finders, m.shortest = append(m.finders, pattern.find), min(m.shortest, pattern.shortest)
		} else {
			c.Fault("pattern", "must be card, email or ipv4; regex takes one of your own")
		}
	}
	for _, field := range m.Fields {
		if field.IsTime() {
			c.Fault("fields", "meta.time cannot be masked; remove it")
		}
	}
	switch {
	case c.Failed():
	case len(m.Pattern) == 0 && m.Regex == nil && len(m.Fields) == 0:
		c.Fault("", "needs a pattern, a regex or fields")
	case m.HashKey != "" && (m.With != "" || m.KeepLast > 0):
		c.Fault("hash_key", "goes with neither with nor keep_last")
	}
}

// masker implements fields.Masker.
type masker struct {
	*Mask
	hash hash.Hash // nil without a key
	// keyed is the ways in which the regex may expect a key to be written before its value.
	keyed [][3]string

	// For one call of apply.
	blanks  bool // nothing of a secret is to stay, not even its hash
	failure error

	matcher match.Matcher
	views   views
	spans   []span
	edits   []fields.Edit
	with    []byte // behind edits
	member  []byte
	plain   []byte
}

func (m *Mask) newAction(string) action {
	k := &masker{Mask: m}
	if m.HashKey != "" {
		k.hash = newHash(m.HashKey)
	}
	has := func(parts ...string) bool {
		return m.Regex != nil && slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(m.Regex.String(), part) })
	}
	if has(`"`) {
		k.keyed = append(k.keyed, [3]string{`"`, `":"`, `"`}, [3]string{`"`, `":`, ``}, [3]string{``, `="`, `"`})
	}
	if has(`=`, `\W`) {
		k.keyed = append(k.keyed, [3]string{``, `=`, ``})
	}
	if has(`: `, `:\s`) {
		k.keyed = append(k.keyed, [3]string{``, `: `, ``})
	}
	return k
}

func (m *masker) apply(d *fields.Doc) error {
	if m.failure = nil; len(m.Fields) == 0 {
		d.Mask(m)
	}
	for i := range m.Fields {
		d.MaskField(&m.Fields[i].Path, m)
	}
	m.trim()
	return m.failure
}

// blank is apply for an event of which it is not known whether it is to be masked.
func (m *masker) blank(d *fields.Doc) {
	m.blanks = true
	_ = m.apply(d) // a failure blanks more
	m.blanks = false
}

// conceal is blank for an event whose fields may not have been parsed or renamed yet.
func (m *masker) conceal(d *fields.Doc) {
	if m.blanks = true; !m.hidesAll() {
		d.Mask(m)
	}
	m.blank(d)
}

// trim keeps a rare large event from pinning memory that no budget knows of.
func (m *masker) trim() {
	const most = 256 << 10
	if cap(m.with)+cap(m.member)+cap(m.plain)+m.views.size()+64*cap(m.spans) > most {
		m.views, m.spans, m.edits, m.with, m.member, m.plain = views{}, nil, nil, nil, nil, nil
	}
}

func (m *masker) hidesAll() bool { return len(m.finders) == 0 && m.Regex == nil }

// Anchored implements fields.Masker.
func (m *masker) Anchored() bool { return m.hidesAll() || m.Regex != nil && m.Regex.Anchored() }

// Hashes implements fields.Masker.
func (m *masker) Hashes() bool { return m.hash != nil && !m.blanks }

// Suspects implements fields.Masker.
func (m *masker) Suspects(json []byte) bool {
	switch {
	case m.hidesAll() || bytes.IndexByte(json, '\\') >= 0:
		return true
	case m.Regex != nil && (len(m.keyed) > 0 || mayHaveEscapes(json) || m.Regex.MayMatch(json)):
		return true // it may match a value and not the JSON around it
	}
	return len(m.findAll(json)) > 0
}

// KeyEdits implements fields.Masker.
func (m *masker) KeyEdits(key []byte) []fields.Edit {
	if m.hidesAll() {
		return nil
	}
	return m.Edits(nil, key)
}

// Shortest implements fields.Masker.
func (m *masker) Shortest() int { return m.shortest }

// Edits implements fields.Masker.
func (m *masker) Edits(key, text []byte) []fields.Edit {
	switch {
	case len(text) < m.shortest:
		return nil
	case m.hidesAll():
		m.spans = append(m.spans[:0], span{0, len(text)})
	default:
		if m.findAll(text); len(key) > 0 && len(m.keyed) > 0 {
			m.findInMember(key, text)
		}
	}
	if len(m.spans) == 0 {
		return nil
	}
	m.edits, m.with = m.edits[:0], m.with[:0]
	for _, s := range merge(m.spans) {
		start := len(m.with)
		m.with = m.appendHidden(m.with, text[s.start:s.end])
		m.edits = append(m.edits, fields.Edit{Start: s.start, End: s.end, With: m.with[start:]})
	}
	return m.edits
}

// findAll sets spans to those of secrets, however they are escaped.
func (m *masker) findAll(text []byte) []span {
	m.spans = m.spans[:0]
	m.findAt(text, 0)
	return m.spans
}

func (m *masker) findAt(text []byte, depth int) {
	for _, find := range m.finders {
		m.spans = find(m.spans, text)
	}
	if m.Regex != nil {
		m.findRegex(text)
	}
	if view := m.views.unescape(text, depth); view != nil {
		found := len(m.spans)
		m.findAt(view, depth+1)
		m.spans = append(m.spans[:found], placeInEscaped(merge(m.spans[found:]), text)...)
	}
}

func (m *masker) findRegex(text []byte) {
	names := m.Regex.Names()
	err := m.matcher.All(m.Regex, text, func(groups []int) {
		found := false
		for i, name := range names {
			if start, end := groups[2*i], groups[2*i+1]; name == secretGroup && start >= 0 {
				if found = true; start < end {
					m.spans = append(m.spans, span{start, end})
				}
			}
		}
		if !found {
			m.spans = append(m.spans, span{groups[0], groups[1]})
		}
	})
	if err != nil {
		m.spans, m.failure = append(m.spans, span{0, len(text)}), err
	}
}

// findInMember lets a regex that was written for "key":"value" or key=value find the
// value when the two are apart.
func (m *masker) findInMember(key, text []byte) {
	const longestKey = 256 // all items of a list share one
	for _, form := range m.keyed {
		m.member = append(append(append(m.member[:0], form[0]...), key[max(len(key)-longestKey, 0):]...), form[1]...)
		offset, found := len(m.member), len(m.spans)
		m.member = append(append(m.member, text...), form[2]...)
		m.findRegex(m.member)
		inMember := m.spans[found:]
		m.spans = m.spans[:found]
		// The value is then one secret, though the regex would stop at a quote or a space in it.
		if slices.ContainsFunc(inMember, func(s span) bool { return s.start <= offset && s.end > offset }) &&
			!slices.ContainsFunc(m.spans, func(s span) bool { return s.start == 0 }) {
			m.spans = append(m.spans, span{0, len(text)})
		}
	}
}

// merge sorts spans and joins those that overlap, in place.
func merge(spans []span) []span {
	if len(spans) < 2 {
		return spans
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := spans[:1]
	for _, s := range spans[1:] {
		if last := &merged[len(merged)-1]; s.start < last.end {
			last.end = max(last.end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// appendHidden appends what stands for a secret.
func (m *masker) appendHidden(dst, secret []byte) []byte {
	if !m.hidesAll() {
		secret = m.views.plainest(secret)
	}
	if m.Hashes() && m.failure == nil {
		m.hash.Reset()
		m.plain = appendCanonical(m.plain[:0], secret)
		m.hash.Write(m.plain)
		m.plain = m.hash.Sum(m.plain[:0])
		return hex.AppendEncode(dst, m.plain[:hashSize])
	}
	length, kept := utf8.RuneCount(secret), m.KeepLast
	if m.blanks || m.failure != nil || kept >= length {
		kept = 0
	}
	dst = append(dst, m.With...)
	for i := range length {
		c, size := utf8.DecodeRune(secret)
		// A quote would end the string that the secret was escaped in.
		if i >= length-kept && c >= ' ' && c != '"' && c != '\\' && c != ']' {
			dst = append(dst, secret[:size]...)
		} else if m.With == "" {
			dst = append(dst, fields.Blot)
		}
		secret = secret[size:]
	}
	return dst
}

// appendCanonical gives the spellings of one card number, or of one address, one hash.
func appendCanonical(dst, secret []byte) []byte {
	var found [1]span
	isAll := func(spans []span) bool { return len(spans) == 1 && spans[0] == span{0, len(secret)} }
	switch {
	case isAll(findCards(found[:0], secret)):
		return slices.DeleteFunc(append(dst, secret...), func(c byte) bool { return c-'0' > 9 })
	case isAll(findEmails(found[:0], secret)):
		return appendLower(dst, secret)
	}
	return append(dst, secret...)
}
