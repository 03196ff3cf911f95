package steps

import (
	"errors"
	"fmt"
	"strings"

	"spillway/internal/config"
	"spillway/internal/fields"
	"spillway/internal/when"
)

// The values of on_error, besides ignore.
const (
	tag        = "tag"
	deadLetter = "dead_letter"
)

var (
	errFiltered  = errors.New("filtered")
	errCondition = errors.New("its if failed: a field is absent or of another type")
)

// List is the value of a steps key.
type List []Step

// Step is one action, and when to take it.
type Step struct {
	If      when.Condition `yaml:"if"`
	OnError string         `yaml:"on_error" default:"tag" oneof:"tag dead_letter ignore"`

	Parse       *Parse                           `yaml:"parse"`
	Time        *Time                            `yaml:"time"`
	Set         config.Pairs[Target, Template]   `yaml:"set"`
	Rename      config.Pairs[Removable, Target]  `yaml:"rename"`
	Remove      []Removable                      `yaml:"remove" single:"true"`
	Keep        []Own                            `yaml:"keep" single:"true"`
	Convert     config.Pairs[Target, conversion] `yaml:"convert"`
	Lookup      *Lookup                          `yaml:"lookup"`
	Drop        config.Switch                    `yaml:"drop"`
	Sample      *Sample                          `yaml:"sample"`
	Fingerprint *Fingerprint                     `yaml:"fingerprint"`
	Mask        *Mask                            `yaml:"mask"`
}

type kind struct {
	name  string
	given bool
	// newAction takes the step's name, which no other in the config has.
	newAction func(name string) action
}

func (s *Step) kinds() []kind {
	stateless := func(f actionFunc) func(string) action { return func(string) action { return f } }
	return []kind{
		{"parse", s.Parse != nil, s.Parse.newAction},
		{"time", s.Time != nil, s.Time.newAction},
		{"set", len(s.Set) > 0, s.newSet},
		{"rename", len(s.Rename) > 0, stateless(s.rename)},
		{"remove", len(s.Remove) > 0, stateless(s.remove)},
		{"keep", len(s.Keep) > 0, s.newKeep},
		{"convert", len(s.Convert) > 0, stateless(s.convert)},
		{"lookup", s.Lookup != nil, stateless(s.Lookup.apply)},
		{"drop", bool(s.Drop), stateless(func(*fields.Doc) error { return errFiltered })},
		{"sample", s.Sample != nil, s.Sample.newAction},
		{"fingerprint", s.Fingerprint != nil, s.Fingerprint.newAction},
		{"mask", s.Mask != nil, s.Mask.newAction},
	}
}

func (s *Step) kind() kind {
	for _, k := range s.kinds() {
		if k.given {
			return k
		}
	}
	panic("BUG: a step that was not checked")
}

// Kind is the key of the step's action.
func (s *Step) Kind() string { return s.kind().name }

func (s *Step) newAction(name string) action { return s.kind().newAction(name) }

// Check implements config.Checker.
func (s *Step) Check(c *config.Check) {
	var all, given []string
	for _, k := range s.kinds() {
		if all = append(all, k.name); k.given {
			given = append(given, k.name)
		}
	}
	if len(given) > 1 {
		c.Fault(given[1], "a step does one thing; begin another for this, after the one for %s", given[0])
	} else if len(given) == 0 && !c.Failed() {
		c.Fault("", "a step needs one of these, with something in it: %s", strings.Join(all, ", "))
	}
}

// Target is a field that can be set.
type Target struct{ fields.Path }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Target) UnmarshalText(text []byte) error {
	if err := t.Path.UnmarshalText(text); err != nil {
		return err
	}
	return t.Writable()
}

// Removable is a field that can be removed or masked.
type Removable struct{ fields.Path }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Removable) UnmarshalText(text []byte) error {
	if err := r.Path.UnmarshalText(text); err != nil {
		return err
	} else if strings.Contains(string(text), "*") {
		return errors.New("a name has no wildcards; it covers all that is nested in it")
	}
	return r.Removable()
}

// Own is a field of the event itself.
type Own struct{ fields.Path }

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *Own) UnmarshalText(text []byte) error {
	err := o.Path.UnmarshalText(text)
	if err == nil && o.IsMeta() {
		return errors.New("must be a field of the event, not of meta")
	}
	return err
}

// fault is a failure that concerns a field of the config. It is worded only when needed.
type fault struct {
	field   *fields.Path
	problem string
}

func (f fault) Error() string { return fmt.Sprintf("%s %s", f.field, f.problem) }
