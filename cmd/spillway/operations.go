package main

import "spillway/internal/operate"

// operate opens the node to an operator's commands. Each operation's Handle comes before Start.
func (n *node) operate() error {
	destinations := map[string]*operate.Destination{}
	for name, d := range n.destinations {
		destinations[name] = &d.operated
	}
	n.operator = operate.New(n.spool, destinations, n.log)
	n.operator.Table = n.gateway.Table
	n.operator.Start(n.operations)
	replayOperation.Handle(n.operations, n.replay)
	operate.Tap.HandleBrief(n.operations, n.tap)
	n.operations.Start()
	return nil
}

// closeOperations returns once none touches the spool.
func (n *node) closeOperations() {
	n.operations.Close()
	if n.operator != nil {
		n.operator.Close()
	}
}
