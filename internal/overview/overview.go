// Package overview lays a node's status out for a terminal, the most urgent first.
package overview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"spillway/forwarder"
	"spillway/internal/admin"
	"spillway/internal/routing"
	"spillway/internal/words"
	"spillway/spool"
)

// Trend is how much history a line has room for.
const Trend = 2 * time.Minute

// Options choose what is drawn.
type Options struct {
	Colour bool
	// History, if any, is drawn beside the rates.
	History *admin.History
}

// Lines returns text in which nothing but the colours takes effect on a terminal.
func Lines(status *admin.Status, o Options) []string {
	s := newSheet(o.Colour, status.Time)
	if status.Destinations == nil { // it is parked, and has no figures
		s.row(yellow, fmt.Sprintf("spillway %s is not ready: %s", status.Version, status.NotReady))
		s.aws(status.AWS)
		return s.lines()
	}
	s.headline(status)
	s.problems(status)
	s.destinations(status.Destinations, o.History)
	s.sources(status.Sources, o.History)
	s.routes(status.Routes)
	for _, name := range names(status.Destinations) {
		s.destination(name, status.Destinations[name])
	}
	s.surroundings(status)
	return s.lines()
}

func names[T any](byName map[string]T) []string { return slices.Sorted(maps.Keys(byName)) }

func (s *sheet) headline(status *admin.Status) {
	s.row(bold, fmt.Sprintf("spillway %s on %s: %s, up %s, %s of disk free", status.Version, status.Host,
		cmp.Or(status.NotReady, "ready"), words.Seconds(float64(status.UptimeSeconds)), size(status.FreeDiskBytes)))
	s.gap()
}

func (s *sheet) problems(status *admin.Status) {
	problems := status.Problems
	isLoss := func(p admin.Problem) bool { return p.Kind == admin.EventsLost || p.Kind == admin.DatagramsLost }
	switch {
	case len(problems) == 0 && status.NotReady != "":
		s.row(yellow, "Not ready: "+status.NotReady+".")
	case len(problems) == 0:
		s.row(green, "Nothing is being lost, and nothing is stuck.")
	case slices.ContainsFunc(problems, isLoss):
		s.row(red, "EVENTS HAVE BEEN LOST.")
	default:
		s.row(plain, "Nothing that was accepted is being lost, but:")
	}
	s.end()
	for _, p := range problems {
		c, severity := yellow, "warning"
		if p.Critical {
			c, severity = red, "CRITICAL"
		}
		s.row(c, "  "+severity, s.ago(p.Since), p.Summary)
	}
	s.gap()
}

var stateColours = map[admin.State]colour{admin.Flowing: plain, admin.Blocked: red}

func (s *sheet) destinations(destinations map[string]admin.Destination, history *admin.History) {
	head := []string{"DESTINATION", "STATE", "IN/S", "OUT/S", "QUEUED", "OLDEST", "FULL", "DEAD", "DROPPED", "OUTLOOK"}
	if history != nil {
		head = append(head, "QUEUED, "+words.Seconds(Trend.Seconds()))
	}
	s.row(bold, head...)
	for _, name := range names(destinations) {
		d, oldest := destinations[name], "-"
		if d.Queued > 0 {
			oldest = words.Seconds(d.OldestSeconds)
		}
		cells := []string{
			name, string(d.State), rate(d.InPerSecond), rate(d.OutPerSecond), number(d.Queued), oldest,
			percent(d.Fill), number(d.DeadLetters.Events), number(d.Dropped), cmp.Or(d.Forecast(), "-"),
		}
		if history != nil {
			cells = append(cells, sparkline(history.Destinations[name].Queued))
		}
		s.row(cmp.Or(stateColours[d.State], yellow), cells...)
	}
	s.gap()
}

func (s *sheet) sources(sources map[string]admin.Source, history *admin.History) {
	if len(sources) == 0 {
		return
	}
	head := []string{"SOURCE", "TYPE", "LISTEN", "EVENTS/S", "BYTES/S", "CONNECTIONS"}
	if history != nil {
		head = append(head, "EVENTS/S, "+words.Seconds(Trend.Seconds()))
	}
	s.row(bold, head...)
	for _, name := range names(sources) {
		source := sources[name]
		cells := []string{name, source.Type, source.Listen, rate(source.EventsPerSecond), size(int64(source.BytesPerSecond)), number(source.Connections)}
		if history != nil {
			cells = append(cells, sparkline(history.Sources[name].EventsPerSecond))
		}
		s.row(plain, cells...)
	}
	s.end()
	for _, name := range names(sources) {
		var senders, refusals []string
		source := sources[name]
		for _, sender := range source.TopSenders[:min(len(source.TopSenders), 5)] {
			senders = append(senders, fmt.Sprintf("%s (%s/s)", sender.Address, rate(sender.EventsPerSecond)))
		}
		for _, reason := range names(source.Refusals) {
			if n := source.Refusals[reason]; n > 0 {
				refusals = append(refusals, number(n)+" "+reason)
			}
		}
		s.list("  "+name+" hears from", senders)
		s.list("  "+name+" has refused", refusals)
	}
	s.gap()
}

