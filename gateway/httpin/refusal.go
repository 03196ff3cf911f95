package httpin

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"spillway/gateway"
	"spillway/spool"
)

// Refusal is an error with its reply. It never quotes the body.
type Refusal struct {
	Status  int
	Reason  gateway.Reason
	Message string
	Line    int // of the body; 0 if none is at fault
	// Cause is what a protocol wants to find again when it words the reply.
	Cause error
}

var reasons = map[int]gateway.Reason{
	http.StatusBadRequest:            gateway.Malformed,
	http.StatusUnsupportedMediaType:  gateway.Malformed,
	http.StatusUnauthorized:          gateway.Unauthorized,
	http.StatusForbidden:             gateway.Unauthorized,
	http.StatusRequestTimeout:        gateway.Timeout,
	http.StatusRequestEntityTooLarge: gateway.TooLarge,
	http.StatusServiceUnavailable:    gateway.Overloaded,
}

// Refuse returns a refusal whose reason follows from its status.
func Refuse(status int, format string, args ...any) *Refusal {
	return &Refusal{Status: status, Reason: reasons[status], Message: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Message }

func (r *Refusal) Unwrap() error { return r.Cause }

// At names the line at fault.
func (r *Refusal) At(line int) *Refusal {
	r.Line = line
	return r
}

// Because replaces the reason.
func (r *Refusal) Because(reason gateway.Reason) *Refusal {
	r.Reason = reason
	return r
}

func bodyTooLarge(s *Settings) *Refusal {
	return Refuse(http.StatusRequestEntityTooLarge,
		"the body is larger than max_body_size (%s, once inflated); send fewer events in a request", s.MaxBodySize)
}

// Classify turns any error of a request into its reply.
func Classify(err error) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	switch {
	case errors.Is(err, spool.ErrTooLarge), errors.Is(err, gateway.ErrOverBudget):
		return Refuse(http.StatusRequestEntityTooLarge, "%v; send fewer events in a request", err)
	case errors.Is(err, gateway.ErrBusy):
		return Refuse(http.StatusServiceUnavailable, "%v; nothing was kept, try again", err)
	case gateway.IsNoRoom(err):
		return Refuse(http.StatusServiceUnavailable, "%v; nothing was kept, try again", err).Because(gateway.NoRoom)
	case errors.Is(err, spool.ErrNotSafe):
		return Refuse(http.StatusServiceUnavailable, "%v; they may yet be delivered, try again", err).Because(gateway.Timeout)
	default:
		// The lane logs the cause, whose paths are no business of the sender.
		return Refuse(http.StatusServiceUnavailable,
			"the events could not be written to disk; some may have been kept, try again").Because(gateway.DiskError)
	}
}

// readFailure explains why a body could not be read beyond line.
func readFailure(err error, line int) error {
	_, isRefusal := errors.AsType[*Refusal](err)
	switch {
	case isRefusal, errors.Is(err, gateway.ErrBusy), errors.Is(err, gateway.ErrOverBudget):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Refuse(http.StatusRequestTimeout, "the body came too slowly for read_timeout; nothing was kept, send it again")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return Refuse(http.StatusBadRequest, "the body is cut off at line %d; nothing was kept, send all of it again", line).At(line)
	default:
		return Refuse(http.StatusBadRequest, "the body cannot be read at line %d: %v; check its Content-Encoding", line, err).At(line)
	}
}
