package s2ssource

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/config"
)

const (
	// maxChannels is what an indexer allows. Forwarders are told, and close one to open another.
	maxChannels = 300
	// A connection has this much for its channels whatever the others take, and never more than the maximum.
	freeChannelMemory, maxChannelMemory = 4 << 10, 2 << 20

	channelOverhead, columnOverhead = 160, 24
)

// channel is what a forwarder says once about the events of one file.
type channel struct {
	source, host, sourcetype []byte
	columns                  [][]byte
	memory                   int
}

// parseChannel only measures if c is nil.
func parseChannel(r *record, c *channel) (columns int) {
	source, host, sourcetype, _ := r.optional(), r.optional(), r.optional(), r.optional()
	if c != nil {
		c.source, c.host, c.sourcetype = source, host, sourcetype
	}
	for count := r.number(); count > 0 && r.err == nil; count-- {
		if name := r.text(); c != nil {
			c.columns = append(c.columns, name)
		}
		columns++
	}
	return columns
}

// channels lasts as long as a connection, so it is bounded apart from the budget for events in flight.
type channels struct {
	open   map[uint64]*channel
	memory int
	hold   *gateway.Hold
	shared *atomic.Int64
	limit  config.Size
}

// add takes a definition that has been measured. What it leaves out comes from template, if there is one.
func (cs *channels) add(id uint64, definition []byte, template *channel) error {
	columns := parseChannel(&record{bytes: definition}, nil)
	c := &channel{memory: channelOverhead + len(definition) + columns*columnOverhead}
	if template != nil && (columns == 0 && len(template.columns) > 0 || lacksNames(definition)) {
		c.memory += template.memory // which it may outlive
	}
	cs.close(id)
	if len(cs.open) >= maxChannels {
		return notUnderstood("a channel past the limit of %d", maxChannels)
	}
	if total := cs.grow(c.memory); cs.memory > maxChannelMemory || cs.memory > freeChannelMemory && total > int64(cs.limit) {
		return tcpin.Refuse(gateway.Overloaded, fmt.Errorf(
			"its channels need more memory than is left of max_channel_memory (%s), or than %s; raise that, or lower autoLBFrequency in its outputs.conf",
			cs.limit, config.Size(maxChannelMemory)))
	}
	c.columns = slices.Grow(c.columns, columns)
	parseChannel(&record{bytes: bytes.Clone(definition)}, c)
	if template != nil {
		c.source, c.host, c.sourcetype = orElse(c.source, template.source), orElse(c.host, template.host), orElse(c.sourcetype, template.sourcetype)
		c.columns = orElse(c.columns, template.columns)
	}
	if cs.open == nil {
		cs.open = map[uint64]*channel{}
	}
	cs.open[id] = c
	return nil
}

func lacksNames(definition []byte) bool {
	r := record{bytes: definition}
	source, host, sourcetype := r.optional(), r.optional(), r.optional()
	return len(source) == 0 || len(host) == 0 || len(sourcetype) == 0
}

func orElse[T any](value, fallback []T) []T {
	if len(value) == 0 {
		return fallback
	}
	return value
}

// grow returns how much all connections have beyond what is free.
func (cs *channels) grow(n int) int64 {
	before := max(cs.memory, freeChannelMemory)
	cs.memory += n
	change := max(cs.memory, freeChannelMemory) - before
	cs.hold.Keep(change)
	return cs.shared.Add(int64(change))
}

func (cs *channels) close(id uint64) {
	if c := cs.open[id]; c != nil {
		cs.grow(-c.memory)
		delete(cs.open, id)
	}
}

func (cs *channels) closeAll() { cs.grow(-cs.memory) }
