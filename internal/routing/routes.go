package routing

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"spillway/internal/config"
	"spillway/internal/steps"
	"spillway/internal/when"
)

// Routes is the value of the routes key. Without any, every event goes everywhere.
type Routes []Route

// Route sends the events that it matches to destinations.
type Route struct {
	Name  config.Name    `yaml:"name"`
	From  []config.Name  `yaml:"from" single:"true"`
	When  when.Condition `yaml:"when"`
	Steps steps.List     `yaml:"steps"`
	To    []config.Name  `yaml:"to" single:"true"`
	Final bool           `yaml:"final" default:"false"`

	faulty bool
}

// Check implements config.Checker.
func (r *Route) Check(c *config.Check) {
	if r.To == nil {
		c.Fault("to", "is required; to: [] discards the events")
	}
	if r.From != nil && len(r.From) == 0 {
		c.Fault("from", "names no source; leave it out to take from all")
	}
	r.faulty = c.Failed()
}

func (r *Route) takesFrom(source string) bool {
	return r.From == nil || slices.Contains(r.From, config.Name(source))
}

// isFinal is so of a route that discards, too: it would otherwise do nothing.
func (r *Route) isFinal() bool { return r.Final || len(r.To) == 0 }

// name is a route's own, or else its number.
func (routes Routes) name(i int) string { return cmp.Or(string(routes[i].Name), strconv.Itoa(i+1)) }

// Verify holds the routes to the rest of the config, whose check c is.
func (routes Routes) Verify(c *config.Check, sources, destinations []config.Name) {
	known := func(route int, key, what string, names, among []config.Name) {
		for i, name := range names {
			if !slices.Contains(among, name) && len(among) > 0 {
				c.Fault(fmt.Sprintf("routes[%d].%s[%d]", route, key, i), "is no %s; there is %s", what, list(among))
			}
		}
	}
	seen := map[string]bool{}
	for i, r := range routes {
		known(i, "from", "source", r.From, sources)
		known(i, "to", "destination", r.To, destinations)
		if seen[routes.name(i)] {
			c.Fault(fmt.Sprintf("routes[%d].name", i), "is that of another route; one without a name has its number")
		}
		seen[routes.name(i)] = true
	}
	uncaught := slices.DeleteFunc(slices.Clone(sources), func(source config.Name) bool {
		return len(routes) == 0 || slices.ContainsFunc(routes, func(r Route) bool { return r.faulty || r.When.IsZero() && r.takesFrom(string(source)) })
	})
	if len(uncaught) > 0 {
		c.Fault("routes", "events from %s could match no route and be lost; add a catch-all, which has no when (to: [] discards on purpose)", list(uncaught))
	}
}

func list(names []config.Name) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = string(name)
	}
	return strings.Join(texts, ", ")
}
