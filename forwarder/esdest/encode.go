package esdest

import (
	"bytes"
	"encoding/hex"
	"time"
	"unicode/utf8"

	"spillway/forwarder"
	"spillway/forwarder/named"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/jsonscan"
	"spillway/internal/render"
)

const (
	timestamp = "@timestamp"
	maxID     = 512 // a longer one fails the whole request
	// createOurs begins the action of a document whose sender gave no id. One who
	// did has it first, so that a reply can be judged by the line alone.
	createOurs = `{"create":{"_index":`
)

var (
	badID     = &forwarder.Refusal{Summary: "a document id is at most 512 bytes of UTF-8", BlamesEvents: true}
	missingID = &forwarder.Refusal{Summary: "update and delete need a document id", BlamesEvents: true}
	badAction = &forwarder.Refusal{Summary: "the action is none of create, index, update and delete", BlamesEvents: true}
)

// encoder writes an action line and a document.
type encoder struct {
	*Settings
	ids     bool
	json    render.JSON
	scanner jsonscan.Scanner
	meta    event.Meta

	index  []byte // as a JSON string
	second int64  // of the arrivals that index is for

	// line is the action of the last event with no metadata. The next one's mostly
	// differs only in the last byte of its id.
	line       []byte
	lineID     [len(event.ID{}) - 1]byte
	lineSecond int64
}

func (s *Settings) newEncoder() forwarder.Encoder {
	return (&encoder{Settings: s, ids: s.sendsIDs()}).encode
}

func (c *encoder) encode(dst []byte, e *event.Event) ([]byte, *forwarder.Refusal) {
	var when time.Time
	stamped := c.DataStream
	if len(e.Fields) == 0 {
		dst = c.appendUsualAction(dst, e)
	} else {
		frame.ParseMeta(&c.meta, e.Fields)
		action, refusal := actionOf(&c.meta)
		if refusal != nil {
			return dst, refusal
		}
		if dst = c.appendAction(dst, action, e, &c.meta); action == "delete" {
			return dst, nil
		}
		when, stamped = c.meta.Time, stamped && action != "update"
	}
	start := len(dst)
	dst = c.json.Append(dst, e)
	if stamped && (e.Kind != event.Object || render.Member(&c.scanner, dst[start:], timestamp) == nil) {
		if when.IsZero() {
			when = c.json.Time(e)
		}
		dst = c.json.Stamp(dst, timestamp, when)
	}
	return append(dst, '\n'), nil
}

func (c *encoder) appendUsualAction(dst []byte, e *event.Event) []byte {
	const last = len(c.lineID)
	if id, second := [last]byte(e.ID[:]), e.Received.Unix(); id != c.lineID || second != c.lineSecond || c.line == nil {
		c.line, c.lineID, c.lineSecond = c.appendAction(c.line[:0], "create", e, &event.Meta{}), id, second
	}
	if dst = append(dst, c.line...); c.ids {
		hex.Encode(dst[len(dst)-len("00\"}}\n"):], e.ID[last:])
	}
	return dst
}

// actionOf turns an index with no id into a create, which is the same but can be repeated.
func actionOf(m *event.Meta) (string, *forwarder.Refusal) {
	if len(m.DocumentID) > maxID || !utf8.Valid(m.DocumentID) {
		return "", badID
	}
	for _, action := range [...]string{"create", "index", "update", "delete"} {
		switch {
		case len(m.Action) > 0 && !bytes.EqualFold(m.Action, []byte(action)) && !createsOnce(m):
		case len(m.DocumentID) > 0:
			return action, nil
		case action == "update" || action == "delete":
			return "", missingID
		default:
			return "create", nil
		}
	}
	return "", badAction
}

// createsOnce reports whether the id is a fingerprint, which counts as ours.
func createsOnce(m *event.Meta) bool { return string(m.Action) == event.CreateOnce }

func (c *encoder) appendAction(dst []byte, action string, e *event.Event, m *event.Meta) []byte {
	if len(m.DocumentID) == 0 || createsOnce(m) {
		dst = append(dst, createOurs...)
	} else {
		dst = append(append(append(dst, `{"`...), action...), `":{"_id":`...)
		dst = append(c.json.AppendString(dst, m.DocumentID), `,"_index":`...)
	}
	if index := named.Index(m, c.UseEventIndex, event.Elasticsearch); len(index) > 0 {
		dst = c.json.AppendString(dst, index)
	} else {
		if second := e.Received.Unix(); second != c.second || c.index == nil {
			c.index, c.second = c.json.AppendString(c.index[:0], []byte(c.Index.at(e.Received))), second
		}
		dst = append(dst, c.index...)
	}
	if len(m.Pipeline) > 0 {
		dst = c.json.AppendString(append(dst, `,"pipeline":`...), m.Pipeline)
	}
	if len(m.Routing) > 0 {
		dst = c.json.AppendString(append(dst, `,"routing":`...), m.Routing)
	}
	if len(m.DocumentID) == 0 && c.ids {
		dst = append(hex.AppendEncode(append(dst, `,"_id":"`...), e.ID[:]), '"')
	} else if len(m.DocumentID) > 0 && createsOnce(m) {
		dst = c.json.AppendString(append(dst, `,"_id":`...), m.DocumentID)
	}
	return append(dst, "}}\n"...)
}
