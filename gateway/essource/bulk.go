package essource

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"spillway/gateway"
	"spillway/gateway/httpin"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/jsonscan"
)

var (
	noDocument = &exception{Type: badDocument, Reason: "the action has no document"}
	notObject  = &exception{Type: badDocument, Reason: "a document must be one JSON object on one line"}
	tooDeep    = &exception{Type: badDocument, Reason: "the document nests deeper than max_depth"}
	tooLarge   = &exception{Type: badDocument, Reason: "the document is larger than max_event_size"}
)

// bulkReader reads the body of one request.
type bulkReader struct {
	*Settings
	request  *httpin.Request
	defaults event.Meta
	scanner  jsonscan.Scanner
	items    items

	// Of the last action. Shippers mostly repeat one, which is then only compared.
	action     action
	line       []byte
	meta       []byte
	lineMemory *httpin.Scratch

	wantsDocument bool
	afterBlank    bool // a blank line has come in the document's place
	skipping      bool // the rest of a line that is too long
}

func (c *cluster) bulk(r *httpin.Request, index string) (httpin.Reply, error) {
	query := r.HTTP.URL.Query()
	for _, name := range [...]string{"require_alias", "require_data_stream"} {
		if query.Has(name) && query.Get(name) != "false" {
			return httpin.Reply{}, httpin.Refuse(http.StatusBadRequest, "spillway cannot honour %s", name)
		}
	}
	b := &bulkReader{
		Settings: c.Settings, request: r, lineMemory: r.NewScratch(), items: newItems(r, query.Get("filter_path")),
		defaults: event.Meta{
			Index: []byte(index), IndexOf: event.Elasticsearch, Pipeline: []byte(query.Get("pipeline")), Routing: []byte(query.Get("routing")),
		},
	}
	body, err := r.Text()
	if err != nil {
		return httpin.Reply{}, err
	}
	if err := r.Stream(body, maxActionLine, b.use); err != nil {
		return httpin.Reply{}, err
	}
	if b.items.count == 0 {
		return httpin.Reply{}, httpin.Refuse(http.StatusBadRequest, "the request has no actions")
	}
	if err := r.Commit(); err != nil {
		return httpin.Reply{}, err
	}
	if first := b.items.firstFault; first != nil {
		reason := gateway.Malformed
		if first == tooLarge {
			reason = gateway.TooLarge
		}
		c.intake.Refused(reason, r.HTTP.RemoteAddr, fmt.Errorf("%d of %d actions: %w", b.items.count-r.Batch.Events(), b.items.count, first))
	}
	return httpin.JSON(http.StatusOK, b.items.reply()), nil
}

func (b *bulkReader) use(w *httpin.Window) (used int, err error) {
	for {
		length := bytes.IndexByte(w.Bytes[used:], '\n')
		if length < 0 {
			break
		}
		if b.skipping {
			b.skipping = false
		} else if err := b.take(httpin.TrimLine(w.Bytes[used : used+length])); errors.Is(err, errNotAnAction) {
			return 0, notAnAction(w.LineAt(used))
		} else if err != nil {
			return 0, err
		}
		used += length + 1
	}
	switch rest := len(w.Bytes) - used; {
	case w.AtEnd && b.wantsDocument:
		return used, b.settle(noDocument)
	case b.skipping:
		return len(w.Bytes), nil
	case b.wantsDocument && rest > int(b.HTTP.MaxEventSize)+len("\uFEFF\r"):
		b.skipping = true
		return len(w.Bytes), b.settle(tooLarge)
	case !b.wantsDocument && rest > maxActionLine:
		return 0, notAnAction(w.LineAt(used))
	}
	return used, nil
}

// notAnAction refuses the whole request, since it is not known what the lines after it are.
func notAnAction(line int) error {
	return httpin.Refuse(http.StatusBadRequest, "line %d is %v; nothing was kept", line, errNotAnAction).At(line)
}

func (b *bulkReader) take(line []byte) error {
	switch {
	case len(line) == 0:
		b.afterBlank = b.wantsDocument
		return nil
	case !b.wantsDocument:
		return b.takeAction(line)
	case b.afterBlank && b.isAction(line):
		if err := b.settle(noDocument); err != nil {
			return err
		}
		return b.takeAction(line)
	}
	return b.takeDocument(line)
}

func (b *bulkReader) isAction(line []byte) bool {
	return new(action).parse(&b.scanner, line, nil) == nil
}

func (b *bulkReader) takeAction(line []byte) error {
	if !bytes.Equal(line, b.line) {
		if err := b.readAction(line); err != nil {
			return err
		}
	}
	if b.wantsDocument = true; b.action.is("delete") {
		// A delete has no document. Its line says what happened to any other destination.
		return b.takeDocument(line)
	}
	return nil
}

func (b *bulkReader) readAction(line []byte) error {
	const metaOverhead = 48
	if len(line) > maxActionLine {
		return errNotAnAction
	}
	// The line, its values, and those encoded beside the defaults.
	if err := b.lineMemory.Renew(3*len(line) + len(b.defaults.Index) + len(b.defaults.Pipeline) + len(b.defaults.Routing) + metaOverhead); err != nil {
		return err
	}
	memory := b.lineMemory.Bytes
	memory = append(memory, line...)
	b.line, b.action = memory, action{Meta: b.defaults}
	if err := b.action.parse(&b.scanner, line, memory[len(line):len(line)]); err != nil {
		return err
	}
	if b.AppendOnly && b.action.changes() {
		b.action.fault = appendOnly
	}
	b.meta = frame.AppendMeta(memory[2*len(line):2*len(line)], &b.action.Meta)
	b.items.forgetLast()
	return nil
}

func (b *bulkReader) takeDocument(line []byte) error {
	if b.action.fault != nil {
		return b.settle(b.action.fault)
	}
	if line = trimSpace(line); len(line) > int(b.HTTP.MaxEventSize) {
		return b.settle(tooLarge)
	}
	n, rough, err := b.scanner.Value(line, b.HTTP.MaxDepth)
	switch {
	case err == nil && n == len(line) && line[0] == '{':
	case errors.Is(err, jsonscan.ErrTooDeep):
		return b.settle(tooDeep)
	default:
		return b.settle(notObject)
	}
	kind, flags := httpin.KindOf(line, rough)
	if err := b.request.Add(kind, flags, line, b.meta); err != nil {
		return err
	}
	return b.settle(nil)
}

func trimSpace(line []byte) []byte {
	if line[0] > ' ' && line[len(line)-1] > ' ' {
		return line
	}
	return bytes.Trim(line, " \t\r")
}

// settle ends the current action.
func (b *bulkReader) settle(fault *exception) error {
	b.wantsDocument, b.afterBlank = false, false
	return b.items.add(&b.action, fault)
}
