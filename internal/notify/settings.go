package notify

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"spillway/internal/admin"
	"spillway/internal/config"
)

// Settings say when a problem is told, and to whom.
type Settings struct {
	After        config.Duration         `yaml:"after" default:"30s"`
	QueuePercent int                     `yaml:"queue_percent" default:"80" min:"1" max:"100"`
	Webhooks     map[config.Name]Webhook `yaml:"webhooks"`
}

// Webhook is one place that takes messages.
type Webhook struct {
	Format     string        `yaml:"format" default:"plain" oneof:"plain slack pagerduty"`
	URL        config.URL    `yaml:"url"`
	RoutingKey config.Secret `yaml:"routing_key"`
	Token      config.Secret `yaml:"token"`
	TLS        *config.TLS   `yaml:"tls"`
	Severity   string        `yaml:"severity" default:"warning" oneof:"warning critical"`
	Only       []Kind        `yaml:"only"`
}

// Check implements config.Checker.
func (w *Webhook) Check(c *config.Check) {
	w.TLS.CheckClient(c)
	switch isPagerDuty := w.Format == "pagerduty"; {
	case isPagerDuty && w.RoutingKey == "":
		c.Fault("routing_key", "is required with format: pagerduty")
	case !isPagerDuty && w.RoutingKey != "":
		c.Fault("routing_key", "has no effect without format: pagerduty")
	case isPagerDuty && w.URL.Full == nil:
		w.URL.Full = &url.URL{Scheme: "https", Host: "events.pagerduty.com", Path: "/v2/enqueue"}
	case w.URL.Full == nil:
		c.Fault("url", "is required")
	case w.URL.Full.Scheme != "http" && w.URL.Full.Scheme != "https":
		c.Fault("url", "must start with http:// or https://")
	}
}

func (w *Webhook) wants(p admin.Problem) bool {
	return w.caresFor(p) && (len(w.Only) == 0 || slices.Contains(w.Only, Kind(p.Kind)))
}

// caresFor goes by severity alone.
func (w *Webhook) caresFor(p admin.Problem) bool { return p.Critical || w.Severity == "warning" }

// Kind is a kind of problem, as the config names it.
type Kind admin.ProblemKind

// UnmarshalText reads a kind.
func (k *Kind) UnmarshalText(text []byte) error {
	*k = Kind(strings.ToLower(string(text)))
	if slices.Contains(admin.ProblemKinds, admin.ProblemKind(*k)) {
		return nil
	}
	names := make([]string, len(admin.ProblemKinds))
	for i, kind := range admin.ProblemKinds {
		names[i] = string(kind)
	}
	return errors.New("must be one of: " + strings.Join(names, ", "))
}
