package otlp

import (
	"encoding/json"
	"strconv"
)

// The content types of OTLP over HTTP.
const (
	Protobuf = "application/x-protobuf"
	JSON     = "application/json"
)

// Response is an ExportLogsServiceResponse. The zero value is full success.
type Response struct {
	Rejected int64
	Message  string
}

type jsonResponse struct {
	Partial struct {
		Rejected json.Number `json:"rejectedLogRecords,string"`
		Message  string      `json:"errorMessage"`
	} `json:"partialSuccess,omitzero"`
}

// Encode writes r in the content type.
func (r Response) Encode(contentType string) []byte {
	switch {
	case contentType == JSON:
		var j jsonResponse
		if r != (Response{}) {
			j.Partial.Rejected, j.Partial.Message = json.Number(strconv.FormatInt(r.Rejected, 10)), r.Message
		}
		body, _ := json.Marshal(j) // a number and a string cannot fail
		return body
	case r == Response{}:
		return nil
	}
	return appendSized(nil, responsePartial, appendSized(appendNumber(nil, partialRejected, uint64(r.Rejected)), partialMessage, r.Message))
}

// ParseResponse reads protobuf or JSON, and reports whether body is either.
func ParseResponse(body []byte) (r Response, ok bool) {
	if json.Valid(body) {
		t := transcoder{cursor: cursor{b: body}}
		if t.peek() != '{' {
			return r, false
		}
		if t.message(responseSchema); t.err != nil {
			return r, false
		}
		body = t.out
	}
	outer := fields{rest: body}
	for outer.next() {
		for f := (fields{rest: outer.bytes}); outer.tag == responsePartial && f.next(); {
			switch f.tag {
			case partialRejected:
				r.Rejected = int64(f.number)
			case partialMessage:
				r.Message = string(f.bytes)
			}
		}
	}
	return r, len(outer.rest) == 0
}

var responseSchema = &schema{nested("partialSuccess", responsePartial, &schema{
	one("rejectedLogRecords", partialRejected, asSigned), one("errorMessage", partialMessage, asText),
})}

// Status is a google.rpc.Status, the body of an error.
type Status struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// Encode writes s in the content type.
func (s Status) Encode(contentType string) []byte {
	if contentType == JSON {
		body, _ := json.Marshal(s) // a number and a string cannot fail
		return body
	}
	return appendSized(appendNumber(nil, statusCode, uint64(s.Code)), statusMessage, validUTF8([]byte(s.Message)))
}

// StatusMessage returns the message of a status in protobuf, or else all of body.
func StatusMessage(body []byte) []byte {
	message, f := body, fields{rest: body}
	for f.next() {
		if f.tag == statusMessage {
			message = f.bytes
		}
	}
	if len(f.rest) > 0 {
		return body
	}
	return message
}
