package match

import (
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// maxChoices bounds the backtracker's memory.
const maxChoices = 4096

// choice is a way to go on if what is being tried fails: from a step at any place
// from at down to least. If least is undo, it puts at back in a group instead.
type choice struct {
	step      uint32
	at, least int
}

const undo = -1

func byteAt(text []byte, i int) int {
	if i < len(text) {
		return int(text[i])
	}
	return endOfText
}

// search is Find from a place. Its answer counts only if the budget has not fallen below 0.
func (m *Matcher) search(p *program, text []byte, from int) []int {
	m.groups = slices.Grow(m.groups[:0], 2*p.groups)[:2*p.groups]
	for i := range m.groups {
		m.groups[i] = -1
	}
	opens := p.steps[p.start].opens
	for at, last := from, -1; at <= len(text) && m.budget >= 0 && (at == 0 || !p.atStart); {
		if at > last && !p.atStart {
			at, last = p.landmark.window(text, at)
			continue
		}
		c := byteAt(text, at)
		if opens[c] {
			if end := m.try(p, text, at); end >= 0 {
				m.groups[0], m.groups[1] = at, end
				return m.groups
			}
		}
		if at++; c >= utf8.RuneSelf && c != endOfText {
			_, size := utf8.DecodeRune(text[at-1:])
			at += size - 1
		}
	}
	return nil
}

// try returns the end of the match that begins at a place, or -1.
func (m *Matcher) try(p *program, text []byte, at int) int {
	choices, budget, next := m.choices[:0], m.budget, p.start
	for ; budget >= 0 && len(choices) < maxChoices; budget-- {
		s := &p.steps[next]
		next = s.out
		switch s.operation {
		case done:
			m.choices, m.budget = choices, budget
			return at
		case character:
			if c := byteAt(text, at); c < utf8.RuneSelf && s.class[c] {
				at++
				continue
			} else if s.class[c] {
				if size := s.wide(text[at:]); size > 0 {
					at += size
					continue
				}
			}
		case repeat:
			least := at
			at = s.span(text, at)
			budget -= (at - least) / 4
			choices = append(choices, choice{next, at, least})
		case choose:
			if c := byteAt(text, at); !p.steps[next].opens[c] {
				next = s.arg
			} else if p.steps[s.arg].opens[c] {
				choices = append(choices, choice{s.arg, at, at})
			}
			continue
		case capture:
			choices = append(choices, choice{s.arg, m.groups[s.arg], undo})
			m.groups[s.arg] = at
			continue
		case assert:
			if holds(syntax.EmptyOp(s.arg), text, at) {
				continue
			}
		}

		for resumed := false; !resumed; {
			if len(choices) == 0 {
				m.choices, m.budget = choices, budget
				return -1
			}
			c := &choices[len(choices)-1]
			if c.least == undo {
				m.groups[c.step], choices = c.at, choices[:len(choices)-1]
				continue
			}
			opens := p.steps[c.step].opens
			for next, at = c.step, c.at; at > c.least && !opens[byteAt(text, at)]; {
				at = previous(text, at, c.least)
			}
			if resumed = opens[byteAt(text, at)]; at == c.least {
				choices = choices[:len(choices)-1]
			} else {
				c.at = previous(text, at, c.least)
			}
		}
	}
	m.choices, m.budget = choices, -1
	return -1
}

// wide returns the size of the character beyond ASCII that text begins with, or 0 if s does not match it.
func (s *step) wide(text []byte) int {
	if c, size := utf8.DecodeRune(text); s.inst == nil || s.inst.MatchRune(c) {
		return size
	}
	return 0
}

// span returns the end of the characters that s matches from a place.
func (s *step) span(text []byte, at int) int {
	class := s.class
	if s.inst == nil {
		for at < len(text) && class[text[at]] {
			at++
		}
		return at
	}
	for at < len(text) && class[text[at]] {
		size := 1
		if text[at] >= utf8.RuneSelf {
			if size = s.wide(text[at:]); size == 0 {
				break
			}
		}
		at += size
	}
	return at
}

func previous(text []byte, at, least int) int {
	if text[at-1] < utf8.RuneSelf {
		return at - 1
	}
	_, size := utf8.DecodeLastRune(text[least:at])
	return at - size
}

// holds needs no decoding, since words and line ends are ASCII.
func holds(assertion syntax.EmptyOp, text []byte, at int) bool {
	before, after := rune(-1), rune(-1)
	if at > 0 {
		before = rune(text[at-1])
	}
	if at < len(text) {
		after = rune(text[at])
	}
	return assertion&^syntax.EmptyOpContext(before, after) == 0
}
