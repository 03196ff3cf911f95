package httpsource

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"spillway/gateway"
	"spillway/internal/httpserve"
	"spillway/spool"
)

// refusal is an error with its reply. It never quotes the body.
type refusal struct {
	status  int
	reason  gateway.Reason
	message string
	line    int
}

var reasons = map[int]gateway.Reason{
	http.StatusBadRequest:            gateway.Malformed,
	http.StatusUnsupportedMediaType:  gateway.Malformed,
	http.StatusUnauthorized:          gateway.Unauthorized,
	http.StatusRequestTimeout:        gateway.Timeout,
	http.StatusRequestEntityTooLarge: gateway.TooLarge,
	http.StatusServiceUnavailable:    gateway.Overloaded,
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status: status, reason: reasons[status], message: fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message }

func (r *refusal) at(line int) *refusal {
	r.line = line
	return r
}

func (r *refusal) because(reason gateway.Reason) *refusal {
	r.reason = reason
	return r
}

func (r *refusal) json() []byte {
	body, _ := json.Marshal(httpserve.Failure{Error: r.message, Line: r.line}) // a string and a number cannot fail
	return append(body, '\n')
}

func bodyTooLarge(s *Settings) *refusal {
	return refuse(http.StatusRequestEntityTooLarge,
		"the body is larger than max_body_size (%s, once inflated); send fewer events in a request", s.MaxBodySize)
}

// classify turns any error of a request into its reply.
func classify(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	switch {
	case errors.Is(err, spool.ErrTooLarge), errors.Is(err, gateway.ErrOverBudget):
		return refuse(http.StatusRequestEntityTooLarge, "%v; send fewer events in a request", err)
	case errors.Is(err, gateway.ErrBusy):
		return refuse(http.StatusServiceUnavailable, "%v; nothing was kept, try again", err)
	case gateway.IsNoRoom(err):
		return refuse(http.StatusServiceUnavailable, "%v; nothing was kept, try again", err).because(gateway.NoRoom)
	case errors.Is(err, spool.ErrNotSafe):
		return refuse(http.StatusServiceUnavailable, "%v; they may yet be delivered, try again", err).because(gateway.Timeout)
	default:
		// The lane logs the cause, whose paths are no business of the sender.
		return refuse(http.StatusServiceUnavailable,
			"the events could not be written to disk; some may have been kept, try again").because(gateway.DiskError)
	}
}

// readFailure explains why a body could not be read beyond line.
func readFailure(err error, line int) error {
	_, isRefusal := errors.AsType[*refusal](err)
	switch {
	case isRefusal, errors.Is(err, gateway.ErrBusy), errors.Is(err, gateway.ErrOverBudget):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "the body came too slowly for read_timeout; nothing was kept, send it again")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return refuse(http.StatusBadRequest, "the body is cut off at line %d; nothing was kept, send all of it again", line).at(line)
	default:
		return refuse(http.StatusBadRequest, "the body cannot be read at line %d: %v; check its Content-Encoding", line, err).at(line)
	}
}