func (s *sheet) routes(routes []routing.RouteStatus) {
	if len(routes) == 0 {
		return
	}
	s.row(bold, "ROUTE", "IN", "OUT", "ERRORS", "TIME AN EVENT")
	for _, route := range routes {
		s.work(route.Name, route.Work)
		s.steps(route.Steps)
	}
	s.gap()
}

func (s *sheet) steps(steps []routing.StepStatus) {
	for i, step := range steps {
		s.work(fmt.Sprintf("  %d. %s", i+1, step.Kind), step.Work)
	}
}

func (s *sheet) work(name string, w routing.Work) {
	s.row(plain, name, number(w.In), number(w.Out), number(w.Errors), fmt.Sprintf("%.2f µs", 1e6*w.Seconds/float64(max(w.In, 1))))
}

func (s *sheet) list(label string, items []string) {
	if len(items) > 0 {
		s.row(plain, label, strings.Join(items, ", "))
	}
}

func (s *sheet) destination(name string, d admin.Destination) {
	s.row(bold, fmt.Sprintf("%s (%s), %s for %s", name, d.Type, d.State, s.ago(d.StateSince)))
	s.end()
	s.row(plain, "  in", fmt.Sprintf("%s accepted, %s taken over", number(d.Accepted), number(d.TakenOver)))
	s.row(plain, "  out", fmt.Sprintf("%s delivered, %s queued, %s dead-lettered, %s handed over, %s dropped",
		number(d.Delivered), number(d.Queued), number(d.DeadLettered), number(d.HandedOver), number(d.Dropped)))
	s.row(plain, "  stored", fmt.Sprintf("%s of %s on disk, %s in the stream, %s in the bucket", size(d.DiskBytes), size(d.MaxBytes), size(d.StreamBytes), size(d.BucketBytes)))
	if d.LastError != "" && !d.LastErrorAt.IsZero() {
		s.row(plain, "  last error", s.ago(d.LastErrorAt)+" ago: "+d.LastError)
	} else if d.LastError != "" {
		s.row(plain, "  last error", d.LastError)
	}
	for _, reason := range d.DeadLetters.Reasons() {
		s.row(yellow, "  dead letters", number(d.DeadLetters.ByReason[reason])+": "+reason)
	}
	s.end()
	if len(d.Steps) > 0 {
		s.row(bold, "  STEP", "IN", "OUT", "ERRORS", "TIME AN EVENT")
		s.steps(d.Steps)
		s.end()
	}
	s.endpoints(d.Endpoints)
	s.gap()
}

func (s *sheet) endpoints(endpoints []forwarder.EndpointStatus) {
	if len(endpoints) > 0 {
		s.row(bold, "  ENDPOINT", "STATE", "WEIGHT", "DUE", "SHARE", "LATENCY", "")
	}
	for _, e := range endpoints {
		c := plain
		if !e.Healthy {
			c = yellow
		}
		s.row(c, "  "+e.Name, string(e.State), strconv.Itoa(e.Weight), percent(e.DueShare), percent(e.Share), fmt.Sprintf("%.1f ms", 1000*e.LatencySeconds), e.LastError)
	}
}

func (s *sheet) surroundings(status *admin.Status) {
	s.row(plain, "broker", strings.Join(slices.Concat([]string{status.Broker.Kind}, status.Broker.Servers), " ")+after(status.Broker.Error))
	if b := status.Bucket; b != nil {
		s.row(plain, "bucket", fmt.Sprintf("%s uploaded (%s)%s", words.Count(b.Uploads, "segment"), size(b.UploadedBytes), after(b.Error)))
		for _, peer := range b.Nodes {
			s.row(plain, "other node", fmt.Sprintf("%s is %s, heard from %s ago", peer.ID, peer.State, s.ago(peer.Heard)))
		}
		s.backlogs("left by others", b.Waiting)
	}
	s.backlogs("orphaned", status.Orphans)
	s.aws(status.AWS)
	for _, name := range names(status.Webhooks) {
		webhook := status.Webhooks[name]
		s.row(plain, "webhook", fmt.Sprintf("%s, %s sent%s", name, words.Count(webhook.Sent, "message"), after(webhook.Error)))
	}
}

func (s *sheet) aws(aws *admin.AWS) {
	if aws != nil {
		s.row(plain, "aws", aws.Phase+after(aws.Cause)+after(aws.Error))
	}
}

func (s *sheet) backlogs(label string, backlogs map[string]spool.Backlog) {
	for _, name := range names(backlogs) {
		if b := backlogs[name]; b.Events+b.DeadLetters > 0 {
			s.row(yellow, label, fmt.Sprintf("%s: %s and %s (%s)", name, words.Count(b.Events, "event"), words.Count(b.DeadLetters, "dead letter"), size(b.Bytes)))
		}
	}
}

func after(remark string) string {
	if remark == "" {
		return ""
	}
	return "; " + remark
}
