package notify

import (
	"encoding/json"
	"os"

	"spillway/internal/admin"
	"spillway/internal/config"
)

// record is the problems that each webhook has been told of, and not yet of their end.
// Losing it costs a repeated message or a missing all-clear, so it is not synced.
type record map[config.Name][]admin.Problem

func (n *Notifier) loadRecord() {
	var told record
	content, _ := os.ReadFile(n.options.RecordFile)
	_ = json.Unmarshal(content, &told)
	for name, r := range n.receivers {
		for _, p := range told[name] {
			r.alerts[keyOf(p)] = &alert{Problem: p, told: true}
		}
	}
}

func (n *Notifier) saveRecord() {
	n.saving.Lock()
	defer n.saving.Unlock()
	told := record{}
	n.mu.Lock()
	for name, r := range n.receivers {
		for _, a := range r.alerts {
			if a.told {
				told[name] = append(told[name], a.Problem)
			}
		}
	}
	n.mu.Unlock()
	content, _ := json.Marshal(told) // strings and times cannot fail
	// A full disk is one of the things to tell of, so it must not stop the telling.
	_ = os.WriteFile(n.options.RecordFile, content, 0o600)
}
