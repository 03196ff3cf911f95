package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"spillway/forwarder"
	"spillway/forwarder/esdest"
	"spillway/forwarder/filedest"
	"spillway/forwarder/hecdest"
	"spillway/forwarder/httpdest"
	"spillway/forwarder/otlpdest"
	"spillway/forwarder/s3dest"
	"spillway/forwarder/syslogdest"
	"spillway/gateway"
	"spillway/gateway/beatssource"
	"spillway/gateway/essource"
	"spillway/gateway/firehosesource"
	"spillway/gateway/fluentsource"
	"spillway/gateway/hecsource"
	"spillway/gateway/httpsource"
	"spillway/gateway/otlpsource"
	"spillway/gateway/relpsource"
	"spillway/gateway/s2ssource"
	"spillway/gateway/syslogsource"
	"spillway/internal/admin"
	"spillway/internal/broker"
	"spillway/internal/config"
	"spillway/internal/lifecycle"
	"spillway/internal/notify"
	"spillway/internal/routing"
	"spillway/spool"
	"spillway/spool/bucket"
)

var sourceTypes = map[string]gateway.Source{
	"http":           (*httpsource.Settings)(nil),
	"splunk_hec":     (*hecsource.Settings)(nil),
	"elasticsearch":  (*essource.Settings)(nil),
	"firehose":       (*firehosesource.Settings)(nil),
	"syslog":         (*syslogsource.Settings)(nil),
	"splunk_tcp":     (*s2ssource.Settings)(nil),
	"otlp":           (*otlpsource.Settings)(nil),
	"beats":          (*beatssource.Settings)(nil),
	"fluent_forward": (*fluentsource.Settings)(nil),
	"relp":           (*relpsource.Settings)(nil),
}

var destinationTypes = map[string]forwarder.Destination{
	"http":          (*httpdest.Settings)(nil),
	"splunk_hec":    (*hecdest.Settings)(nil),
	"elasticsearch": (*esdest.Settings)(nil),
	"syslog":        (*syslogdest.Settings)(nil),
	"otlp":          (*otlpdest.Settings)(nil),
	"s3":            (*s3dest.Settings)(nil),
	"file":          (*filedest.Settings)(nil),
	"stdout":        (*filedest.StdoutSettings)(nil),
}

const defaultConfig = `
sources: {http: {type: http}, syslog: {type: syslog}}
destinations: {stdout: {type: stdout}}
`

// settings is the config file.
type settings struct {
	DataDir       string                                `yaml:"data_dir" default:"spillway-data"`
	MinFreeDisk   config.Size                           `yaml:"min_free_disk" default:"500MB"`
	MaxInFlight   config.Size                           `yaml:"max_in_flight" default:"96MiB" min:"16MiB"`
	Admin         admin.Settings                        `yaml:"admin"`
	Shutdown      shutdownSettings                      `yaml:"shutdown"`
	NATS          *broker.Settings                      `yaml:"nats"`
	Bucket        *bucket.Settings                      `yaml:"bucket"`
	AWS           *lifecycle.Settings                   `yaml:"aws"`
	Notifications notify.Settings                       `yaml:"notifications"`
	Sources       map[config.Name]gateway.Source        `yaml:"sources" required:"true"`
	Routes        routing.Routes                        `yaml:"routes"`
	Destinations  map[config.Name]forwarder.Destination `yaml:"destinations" required:"true"`

	values config.Values
}

type shutdownSettings struct {
	Delay   config.Duration `yaml:"delay" default:"0s"`
	Timeout config.Duration `yaml:"timeout" default:"25s" min:"1s"`
}

// Check implements config.Checker.
func (s *settings) Check(c *config.Check) {
	s.values = c.Values()
	s.Routes.Verify(c, names(s.Sources), names(s.Destinations))
	seen := map[string]config.Name{}
	for _, name := range names(s.Destinations) {
		// On macOS the two would share a directory.
		if other, taken := seen[strings.ToLower(string(name))]; taken {
			c.Fault("destinations."+string(name), "differs from %s only in letter case", other)
		}
		seen[strings.ToLower(string(name))] = name
		if s.Destinations[name] == nil {
			continue
		}
		switch mode, key := s.Destinations[name].Shared().Lanes.Queue.Mode, "destinations."+string(name)+".queue.mode"; {
		case mode == spool.Smart && s.NATS == nil:
			c.Fault(key, "smart needs an external cluster; set nats.urls")
		case mode == spool.Bucket && s.Bucket == nil:
			c.Fault(key, "bucket needs a bucket; set bucket.url")
		}
	}
}

func names[T any](byName map[config.Name]T) []config.Name { return slices.Sorted(maps.Keys(byName)) }

// loadConfig reads the file at path, or the default config if path is empty.
func loadConfig(path string) (*settings, error) {
	document := []byte(defaultConfig)
	if path != "" {
		var err error
		if document, err = os.ReadFile(path); err != nil {
			return nil, fmt.Errorf("config: %w", err)
		}
	}
	var s settings
	err := config.Load(document, &s, config.TypesOf(sourceTypes), config.TypesOf(destinationTypes))
	if faults, ok := errors.AsType[config.Faults](err); ok && len(faults) > 1 {
		return nil, fmt.Errorf("%s has %d faults:\n%w", path, len(faults), err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &s, nil
}
