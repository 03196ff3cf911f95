package notify

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"spillway/internal/admin"
	"spillway/internal/words"
)

// maxSummary is in characters, and leaves room within PagerDuty's 1,024 for the host.
const maxSummary = 700

// message says that a problem has started or cleared. It is also the plain form.
type message struct {
	// Status is firing or resolved.
	Status string `json:"status"`
	// Key is the same in the two messages about a problem.
	Key      string            `json:"key"`
	Kind     admin.ProblemKind `json:"kind"`
	Severity string            `json:"severity"`
	Host     string            `json:"host"`
	Subject  string            `json:"subject,omitempty"`
	Summary  string            `json:"summary"`
	Since    time.Time         `json:"since"`
	Until    time.Time         `json:"until,omitzero"`
}

const firing, resolved = "firing", "resolved"

func (n *Notifier) message(a alert, status string) message {
	m := message{
		Status: status, Key: "spillway/" + n.options.Node + "/" + keyOf(a.Problem), Kind: a.Kind, Severity: "warning",
		Host: n.options.Host, Subject: a.Subject, Summary: fmt.Sprintf("%.*s", maxSummary, words.Printable(a.Summary)), Since: a.Since,
	}
	if a.Critical {
		m.Severity = "critical"
	}
	if status == resolved {
		m.Until = a.goneAt.UTC()
	}
	return m
}

func (m message) line() string {
	if m.Status == resolved {
		return fmt.Sprintf("Cleared on %s after %s: %s", m.Host, words.Seconds(m.Until.Sub(m.Since).Seconds()), m.Summary)
	}
	return fmt.Sprintf("%s on %s: %s", strings.ToUpper(m.Severity[:1])+m.Severity[1:], m.Host, m.Summary)
}

type slackMessage struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	Parse       string `json:"parse"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// Slack reads mentions and links between these even with no markdown.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// pagerDutyEvent is for the Events API, version 2.
type pagerDutyEvent struct {
	RoutingKey string           `json:"routing_key"`
	Action     string           `json:"event_action"`
	DedupKey   string           `json:"dedup_key"`
	Payload    pagerDutyPayload `json:"payload,omitzero"`
}

type pagerDutyPayload struct {
	Summary   string            `json:"summary"`
	Source    string            `json:"source"`
	Severity  string            `json:"severity"`
	Timestamp time.Time         `json:"timestamp"`
	Component string            `json:"component,omitempty"`
	Class     admin.ProblemKind `json:"class"`
}

func (w *Webhook) encode(m message) ([]byte, error) {
	switch w.Format {
	case "slack":
		return json.Marshal(slackMessage{Text: slackEscapes.Replace(m.line()), Parse: "none"})
	case "pagerduty":
		e := pagerDutyEvent{RoutingKey: string(w.RoutingKey), Action: "resolve", DedupKey: m.Key}
		if m.Status == firing {
			e.Action, e.Payload = "trigger", pagerDutyPayload{m.line(), m.Host, m.Severity, m.Since, m.Subject, m.Kind}
		}
		return json.Marshal(e)
	}
	return json.Marshal(m)
}
