package essource

import (
	"cmp"
	"strings"

	"spillway/gateway/httpin"
	"spillway/internal/render"
)

// Fluent Bit and Vector look for this spelling and order, and do not parse it.
const (
	fullStart  = `{"took":0,"errors":false,"items":[`
	briefStart = `{"errors":false,"items":[`
)

// fluentBitBuffer is just under what Fluent Bit reads by default. At a longer reply it
// sends the chunk again. It looks only for errors and for one success, so its items may end early.
const fluentBitBuffer = 500_000

// items is the reply to a request. It is built before the commit, which could not be
// taken back if memory ran out.
type items struct {
	body *httpin.Scratch
	// brief is for a filter_path that asks only for each item's status and error.
	brief bool
	// endsEarly is for Fluent Bit.
	endsEarly bool
	json      render.JSON

	count      int
	firstFault *exception
	hasSuccess bool
	lastSize   int // of the last item, if the next success will be the same
}

func newItems(r *httpin.Request, filter string) items {
	brief := filter != ""
	for path := range strings.SplitSeq(filter, ",") {
		brief = brief && (path == "errors" || path == "items.*.status" || path == "items.*.error")
	}
	return items{body: r.NewScratch(), brief: brief, endsEarly: strings.HasPrefix(r.HTTP.UserAgent(), "Fluent-Bit")}
}

func (it *items) start() string {
	if it.brief {
		return briefStart
	}
	return fullStart
}

func (it *items) forgetLast() { it.lastSize = 0 }

func (it *items) add(a *action, fault *exception) error {
	const fixedSize, escapeSize = 384, len(`\u0000`)
	isFirstSuccess := fault == nil && !it.hasSuccess
	it.count, it.firstFault, it.hasSuccess = it.count+1, cmp.Or(it.firstFault, fault), it.hasSuccess || fault == nil
	if it.endsEarly && len(it.body.Bytes) > fluentBitBuffer && !isFirstSuccess {
		return nil
	}
	if err := it.body.Reserve(fixedSize + escapeSize*(len(a.Index)+len(a.DocumentID))); err != nil {
		return err
	}
	body := it.body.Bytes
	if it.count == 1 {
		body = append(body, it.start()...)
	}
	before := len(body)
	if fault == nil && it.lastSize > 0 {
		body = append(body, body[before-it.lastSize:]...)
	} else {
		body = it.appendItem(body, a, fault)
	}
	if it.body.Bytes, it.lastSize = body, len(body)-before; fault != nil {
		it.forgetLast()
	}
	return nil
}

func (it *items) appendItem(dst []byte, a *action, fault *exception) []byte {
	dst = append(append(append(dst, `{"`...), a.Action...), `":{`...)
	if !it.brief {
		dst = append(it.json.AppendString(append(dst, `"_index":`...), a.Index), ',')
		if len(a.DocumentID) > 0 {
			dst = append(it.json.AppendString(append(dst, `"_id":`...), a.DocumentID), ',')
		}
	}
	switch {
	case fault != nil:
		dst = append(append(append(dst, `"status":400,"error":{"type":"`...), fault.Type...), `","reason":"`...)
		dst = append(append(dst, fault.Reason...), `"}`...)
	case a.changes():
		dst = append(dst, `"status":200`...)
	default:
		dst = append(dst, `"status":201`...)
	}
	return append(dst, "}},"...)
}

// reply follows the last add.
func (it *items) reply() []byte {
	body := it.body.Bytes
	body = append(body[:len(body)-len(",")], "]}"...)
	if it.firstFault != nil {
		body = body[len("false")-len("true"):]
		copy(body, strings.Replace(it.start(), "false", "true", 1))
	}
	return body
}
