package main

import (
	"spillway/gateway"
	"spillway/spool"
)

// layout is where the config sends events, in a spool that has its lanes.
func (s *settings) layout(lanes *spool.Spool) gateway.Layout {
	layout := gateway.Layout{Routes: s.Routes}
	for _, name := range names(s.Destinations) {
		layout.Destinations = append(layout.Destinations, gateway.Destination{Lanes: lanes.Lanes(string(name)), Steps: s.Destinations[name].Shared().Steps})
	}
	return layout
}
