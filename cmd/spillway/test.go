package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"spillway/gateway/syslogsource"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/fields"
	"spillway/internal/rehearsal"
	"spillway/internal/routing"
	"spillway/internal/steps"
	"spillway/internal/words"
)

type testCmd struct {
	Samples string            `arg:"" optional:"" help:"A file of samples; by default standard input."`
	Config  string            `short:"c" required:"" placeholder:"FILE" help:"The config file."`
	From    string            `placeholder:"SOURCE" help:"The source that the samples come from."`
	Format  rehearsal.Format  `default:"auto" enum:"auto,json,text,syslog" help:"How they are written: ${enum}."`
	Meta    map[string]string `placeholder:"NAME=VALUE" mapsep:"none" help:"Metadata of every sample, such as index=main or peer=192.0.2.7."`
	At      moment            `placeholder:"TIME" help:"When they arrive; by default 2026-01-01T00:00:00Z, so that results repeat."`
	JSON    bool              `name:"json" xor:"output" help:"Print a line of JSON for each sample."`
	Expect  string            `placeholder:"FILE" xor:"output" help:"Compare with lines like those of --json, and exit with 1 if anything differs."`
}

func (testCmd) Help() string {
	return "Samples are JSON or lines of text; from a syslog source, each line is a syslog message. It opens no port, connection or data directory."
}

func (c *testCmd) Run() error {
	s, err := loadConfig(c.Config)
	if err != nil {
		return err
	}
	template, err := c.template(s)
	if err != nil {
		return err
	}
	samples, err := c.read()
	if err != nil {
		return err
	}
	var destinations []routing.Destination
	for _, name := range names(s.Destinations) {
		shared := s.Destinations[name].Shared()
		destinations = append(destinations, routing.Destination{Name: string(name), Steps: shared.Steps, QueueSize: int64(shared.Lanes.Queue.MaxSize)})
	}
	stage := rehearsal.NewStage(routing.NewTable(s.Routes, destinations, nil).For(template.Source))
	play := func(sample rehearsal.Sample) rehearsal.Result { return stage.Play(sample, template) }

	out := bufio.NewWriter(os.Stdout)
	if c.Expect != "" {
		return errors.Join(c.compare(out, samples, play), out.Flush())
	}
	for _, sample := range samples {
		if c.JSON {
			fmt.Fprintln(out, words.Printable(string(rehearsal.Encode(play(sample)))))
		} else {
			printResult(out, play(sample))
		}
	}
	return out.Flush()
}

// source also settles the format.
func (c *testCmd) source(s *settings) (config.Name, error) {
	all := names(s.Sources)
	isSyslog := func(name config.Name) bool { _, is := s.Sources[name].(*syslogsource.Settings); return is }
	name := cmp.Or(config.Name(c.From), all[0])
	switch {
	case s.Sources[name] == nil:
		return "", fmt.Errorf("--from: the config has no such source; it has %s", all)
	case c.From != "" || len(all) == 1:
	case slices.ContainsFunc(s.Routes, func(r routing.Route) bool { return r.From != nil }):
		return "", fmt.Errorf("routes differ by source, so --from must name one of %s", all)
	default:
		name = all[max(slices.IndexFunc(all, func(name config.Name) bool { return !isSyslog(name) }), 0)]
		fmt.Fprintf(os.Stderr, "taking the samples as from %s; --from names another source\n", name)
	}
	if c.Format == rehearsal.Auto && isSyslog(name) {
		c.Format = rehearsal.Syslog
	}
	return name, nil
}

// template is what all samples have beside their bytes.
func (c *testCmd) template(s *settings) (e event.Event, err error) {
	source, err := c.source(s)
	if err != nil {
		return e, err
	}
	e = event.Event{Kind: event.Text, Envelope: &event.Envelope{Source: string(source), Received: time.Time(c.At), Peer: netip.MustParseAddr("127.0.0.1")}}
	if e.Received.IsZero() {
		e.Received = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	if syslog, ok := s.Sources[source].(*syslogsource.Settings); ok {
		e.Zone = string(syslog.Timezone)
	}
	var d fields.Doc
	d.Reset(&e)
	for _, key := range slices.Sorted(maps.Keys(c.Meta)) {
		var target steps.Target
		if name := "meta." + strings.TrimPrefix(key, "meta."); name == "meta.peer" {
			e.Peer, err = netip.ParseAddr(c.Meta[key])
		} else if err = target.UnmarshalText([]byte(name)); err == nil {
			err = d.Set(&target.Path, fields.Text([]byte(c.Meta[key])))
		}
		if err != nil {
			return e, fmt.Errorf("--meta: %w", err)
		}
	}
	return *d.Event(), nil
}

func (c *testCmd) read() ([]rehearsal.Sample, error) {
	input := os.Stdin
	if c.Samples != "" && c.Samples != "-" {
		var err error
		if input, err = os.Open(c.Samples); err != nil {
			return nil, err
		}
		defer input.Close()
	} else if isTerminal(input) {
		fmt.Fprintln(os.Stderr, "type samples, and end with Ctrl-D")
	}
	samples, err := rehearsal.ReadSamples(input, c.Format)
	if err != nil {
		return nil, fmt.Errorf("the samples: %w", err)
	} else if len(samples) == 0 {
		return nil, errors.New("there are no samples")
	}
	return samples, nil
}

func (c *testCmd) compare(out io.Writer, samples []rehearsal.Sample, play func(rehearsal.Sample) rehearsal.Result) error {
	file, err := os.Open(c.Expect)
	if err != nil {
		return fmt.Errorf("--expect: %w", err)
	}
	defer file.Close()
	expected, err := rehearsal.ReadExpectations(file)
	if err != nil {
		return fmt.Errorf("%s: %s", c.Expect, words.Printable(err.Error()))
	} else if len(expected) != len(samples) {
		return fmt.Errorf("%s has %s for %s", c.Expect, plural(int64(len(expected)), "result"), plural(int64(len(samples)), "sample"))
	}
	failed := 0
	for i, sample := range samples {
		differences := expected[i].Differences(play(sample))
		for _, difference := range differences {
			fmt.Fprintf(out, "line %d: %s\n", sample.Line, words.Printable(difference))
		}
		failed += min(len(differences), 1)
	}
	if failed > 0 {
		return fmt.Errorf("not as expected: %d of %s", failed, plural(int64(len(samples)), "sample"))
	}
	_, err = fmt.Fprintf(out, "as expected: %s\n", plural(int64(len(samples)), "sample"))
	return err
}

func printResult(out io.Writer, r rehearsal.Result) {
	fmt.Fprintf(out, "line %d: route %s\n", r.Line, strings.Join(r.Routes, ", "))
	gets, width := map[string]string{}, 0
	for name, d := range r.Destinations {
		if gets[name] = string(d.Event) + metaSuffix(d.Meta); d.DeadLetter != "" {
			gets[name] = "dead letter: " + gets[name]
		}
	}
	for _, name := range r.Filtered {
		gets[name] = "filtered"
	}
	for name := range gets {
		width = max(width, len(name))
	}
	for _, name := range slices.Sorted(maps.Keys(gets)) {
		fmt.Fprintf(out, "  %-*s  %s\n", width, name, words.Printable(gets[name]))
	}
	if len(gets) == 0 {
		fmt.Fprintln(out, "  discarded")
	}
	for _, failure := range r.Errors {
		fmt.Fprintln(out, "  !", words.Printable(failure))
	}
}
