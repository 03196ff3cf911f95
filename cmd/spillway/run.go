package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"spillway/internal/lifecycle"
)

type runCmd struct {
	Config string `short:"c" placeholder:"FILE" help:"The config file."`
	Role   role   `default:"all" enum:"all,gateway,forwarder" help:"With an external NATS cluster: gateway only takes events, and forwarder only delivers them."`
}

func (runCmd) Help() string {
	return `With no config file it takes HTTP on 127.0.0.1:10080 and syslog on 127.0.0.1:5514, serves /api/status and /metrics on 127.0.0.1:9600, keeps its data in ./spillway-data, and writes events to standard output. Its own log goes to standard error.

    curl -d '{"a":1}' 127.0.0.1:10080/v1/events
    logger -n 127.0.0.1 -P 5514 hello

SIGHUP has it read its config again. SIGTERM or Ctrl-C stops it cleanly; what is not delivered by then waits on disk for the next start or, with a bucket, is handed over to the other nodes.`
}

func (c *runCmd) Run(ctx context.Context) error {
	// This comes first, since a SIGHUP that nobody hears ends the process.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	s, err := loadConfig(c.Config)
	if err != nil {
		return err
	}
	if c.Role != roleAll && s.NATS == nil {
		return fmt.Errorf("--role %s needs an external NATS cluster; set nats.urls", c.Role)
	}
	log := prepareProcess(s)
	place := &machine{signalled: ctx, timeout: s.Shutdown.Delay.Std() + s.Shutdown.Timeout.Std()}
	if s.AWS != nil {
		if place.watcher, err = lifecycle.Watch(*s.AWS, log); err != nil {
			return err
		}
		defer place.watcher.Close()
	}
	manager := notifySystemd(place, log)
	defer manager.close()
	for {
		// A machine that is already leaving opens no source, but may have a backlog.
		n, err := startNode(s, nodeOptions{role: c.Role, machine: place, withSources: !place.isLeaving(), withAdmin: true, configFile: c.Config}, log)
		if err != nil {
			return err
		}
		manager.follow(n)
		n.serve(hangUps)
		s = n.settings
		if err := n.stop(); err != nil {
			return err
		}
		if returns, err := place.awaitReturn(s, n.leftNothing, log); !returns {
			return err
		}
	}
}
