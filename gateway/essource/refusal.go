package essource

import (
	"encoding/json"
	"net/http"

	"spillway/gateway/httpin"
)

// exception is an error as Elasticsearch words it.
type exception struct {
	Type      string      `json:"type"`
	Reason    string      `json:"reason"`
	RootCause []exception `json:"root_cause,omitempty"`
}

func (e *exception) Error() string { return e.Reason }

const (
	illegalArgument = "illegal_argument_exception"
	invalidAction   = "action_request_validation_exception"
	badDocument     = "document_parsing_exception"
)

var exceptionTypes = map[int]string{
	http.StatusUnauthorized:       "security_exception",
	http.StatusServiceUnavailable: "es_rejected_execution_exception",
}

func refuse(_ *httpin.Request, why *httpin.Refusal) httpin.Reply {
	cause := exception{Type: exceptionTypes[why.Status], Reason: why.Message}
	if cause.Type == "" {
		cause.Type = illegalArgument
	}
	cause.RootCause = []exception{cause}
	body, _ := json.Marshal(struct {
		Error  exception `json:"error"`
		Status int       `json:"status"`
	}{cause, why.Status}) // strings and a number cannot fail
	return httpin.JSON(why.Status, body)
}
