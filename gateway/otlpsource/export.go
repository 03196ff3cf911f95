package otlpsource

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/labstack/echo/v4"

	"spillway/gateway"
	"spillway/gateway/httpin"
	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/httpserve"
	"spillway/internal/otlp"
)

type handler struct {
	settings *Settings
	intake   *gateway.Intake
}

// export keeps the records of the protobuf that read returns, in a buffer of the request's hold.
func (h *handler) export(r *httpin.Request, read func(*httpin.Request) ([]byte, error)) (otlp.Response, error) {
	if !httpserve.Tokens(h.settings.HTTP.Tokens).Admit(r.HTTP) {
		r.ReplyHeader.Set(echo.HeaderWWWAuthenticate, "Bearer")
		return otlp.Response{}, httpin.Refuse(http.StatusUnauthorized, httpserve.WrongToken)
	}
	window := 0
	if r.HTTP.ProtoMajor == 2 {
		window = httpserve.StreamWindow
		if err := r.Hold.TakeNow(window + httpserve.StreamMemory); err != nil {
			return otlp.Response{}, err
		}
	}
	request, err := read(r)
	if err != nil {
		return otlp.Response{}, err
	}
	r.Hold.Give(window)
	rejected, err := h.add(r, request)
	if r.Hold.Free(request); err != nil {
		return otlp.Response{}, h.explain(err)
	}
	if err := r.Commit(); err != nil || rejected.Count == 0 {
		return otlp.Response{}, err
	}
	// Any refusal that is not retried would lose the other records too.
	why := h.explain(rejected.Cause)
	h.intake.Refused(gateway.TooLarge, r.HTTP.RemoteAddr, fmt.Errorf("%w; %d rejected, the others kept", why, rejected.Count))
	return otlp.Response{Rejected: int64(rejected.Count), Message: why.Error()}, nil
}

func (h *handler) add(r *httpin.Request, request []byte) (otlp.Rejected, error) {
	s := h.settings
	limits := otlp.Limits{EventSize: int(s.HTTP.MaxEventSize), Depth: s.HTTP.MaxDepth, Expanded: int(s.MaxExpandedSize)}
	var meta event.Meta
	var fields []byte
	return otlp.Decode(request, limits, r.Hold, func(record *otlp.Record) error {
		meta.Time = record.Time
		fields = frame.AppendMeta(fields[:0], &meta)
		return r.Add(event.Object, record.Flags, record.Object, fields)
	})
}

// explain names the setting behind a limit.
func (h *handler) explain(err error) error {
	switch s := h.settings; {
	case errors.Is(err, otlp.ErrMalformed):
		return httpin.Refuse(http.StatusBadRequest, "%v", err)
	case errors.Is(err, otlp.ErrExpanded):
		return httpin.Refuse(http.StatusRequestEntityTooLarge, "%v (max_expanded_size is %s); send fewer records in a request", err, s.MaxExpandedSize)
	case errors.Is(err, otlp.ErrTooLarge):
		return fmt.Errorf("%w (max_event_size is %s, as JSON with its resource and scope)", err, s.HTTP.MaxEventSize)
	case errors.Is(err, otlp.ErrTooDeep):
		return fmt.Errorf("%w (max_depth is %d)", err, s.HTTP.MaxDepth)
	}
	return err
}

// The gRPC codes. OTLP clients retry only unavailable, and in HTTP only its 503.
const (
	invalidArgument   = 3
	resourceExhausted = 8
	unimplemented     = 12
	unavailable       = 14
	unauthenticated   = 16
)

// refuse returns a refusal's status in both protocols.
func refuse(r *httpin.Request, why *httpin.Refusal) (int, otlp.Status) {
	if r.HTTP.ProtoMajor == 2 {
		r.Abandon()
	}
	status := otlp.Status{Code: invalidArgument, Message: why.Message}
	switch why.Status {
	case http.StatusServiceUnavailable:
		status.Code = unavailable
	case http.StatusUnauthorized:
		status.Code = unauthenticated
	case http.StatusRequestEntityTooLarge:
		status.Code = resourceExhausted
	case http.StatusUnsupportedMediaType:
		status.Code = unimplemented
	}
	return why.Status, status
}
