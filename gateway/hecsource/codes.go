package hecsource

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"spillway/gateway/httpin"
)

const (
	contentType = "application/json; charset=UTF-8"
	// causeHeader says what Splunk's fixed texts cannot.
	causeHeader = "Spillway-Error"
)

// code is one of Splunk's replies.
type code struct {
	number, status int
	text           string
}

var (
	success              = &code{0, http.StatusOK, "Success"}
	tokenRequired        = &code{2, http.StatusUnauthorized, "Token is required"}
	invalidAuthorization = &code{3, http.StatusUnauthorized, "Invalid authorization"}
	invalidToken         = &code{4, http.StatusForbidden, "Invalid token"}
	noData               = &code{5, http.StatusBadRequest, "No data"}
	invalidFormat        = &code{6, http.StatusBadRequest, "Invalid data format"}
	incorrectIndex       = &code{7, http.StatusBadRequest, "Incorrect index"}
	busy                 = &code{9, http.StatusServiceUnavailable, "Server is busy"}
	channelMissing       = &code{10, http.StatusBadRequest, "Data channel is missing"}
	invalidChannel       = &code{11, http.StatusBadRequest, "Invalid data channel"}
	eventRequired        = &code{12, http.StatusBadRequest, "Event field is required"}
	eventBlank           = &code{13, http.StatusBadRequest, "Event field cannot be blank"}
	ackDisabled          = &code{14, http.StatusBadRequest, "ACK is disabled"}
	badFields            = &code{15, http.StatusBadRequest, "Error in handling indexed fields"}
	queryTokenDisabled   = &code{16, http.StatusBadRequest, "Query string authorization is not enabled"}
	healthy              = &code{17, http.StatusOK, "HEC is healthy"}
	unhealthy            = &code{18, http.StatusServiceUnavailable, "HEC is unhealthy, queues are full"}
)

// reply has a third member, unless name is empty.
func (c *code) reply(name string, value int64) httpin.Reply {
	body := append(append(append(make([]byte, 0, 64), `{"text":"`...), c.text...), `","code":`...)
	if body = strconv.AppendInt(body, int64(c.number), 10); name != "" {
		body = strconv.AppendInt(append(append(append(body, `,"`...), name...), `":`...), value, 10)
	}
	return httpin.Reply{Status: c.status, ContentType: contentType, Body: append(body, '}')}
}

// fault is the cause of a refusal that has a code of its own.
type fault struct {
	*code
	// If numbered, the events before the one at fault are durable.
	numbered bool
	kept     int
}

func (f *fault) Error() string { return f.text }

func (c *code) because(format string, args ...any) *httpin.Refusal {
	why := httpin.Refuse(c.status, format, args...)
	why.Cause = &fault{code: c}
	return why
}

func refuse(r *httpin.Request, why *httpin.Refusal) httpin.Reply {
	r.ReplyHeader.Set(causeHeader, why.Message)
	f, isFault := errors.AsType[*fault](why)
	switch {
	case isFault && f.numbered && f.code == incorrectIndex:
		return f.reply("invalid-event-number", int64(f.kept+1)) // this code alone counts from 1
	case isFault && f.numbered:
		return f.reply("invalid-event-number", int64(f.kept))
	case isFault:
		return f.reply("", 0)
	case why.Status == http.StatusServiceUnavailable:
		return busy.reply("", 0)
	case why.Status == http.StatusBadRequest:
		return invalidFormat.reply("", 0)
	}
	// Splunk has no code for the rest. Its 404 puts the status there.
	body, _ := json.Marshal(struct {
		Text string `json:"text"`
		Code int    `json:"code"`
	}{why.Message, why.Status}) // a string and a number cannot fail
	return httpin.Reply{Status: why.Status, ContentType: contentType, Body: body}
}
