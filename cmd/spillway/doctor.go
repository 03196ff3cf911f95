package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"spillway/gateway"
	"spillway/internal/config"
	"spillway/internal/doctor"
	"spillway/internal/probe"
	"spillway/internal/words"
)

type doctorCmd struct {
	Config  string        `short:"c" required:"" placeholder:"FILE" help:"The config file."`
	Timeout time.Duration `default:"15s" help:"For all checks, which run side by side."`
	JSON    bool          `help:"Print the findings as JSON."`
}

func (doctorCmd) Help() string {
	return "Run it on the node's machine, as its user and with its environment. It sends no event, and may run beside a node. " +
		"In a bucket or an archive it writes one small object and deletes it again. It exits with 1 if a check fails."
}

func (c *doctorCmd) Run(ctx context.Context) error {
	if c.Timeout <= 0 {
		return errors.New("--timeout must be above 0")
	}
	report, write := doctor.Run(ctx, c.Timeout, c.checks()), doctor.Report.WriteText
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if c.JSON {
		write = doctor.Report.WriteJSON
	}
	if err := write(report, os.Stdout); err != nil || report.OK {
		return err
	}
	return fmt.Errorf("%s failed", words.Count(report.Count(probe.Failed), "check"))
}

func (c *doctorCmd) checks() []doctor.Check {
	s, err := loadConfig(c.Config)
	if err == nil {
		return s.checks()
	}
	if faults, ok := errors.AsType[config.Faults](err); ok {
		err = faults
	}
	return []doctor.Check{{Key: "config", Probe: func(context.Context) (findings []probe.Finding) {
		for fault := range strings.SplitSeq(err.Error(), "\n") {
			findings = append(findings, probe.Fail(fault, ""))
		}
		return append(findings, probe.Skip("all else, until the config is valid"))
	}}}
}

func (s *settings) checks() []doctor.Check {
	disk := doctor.Disk{Dir: s.DataDir, MinFree: s.MinFreeDisk, Lanes: lanesOf(s.Destinations)}
	ports := []doctor.Port{{Key: "admin", Sockets: gateway.Sockets{Address: s.Admin.Listen, TCP: true}}}
	for _, name := range names(s.Sources) {
		ports = append(ports, doctor.Port{Key: "sources." + string(name), Sockets: gateway.SocketsOf(s.Sources[name])})
	}
	checks := slices.Concat([]doctor.Check{{Key: "data_dir", Probe: disk.Probe}}, doctor.Ports(ports, disk.InUse()))
	for _, name := range names(s.Destinations) {
		check := doctor.Unchecked("destinations."+string(name), "this type of destination has no check")
		if prober, ok := s.Destinations[name].(probe.Prober); ok {
			check.Probe = prober.Probe
		}
		checks = append(checks, check)
	}
	if s.Bucket != nil {
		checks = append(checks, doctor.Check{Key: "bucket", Probe: s.Bucket.Probe})
	}
	if s.NATS != nil {
		checks = append(checks, doctor.Check{Key: "nats", Probe: func(ctx context.Context) []probe.Finding { return s.NATS.Probe(ctx, names(s.Destinations)) }})
	}
	for key, tls := range config.EachTLS(s) {
		checks = append(checks, doctor.Certificates(key, tls))
	}
	if s.AWS != nil {
		checks = append(checks, doctor.Unchecked("aws", "instance metadata, the lifecycle hook and the permissions for it"))
	}
	if len(s.Notifications.Webhooks) > 0 {
		checks = append(checks, doctor.Unchecked("notifications", "the webhooks, since a trial could page someone"))
	}
	return checks
}
