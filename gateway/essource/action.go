package essource

import (
	"bytes"
	"errors"
	"slices"
	"unicode/utf8"

	"spillway/gateway/httpin"
	"spillway/internal/event"
	"spillway/internal/jsonscan"
)

const (
	// maxActionLine is far above what the limits on an action's values add up to.
	maxActionLine = 16 << 10
	maxID         = 512
	maxIndexName  = 255
	actionDepth   = 4
)

var (
	verbs = [][]byte{[]byte("create"), []byte("index"), []byte("update"), []byte("delete")}

	errNotAnAction = errors.New(`not an action, such as {"create":{}} or {"index":{"_index":"logs"}}`)

	notAString    = &exception{Type: illegalArgument, Reason: "_index, _id, pipeline and routing must be strings"}
	conditional   = &exception{Type: illegalArgument, Reason: "spillway stores an event before Elasticsearch sees it, so it cannot honour version, if_seq_no or if_primary_term"}
	unknownOption = &exception{Type: illegalArgument, Reason: "of an action's parameters spillway can honour only _index, _id, pipeline, routing and retry_on_conflict"}
	badID         = &exception{Type: invalidAction, Reason: "an _id is at most 512 bytes of UTF-8"}
	badIndex      = &exception{Type: "invalid_index_name_exception", Reason: "an _index is at most 255 bytes"}
	missingID     = &exception{Type: invalidAction, Reason: "update and delete need an _id"}
	appendOnly    = &exception{Type: illegalArgument, Reason: "this source is append_only, and takes no update or delete"}
)

// action is the line before a document.
type action struct {
	event.Meta
	// fault is why it cannot be honoured.
	fault *exception
}

func (a *action) is(verb string) bool { return string(a.Action) == verb }

// parse sets what line says, over the defaults in a. Values refer to room, which
// has the capacity for line.
func (a *action) parse(scanner *jsonscan.Scanner, line, room []byte) error {
	verb, i, err := scanner.Key(line, 0, true)
	if err != nil || verb == nil || len(line) > maxActionLine {
		return errNotAnAction
	}
	verb = httpin.Unquoted(verb)
	known := slices.IndexFunc(verbs, func(v []byte) bool { return bytes.Equal(v, verb) })
	if known < 0 {
		return errNotAnAction
	}
	a.Action = verbs[known]
	for first := true; ; first = false {
		var key []byte
		if key, i, err = scanner.Key(line, i, first); err != nil {
			return errNotAnAction
		} else if key == nil {
			break
		}
		n, _, err := scanner.Value(line[i:], actionDepth)
		if err != nil {
			return errNotAnAction
		}
		room = a.set(httpin.Unquoted(key), line[i:i+n], room)
		i += n
	}
	if string(bytes.TrimSpace(line[i:])) != "}" {
		return errNotAnAction
	}
	switch {
	case len(a.DocumentID) > maxID || !utf8.Valid(a.DocumentID):
		a.fault = badID
	case len(a.Index) > maxIndexName:
		a.fault = badIndex
	case len(a.DocumentID) == 0 && a.changes():
		a.fault = missingID
	}
	return nil
}

func (a *action) changes() bool { return a.is("update") || a.is("delete") }

// set returns what is left of room.
func (a *action) set(key, value, room []byte) []byte {
	switch string(value) {
	case "null", "false", "{}", `""`: // as Logstash writes what is unset
		return room
	}
	var into *[]byte
	switch string(key) {
	case "_index":
		into = &a.Index
	case "_id":
		into = &a.DocumentID
	case "pipeline":
		into = &a.Pipeline
	case "routing", "_routing":
		into = &a.Routing
	case "_type", "retry_on_conflict", "_retry_on_conflict": // a destination retries a conflict anyway
	case "version", "_version", "if_seq_no", "if_primary_term":
		a.fault = conditional
	case "version_type": // means nothing without a version
	default:
		a.fault = unknownOption
	}
	switch {
	case into == nil:
		return room
	case value[0] == '"':
		*into = jsonscan.AppendUnquoted(room, value)
	case value[0] == '{' || value[0] == '[':
		a.fault = notAString
		return room
	default:
		room = append(room, value...)
		*into = room
	}
	return (*into)[len(*into):]
}
