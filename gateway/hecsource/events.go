package hecsource

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"spillway/gateway/httpin"
	"spillway/internal/event"
	"spillway/internal/jsonscan"
)

func (c *collector) acceptEvents(r *httpin.Request) (httpin.Reply, error) {
	s, err := c.admit(r.HTTP)
	if err != nil {
		return httpin.Reply{}, err
	}
	p := &parser{request: r, scope: s.scope, maxSize: int(c.HTTP.MaxEventSize), text: r.NewScratch(), meta: metadata{r.NewScratch()}}
	p.layout.text = r.NewScratch()
	if p.defaults, err = s.defaults(); err != nil {
		return httpin.Reply{}, err
	}
	if extracts, _ := strconv.ParseBool(s.query.Get("auto_extract_timestamp")); extracts {
		p.times = c.newExtractor()
	}
	body, err := r.Text()
	if err != nil {
		return httpin.Reply{}, err
	}
	// Escapes can make an event's envelope much longer than the event.
	values := httpin.Values{Take: p.take, Wrapping: min(p.maxSize, 4<<20), NotJSON: "to send lines of text, use /services/collector/raw"}
	if err := r.SplitJSON(body, values); err != nil {
		return httpin.Reply{}, keepBefore(r, body, err)
	}
	return c.conclude(r, &s)
}

// keepBefore commits the events before the one that err is about, and numbers the
// refusal. If the body itself is at fault, nothing is kept and nothing numbered.
func keepBefore(r *httpin.Request, body io.Reader, err error) error {
	why, isRefusal := errors.AsType[*httpin.Refusal](err)
	if !isRefusal {
		return err
	}
	f, isFault := errors.AsType[*fault](why)
	if unread := httpin.Drain(body); unread != nil && isFault {
		return unread
	} else if unread != nil || isFault && f.code == noData {
		return err
	}
	if !isFault {
		f = &fault{code: invalidFormat}
	}
	if err := r.Commit(); err != nil {
		return err
	}
	f.numbered, f.kept = true, r.Batch.Events()
	why.Status, why.Cause = f.status, f
	why.Message = fmt.Sprintf("%s; the %d events before it were kept", strings.TrimSuffix(why.Message, "; nothing was kept"), f.kept)
	return why
}

// parser reads the envelopes of one request.
type parser struct {
	request  *httpin.Request
	scope    *ScopedToken
	defaults event.Meta
	times    *extractor // nil unless the sender asks for it
	maxSize  int

	scanner jsonscan.Scanner
	layout  layout   // of the last envelope
	meta    metadata // of the envelopes that have that layout
	text    *httpin.Scratch
}

// take implements httpin.Values.
func (p *parser) take(b []byte, maxDepth int) (int, error) {
	var v varying
	length := p.layout.match(&p.scanner, b, maxDepth-1, &v)
	if length == 0 {
		var err error
		if length, err = p.readEnvelope(b, maxDepth-1, &v); err != nil {
			return length, err
		}
	}
	return length, p.add(&v)
}

func (p *parser) add(v *varying) (err error) {
	kind, flags := httpin.KindOf(v.event, v.rough)
	data := v.event
	switch data[0] {
	case 't', 'f', 'n':
		return invalidFormat.because("an event cannot be true, false or null")
	case '"':
		if data, err = p.text.Unquote(data); err != nil {
			return err
		}
		if kind, flags = event.Text, 0; len(bytes.TrimSpace(data)) == 0 {
			return eventBlank.because("an event is blank")
		}
	}
	when := p.defaults.Time
	if written := v.time; written != nil && written[0] != 'n' {
		if written[0] == '"' {
			written = written[1 : len(written)-1]
		}
		var ok bool
		if when, ok = parseTime(written); !ok {
			return errTime()
		}
	}
	if when.IsZero() && p.times != nil {
		when = p.times.extract(data)
	}
	meta := p.meta.at(when)
	if len(data)+len(meta) > p.maxSize {
		return httpin.ErrEventTooLarge
	}
	return p.request.Add(kind, flags, data, meta)
}
