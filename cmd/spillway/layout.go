package main

import (
	"spillway/forwarder"
	"spillway/gateway"
	"spillway/internal/config"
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

func lanesOf(destinations map[config.Name]forwarder.Destination) map[string]spool.Settings {
	lanes := map[string]spool.Settings{}
	for name, d := range destinations {
		lanes[string(name)] = d.Shared().Lanes
	}
	return lanes
}
