package main

import (
	"encoding/json"
	"fmt"
	"os"

	"spillway/internal/config"
	"spillway/internal/operate"
	"spillway/internal/steps"
	"spillway/internal/words"
)

// readSteps returns a file of steps in the form that a node takes.
func readSteps(path string) (string, error) {
	document, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--steps: %w", err)
	}
	var list steps.List
	if err = config.Load(document, &list); err != nil {
		return "", fmt.Errorf("%s, which is to be a list of steps: %w", path, err)
	} else if len(list) == 0 {
		return "", fmt.Errorf("%s has no steps", path)
	}
	resolved, err := config.Resolve(document)
	return string(resolved), err
}

// showMending prints an item of a dry run as a diff does.
func (s *screen) showMending(item []byte) error {
	var m operate.Mending
	if err := json.Unmarshal(item, &m); err != nil {
		return err
	}
	before, after := "- "+m.Before, "+ "+m.After
	if m.MetaBefore != m.MetaAfter {
		before, after = before+metaSuffix(m.MetaBefore), after+metaSuffix(m.MetaAfter)
	}
	if m.After == "" {
		after = "  filtered"
	} else if m.DeadLetter != "" {
		after += "  dead letter: " + m.DeadLetter
	}
	if err := s.print([]byte(words.Printable(before))); err != nil {
		return err
	}
	return s.print([]byte(words.Printable(after)))
}

func metaSuffix(m operate.Meta) string {
	if m == (operate.Meta{}) {
		return ""
	}
	text, _ := json.Marshal(m) // it is strings, and a time that a frame has held
	return "  meta " + string(text)
}

// ofSteps words what steps have done besides queueing events.
func ofSteps(o operate.Outcome) string {
	if o == (operate.Outcome{}) {
		return ""
	}
	return fmt.Sprintf("; steps filtered %d and dead-lettered %d", o.Filtered, o.DeadLettered)
}
