package otlpsource

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"spillway/gateway/httpin"
	"spillway/internal/otlp"
)

const (
	exportMethod = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
	grpcType     = "application/grpc"
	// A message follows a byte that says whether it is compressed, and its length.
	prefixSize = 5
)

func (h *handler) acceptGRPC(r *httpin.Request) (httpin.Reply, error) {
	response, err := h.export(r, readGRPC)
	message := response.Encode(otlp.Protobuf)
	prefix := binary.BigEndian.AppendUint32(make([]byte, 1, prefixSize), uint32(len(message)))
	return grpcReply(r, otlp.Status{}, append(prefix, message...)), err
}

func refuseGRPC(r *httpin.Request, why *httpin.Refusal) httpin.Reply {
	if !isGRPC(r) {
		return refuseHTTP(r, why)
	}
	_, status := refuse(r, why)
	r.ReplyHeader.Set("Grpc-Accept-Encoding", "gzip,zstd,deflate,snappy")
	return grpcReply(r, status, nil)
}

func grpcReply(r *httpin.Request, status otlp.Status, body []byte) httpin.Reply {
	r.ReplyHeader.Set(http.TrailerPrefix+"Grpc-Status", strconv.Itoa(status.Code))
	if status.Message != "" {
		// Some clients show the message undecoded, and spaces need no escape.
		r.ReplyHeader.Set(http.TrailerPrefix+"Grpc-Message", strings.ReplaceAll(url.PathEscape(status.Message), "%20", " "))
	}
	return httpin.Reply{Status: http.StatusOK, ContentType: grpcType, Body: body}
}

func isGRPC(r *httpin.Request) bool {
	name := mediaType(r)
	return r.HTTP.ProtoMajor == 2 && (name == grpcType || name == grpcType+"+proto")
}

// readGRPC makes the request's message its body, and reads that like any other.
func readGRPC(r *httpin.Request) ([]byte, error) {
	if !isGRPC(r) {
		return nil, httpin.Refuse(http.StatusUnsupportedMediaType, "gRPC needs HTTP/2 and the Content-Type %s; OTLP/HTTP goes to /v1/logs", grpcType)
	}
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(r.HTTP.Body, prefix[:]); errors.Is(err, io.EOF) {
		return nil, httpin.Refuse(http.StatusBadRequest, "the call has no message")
	} else if err != nil {
		return nil, httpin.ReadFailure(err)
	}
	r.HTTP.Header.Del(echo.HeaderContentEncoding)
	switch encoding := r.HTTP.Header.Get("Grpc-Encoding"); {
	case prefix[0] == 0:
	case prefix[0] == 1 && encoding != "":
		r.HTTP.Header.Set(echo.HeaderContentEncoding, encoding)
	default:
		return nil, httpin.Refuse(http.StatusBadRequest, "the message is marked as compressed, but no grpc-encoding says how")
	}
	r.HTTP.ContentLength = int64(binary.BigEndian.Uint32(prefix[1:]))
	r.HTTP.Body = &onlyMessage{r.HTTP.Body, r.HTTP.ContentLength}
	return readProtobuf(r)
}

// onlyMessage is a stream that must end exactly where its message does.
type onlyMessage struct {
	io.ReadCloser
	left int64
}

func (m *onlyMessage) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	switch m.left -= int64(n); {
	case m.left < 0:
		return 0, httpin.Refuse(http.StatusBadRequest, "Export takes one message, and more follows it")
	case m.left > 0 && errors.Is(err, io.EOF):
		return n, io.ErrUnexpectedEOF
	}
	return n, err
}
