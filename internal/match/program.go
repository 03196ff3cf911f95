package match

import (
	"regexp/syntax"
	"unicode/utf8"
)

// program is regexp's own, with what lets a backtracker skip most of its choices.
type program struct {
	steps    []step
	start    uint32
	groups   int
	anchored bool
	// atStart means that a match can only begin with the text.
	atStart  bool
	landmark landmark
}

type operation uint8

const (
	fail operation = iota
	done
	character
	repeat // a character as often as it matches, and then less often
	choose
	capture
	assert
	skip
)

type step struct {
	operation
	// A step goes on to out. Arg is the other choice, a place in groups, or a syntax.EmptyOp.
	out, arg uint32
	// class is what a character matches, exactly for ASCII. Above that, inst
	// decides, unless the class has all or none of it.
	class *class
	inst  *syntax.Inst
	// opens is the bytes, and the end of the text, at which a match can go on from here.
	opens *class
}

// class is indexed by byte, or by endOfText.
type class [257]bool

const endOfText = 256

func newProgram(compiled *syntax.Prog, names []string) program {
	p := program{steps: make([]step, len(compiled.Inst)), groups: len(names), atStart: compiled.StartCond()&syntax.EmptyBeginText != 0}
	shared := map[class]*class{}
	share := func(c class) *class {
		if shared[c] == nil {
			shared[c] = &c
		}
		return shared[c]
	}
	for i := range compiled.Inst {
		inst, s := &compiled.Inst[i], &p.steps[i]
		switch s.out, s.arg = inst.Out, inst.Arg; inst.Op {
		case syntax.InstFail:
		case syntax.InstMatch:
			s.operation = done
		case syntax.InstAlt, syntax.InstAltMatch:
			s.operation = choose
		case syntax.InstNop:
			s.operation = skip
		case syntax.InstCapture:
			if s.operation = capture; names[inst.Arg/2] == "" {
				s.operation = skip
			}
		case syntax.InstEmptyWidth:
			s.operation = assert
			p.anchored = p.anchored || syntax.EmptyOp(inst.Arg)&^(syntax.EmptyWordBoundary|syntax.EmptyNoWordBoundary) != 0
		default:
			matches, exact := classOf(inst)
			if s.operation, s.class = character, share(matches); !exact {
				s.inst = inst
			}
		}
	}
	p.shorten(uint32(compiled.Start))
	for i, opens := range p.openings() {
		p.steps[i].opens = share(opens)
	}
	for i := range p.steps {
		if s := &p.steps[i]; s.operation == choose && p.steps[s.out].operation == character && p.steps[s.out].out == uint32(i) {
			s.operation, s.class, s.inst, s.out = repeat, p.steps[s.out].class, p.steps[s.out].inst, s.arg
		}
	}
	return p
}

// classOf reports whether the class alone decides, for any character.
func classOf(inst *syntax.Inst) (c class, exact bool) {
	ranges := inst.Rune
	last := len(ranges) - 1
	all := last > 0 && ranges[last-1] <= utf8.RuneSelf && ranges[last] == utf8.MaxRune
	none := last < 0 || ranges[last] < utf8.RuneSelf && (last > 0 || syntax.Flags(inst.Arg)&syntax.FoldCase == 0)
	for b := range rune(256) {
		c[b] = b < utf8.RuneSelf && inst.MatchRune(b) || b >= utf8.RuneSelf && !none
	}
	return c, all || none
}

// shorten makes all steps lead past those that do nothing.
func (p *program) shorten(start uint32) {
	past := func(i uint32) uint32 {
		for p.steps[i].operation == skip {
			i = p.steps[i].out
		}
		return i
	}
	for i := range p.steps {
		s := &p.steps[i]
		if s.out = past(s.out); s.operation == choose {
			s.arg = past(s.arg)
		}
	}
	p.start = past(start)
}

// openings finds each step's opens. Loops that read nothing make it a fixed point.
func (p *program) openings() []class {
	opens := make([]class, len(p.steps))
	for grown := true; grown; {
		grown = false
		for i := len(p.steps) - 1; i >= 0; i-- {
			s, was := &p.steps[i], opens[i]
			switch s.operation {
			case fail:
			case character:
				opens[i] = *s.class
			case done, choose:
				for b := range was {
					opens[i][b] = s.operation == done || opens[s.out][b] || opens[s.arg][b]
				}
			default:
				opens[i] = opens[s.out]
			}
			grown = grown || opens[i] != was
		}
	}
	return opens
}
