package hecsource

import (
	"time"

	"spillway/gateway/httpin"
	"spillway/internal/event"
)

// acceptRaw takes one event a line. A line with no time of its own has that of the line before.
func (c *collector) acceptRaw(r *httpin.Request) (httpin.Reply, error) {
	s, err := c.admit(r.HTTP)
	if err != nil {
		return httpin.Reply{}, err
	}
	defaults, err := s.defaults()
	if err != nil {
		return httpin.Reply{}, err
	}
	body, err := r.Text()
	if err != nil {
		return httpin.Reply{}, err
	}
	meta, times := metadata{r.NewScratch()}, c.newExtractor()
	if err := meta.set(defaults); err != nil {
		return httpin.Reply{}, err
	}
	var last time.Time
	if err := r.SplitLines(body, func(line []byte) error {
		if !defaults.Time.IsZero() {
			last = defaults.Time
		} else if found := times.extract(line); !found.IsZero() {
			last = found
		}
		return r.Add(event.Text, 0, line, meta.at(last))
	}); err != nil {
		return httpin.Reply{}, err
	}
	return c.conclude(r, &s)
}
