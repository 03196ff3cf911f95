package s3dest

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/jsonscan"
)

var errNotString = errors.New("is not a string")

// decoder reads lines, with their members in any order. It ignores members that it does not know.
type decoder struct {
	outer, inner jsonscan.Scanner
	event        event.Event
	envelope     event.Envelope
	bytes        []byte // what the event refers to, beside its line
	fields       []byte
	peer         string

	hasVersion, hasID, hasReceived bool
	value, metadata                []byte // as written
}

// decode returns an event that is valid until the next call.
func (d *decoder) decode(line []byte) (*event.Event, error) {
	d.event, d.bytes = event.Event{Envelope: &d.envelope}, d.bytes[:0]
	previous := d.envelope
	d.envelope = event.Envelope{}
	d.hasVersion, d.hasID, d.hasReceived, d.value, d.metadata = false, false, false, nil, nil

	if err := members(&d.outer, line, func(key, value []byte) error { return d.member(key, value, &previous) }); err != nil {
		return nil, err
	}
	if !d.hasVersion || !d.hasID || !d.hasReceived || d.event.Kind == 0 || d.value == nil {
		return nil, errors.New("lacks one of v, id, received, kind and event")
	}
	if err := d.readData(); err != nil {
		return nil, fmt.Errorf("event: %w", err)
	}
	if d.metadata != nil && d.event.Fields == nil {
		if err := d.readMetadata(); err != nil {
			return nil, fmt.Errorf("metadata: %w", err)
		}
	}
	if len(d.event.Data) > event.MaxSize || len(d.event.Data)+len(d.event.Fields)+frame.EnvelopeSize(&d.envelope) > frame.MaxSize {
		return nil, errors.New("is larger than any event")
	}
	return &d.event, nil
}

// members visits those of the one object that b has to be.
func members(scanner *jsonscan.Scanner, b []byte, visit func(key, value []byte) error) (fault error) {
	n, err := scanner.Members(b, func(key, value []byte) bool {
		if fault = visit(key, value); fault != nil {
			fault = fmt.Errorf("%s: %w", key, fault)
		}
		return fault == nil
	})
	switch {
	case err != nil:
		return err
	case fault == nil && len(bytes.TrimSpace(b[n:])) > 0:
		return jsonscan.ErrSyntax
	}
	return fault
}

func (d *decoder) member(key, value []byte, previous *event.Envelope) (err error) {
	e := &d.event
	switch string(key) {
	case "v":
		if d.hasVersion = true; string(value) != "1" {
			return errNewer
		}
	case "id":
		if d.hasID = true; len(value) != len(`""`)+2*len(e.ID) || value[0] != '"' {
			return errors.New("is not 32 hex digits")
		}
		_, err = hex.Decode(e.ID[:], value[1:len(value)-1])
	case "received":
		d.hasReceived = true
		return readTime(&e.Received, value)
	case "source":
		e.Source, err = d.name(value, previous.Source)
	case "zone":
		e.Zone, err = d.name(value, previous.Zone)
	case "peer":
		if d.peer, err = d.name(value, d.peer); err == nil {
			if e.Peer, err = netip.ParseAddr(d.peer); err != nil {
				return errors.New("is not an address")
			}
		}
	case "kind":
		value, err = d.text(value)
		kind := slices.IndexFunc(kindNames[:], func(name string) bool { return name == string(value) })
		if e.Kind = event.Kind(kind); kind <= 0 {
			return errors.New("is not known")
		}
	case "flags":
		const flagBits = 3 // of a frame's tag
		flags, err := strconv.ParseUint(string(value), 10, flagBits)
		if e.Flags = event.Flags(flags); err != nil {
			return errors.New("are not known")
		}
	case "event":
		d.value = value
	case "metadata":
		d.metadata = value
	case "raw_base64":
		e.Data, err = d.base64(value)
	case "metadata_base64":
		e.Fields, err = d.base64(value)
	case "envelope_base64":
		if e.Unknown, err = d.base64(value); err == nil && !isWellFormed(e) {
			return errors.New("is not a list of fields")
		}
	}
	return err
}

// isWellFormed keeps out an envelope that would make a whole frame unreadable.
func isWellFormed(e *event.Event) bool {
	var builder frame.Builder
	var reader frame.Reader
	builder.Copy(&event.Event{Kind: event.Text, Envelope: e.Envelope})
	body := builder.Body()
	f := frame.Frame{Header: frame.Header{Summary: body.Summary}, Bytes: append(make([]byte, frame.HeaderSize), body.Data...)}
	if reader.Open(f) != nil {
		return false
	}
	_, err := reader.Next()
	return err == nil
}

// readData checks JSON as the gateway does, since destinations send it on unread.
func (d *decoder) readData() (err error) {
	e := &d.event
	if e.Kind != event.Object && e.Kind != event.Value {
		if e.Data == nil {
			e.Data, err = d.text(d.value)
		}
		return err
	}
	if e.Data == nil {
		e.Data = d.value
	} else if !json.Valid(e.Data) {
		return jsonscan.ErrSyntax
	}
	trimmed := bytes.TrimSpace(e.Data)
	if e.Kind == event.Object && trimmed[0] != '{' {
		return errors.New("is not an object")
	}
	if isRough(e.Data) {
		e.Flags |= event.Rough
	}
	return nil
}

func isRough(b []byte) bool {
	return bytes.IndexByte(b, '\n') >= 0 || bytes.IndexByte(b, '\r') >= 0 || !utf8.Valid(b)
}

func (d *decoder) readMetadata() error {
	var m event.Meta
	err := members(&d.inner, d.metadata, func(key, value []byte) (err error) {
		switch i := slices.IndexFunc(metadataNames[:], func(name string) bool { return name == string(key) }); {
		case i >= 0:
			*metadataTexts(&m)[i], err = d.text(value)
		case string(key) == "time":
			return readTime(&m.Time, value)
		case string(key) == "fields":
			if m.Indexed = value; value[0] != '{' {
				return errors.New("is not an object")
			}
		}
		return err
	})
	d.fields = frame.AppendMeta(d.fields[:0], &m)
	d.event.Fields = d.fields
	return err
}

// readTime leaves the text out of its error, as all here do: it may be an event's.
func readTime(t *time.Time, value []byte) error {
	if value[0] != '"' || t.UnmarshalJSON(value) != nil {
		return errors.New("is not a time")
	}
	return nil
}

func (d *decoder) text(value []byte) ([]byte, error) {
	if value[0] != '"' {
		return nil, errNotString
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1], nil
	}
	var text string
	err := json.Unmarshal(value, &text)
	start := len(d.bytes)
	d.bytes = append(d.bytes, text...)
	return d.bytes[start:], err
}

// name saves an allocation, since neighbours mostly agree.
func (d *decoder) name(value []byte, previous string) (string, error) {
	text, err := d.text(value)
	if string(text) == previous {
		return previous, err
	}
	if !utf8.Valid(text) {
		return "", errors.New("is not UTF-8")
	}
	return string(text), err
}

func (d *decoder) base64(value []byte) ([]byte, error) {
	text, err := d.text(value)
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.AppendDecode([]byte{}, text)
}
