package main

import (
	"spillway/internal/config"
	"spillway/internal/operate"
)

// operate opens the node to an operator's commands. Each operation's Handle comes before Start.
func (n *node) operate() error {
	n.operator = operate.New(n.spool, n.operated(), n.log)
	n.operator.Table = n.gateway.Table
	n.operator.Start(n.operations)
	replayOperation.Handle(n.operations, n.replay)
	operate.Tap.HandleBrief(n.operations, n.tap)
	reloadOperation.HandleBrief(n.operations, n.askToReload)
	n.operations.Start()
	return nil
}

func (n *node) operated() map[string]*operate.Destination {
	destinations := map[string]*operate.Destination{}
	for name, d := range n.destinations {
		operated := d.operated
		if settings := n.settings.Destinations[config.Name(name)]; settings != nil {
			operated.MaxAge = settings.Shared().Lanes.DeadLetters.MaxAge.Std()
		}
		destinations[name] = &operated
	}
	return destinations
}

// closeOperations returns once none touches the spool.
func (n *node) closeOperations() {
	n.operations.Close()
	if n.operator != nil {
		n.operator.Close()
	}
}
