package operate

import (
	"context"
	"encoding/json"
	"net/netip"
	"time"

	"spillway/internal/control"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/render"
	"spillway/spool"
)

// PrintRequest has events passed on as items, oldest first.
type PrintRequest struct {
	Selection
	// Envelope makes each a Record.
	Envelope bool  `json:"envelope,omitempty"`
	Limit    int64 `json:"limit,omitempty"`
}

// Record is an event with all that is kept beside it.
type Record struct {
	ID       string     `json:"id,omitempty"`
	Source   string     `json:"source,omitempty"`
	Received time.Time  `json:"received,omitzero"`
	Peer     netip.Addr `json:"peer,omitzero"`
	Meta     Meta       `json:"meta,omitzero"`

	Refused time.Time `json:"refused,omitzero"`
	Reason  string    `json:"reason,omitempty"`
	Status  int       `json:"status,omitempty"`
	Detail  string    `json:"detail,omitempty"`

	Event json.RawMessage `json:"event,omitempty"`
}

// Meta is event.Meta as text.
type Meta struct {
	Time       time.Time `json:"time,omitzero"`
	Host       string    `json:"host,omitempty"`
	Source     string    `json:"source,omitempty"`
	Sourcetype string    `json:"sourcetype,omitempty"`
	Fields     string    `json:"fields,omitempty"`
	Index      string    `json:"index,omitempty"`
	DocumentID string    `json:"document_id,omitempty"`
	Pipeline   string    `json:"pipeline,omitempty"`
	Action     string    `json:"action,omitempty"`
	Routing    string    `json:"routing,omitempty"`
	Tag        string    `json:"tag,omitempty"`
}

// MetaOf returns e's metadata.
func MetaOf(e *event.Event) Meta {
	var m event.Meta
	frame.ParseMeta(&m, e.Fields)
	return Meta{
		m.Time.UTC(), string(m.Host), string(m.Source), string(m.Sourcetype), string(m.Indexed),
		string(m.Index), string(m.DocumentID), string(m.Pipeline), string(m.Action), string(m.Routing), string(m.Tag),
	}
}

// printer passes events to a reporter.
type printer struct {
	report   control.Reporter
	envelope bool
	// beforeIDs means that the events have none yet.
	beforeIDs bool
	json      render.JSON
	line      []byte
}

func (p *printer) print(e *event.Event) error {
	if !p.envelope {
		p.line = p.json.Append(p.line[:0], e)
		return p.report.Item(p.line)
	}
	id := e.ID.String()
	if p.beforeIDs {
		id = ""
	}
	head, err := json.Marshal(Record{
		ID: id, Source: e.Source, Received: e.Received.UTC(), Peer: e.Peer.Unmap(),
		Refused: e.Refusal.At.UTC(), Reason: e.Refusal.Reason, Status: e.Refusal.Status, Detail: e.Refusal.Detail,
		Meta: MetaOf(e),
	})
	if err != nil {
		return err
	}
	// The event goes in by hand, since Marshal would rewrite its escapes and spaces.
	p.line = append(append(p.line[:0], head[:len(head)-1]...), `,"event":`...)
	p.line = append(p.json.Append(p.line, e), '}')
	return p.report.Item(p.line)
}

// Print implements the operation.
func (o *Operator) Print(ctx context.Context, r PrintRequest, report control.Reporter) (result Result, err error) {
	stock, err := o.stock(ctx, r.Selection)
	if err != nil {
		return result, err
	}
	// Output that lacks events is not to pass for all of them, whatever the cause.
	p := begin(ctx, stock, spool.SweepOptions{Found: func(f spool.Finding) {
		if report.Note(Describe(f)); f.Harmless && f.Events > 0 {
			result.Problems++
		}
	}}, &result, report)
	defer p.Close()
	out := printer{report: report, envelope: r.Envelope}
	err = p.events(r.Selection, func(e *event.Event) error {
		if err := out.print(e); err != nil {
			return err
		}
		if result.Events++; result.Events == r.Limit {
			return errEnough
		}
		return nil
	})
	o.countStream(ctx, r.Selection, &result, report)
	return result, err
}
