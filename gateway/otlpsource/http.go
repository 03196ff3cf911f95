package otlpsource

import (
	"bytes"
	"errors"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"spillway/gateway/httpin"
	"spillway/internal/jsonscan"
	"spillway/internal/otlp"
)

func mediaType(r *httpin.Request) string {
	name, _, _ := strings.Cut(r.HTTP.Header.Get(echo.HeaderContentType), ";")
	return strings.ToLower(strings.TrimSpace(name))
}

func replyType(r *httpin.Request) string {
	if name := mediaType(r); name == otlp.Protobuf || name == "application/protobuf" {
		return otlp.Protobuf
	}
	return otlp.JSON
}

func (h *handler) acceptHTTP(r *httpin.Request) (httpin.Reply, error) {
	read, contentType := h.readJSON, replyType(r)
	if contentType == otlp.Protobuf {
		read = readProtobuf
	}
	response, err := h.export(r, read)
	return httpin.Reply{Status: http.StatusOK, ContentType: contentType, Body: response.Encode(contentType)}, err
}

func refuseHTTP(r *httpin.Request, why *httpin.Refusal) httpin.Reply {
	code, status := refuse(r, why)
	return httpin.Reply{Status: code, ContentType: replyType(r), Body: status.Encode(replyType(r))}
}

func readProtobuf(r *httpin.Request) ([]byte, error) {
	body, err := r.Body()
	if err != nil {
		return nil, err
	}
	return r.ReadMessage(body)
}

// readJSON takes a run of requests too, as the Collector's file exporter writes them.
func (h *handler) readJSON(r *httpin.Request) ([]byte, error) {
	if mediaType(r) != otlp.JSON {
		return nil, httpin.Refuse(http.StatusUnsupportedMediaType, "the Content-Type must be %s or %s", otlp.Protobuf, otlp.JSON)
	}
	body, err := r.Text()
	if err != nil {
		return nil, err
	}
	text, err := r.ReadMessage(body)
	if err != nil {
		return nil, err
	}
	defer r.Hold.Free(text)
	request, err := r.Hold.Buffer(otlp.ProtobufSize(len(text)))
	if err != nil {
		return nil, err
	}
	var scanner jsonscan.Scanner
	for rest := text; ; {
		if rest = bytes.TrimLeft(rest, " \t\r\n\uFEFF"); len(rest) == 0 {
			return request, nil
		}
		n, _, err := scanner.Value(rest, otlp.JSONDepth(h.settings.HTTP.MaxDepth))
		if err == nil {
			request, err = otlp.FromJSON(request, rest[:n])
		}
		if fault, ok := errors.AsType[*otlp.JSONError](err); ok {
			n = fault.Offset
		} else if errors.Is(err, jsonscan.ErrTooDeep) {
			err = h.explain(otlp.ErrTooDeep)
		}
		if rest = rest[n:]; err != nil {
			line := 1 + bytes.Count(text[:len(text)-len(rest)], []byte("\n"))
			return nil, httpin.Refuse(http.StatusBadRequest, "line %d: %v", line, err).At(line)
		}
	}
}
