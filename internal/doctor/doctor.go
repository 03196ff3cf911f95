// Package doctor runs the checks of `spillway doctor`, has those that concern this
// machine, and prints what they find.
package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"spillway/internal/probe"
	"spillway/internal/words"
)

// grace is for a check to tidy up and say what it was waiting for.
const grace = 4 * time.Second

// Check tries what one key of the config names.
type Check struct {
	Key   string
	Probe func(context.Context) []probe.Finding
}

// Unchecked is a check that only says why there is none.
func Unchecked(key, why string) Check {
	return Check{key, func(context.Context) []probe.Finding { return []probe.Finding{probe.Skip(why)} }}
}

// Report is what the checks found, in their order. Its text is printable.
type Report struct {
	OK       bool            `json:"ok"`
	Findings []probe.Finding `json:"findings"`
}

// Run runs checks side by side. It abandons one that cannot be interrupted, such as a sync on a hung disk.
func Run(ctx context.Context, timeout time.Duration, checks []Check) Report {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	report := Report{Findings: probe.Each(checks, func(check Check) []probe.Finding {
		findings := check.run(ctx)
		for i, f := range findings {
			findings[i] = probe.Finding{
				Key: check.Key, Result: f.Result, Subject: words.Printable(f.Subject), Detail: words.Printable(f.Detail), Fix: words.Printable(f.Fix),
			}
		}
		return findings
	})}
	report.OK = report.Count(probe.Failed) == 0
	return report
}

func (c Check) run(ctx context.Context) []probe.Finding {
	done := make(chan []probe.Finding, 1)
	go func() { done <- c.Probe(ctx) }()
	select {
	case findings := <-done:
		return findings
	case <-ctx.Done():
	}
	select {
	case findings := <-done:
		return findings
	case <-time.After(grace):
		return []probe.Finding{probe.Fail("the check did not finish in time", "find out what hangs, or raise --timeout")}
	}
}

// Count returns how many findings have a result.
func (r Report) Count(result probe.Result) (n int64) {
	for _, f := range r.Findings {
		if f.Result == result {
			n++
		}
	}
	return n
}

// WriteJSON writes r for programs.
func (r Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

var labels = map[probe.Result]string{probe.Passed: "ok", probe.Warned: "WARNING", probe.Failed: "FAILED", probe.Unchecked: "not checked"}

// WriteText writes r for people.
func (r Report) WriteText(w io.Writer) error {
	var text strings.Builder
	line := func(label, rest string) { fmt.Fprintf(&text, "  %-11s  %s\n", label, rest) }
	for i, f := range r.Findings {
		if i == 0 || f.Key != r.Findings[i-1].Key {
			fmt.Fprintln(&text, f.Key)
		}
		if f.Subject != "" {
			f.Detail = f.Subject + ": " + f.Detail
		}
		if line(labels[f.Result], f.Detail); f.Fix != "" {
			line("", "fix: "+f.Fix)
		}
	}
	fmt.Fprintf(&text, "\n%d ok, %s, %d failed, %d not checked\n",
		r.Count(probe.Passed), words.Count(r.Count(probe.Warned), "warning"), r.Count(probe.Failed), r.Count(probe.Unchecked))
	_, err := io.WriteString(w, text.String())
	return err
}
