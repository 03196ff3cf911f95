// Package firehosesource is an HTTP endpoint for Amazon Data Firehose.
//
// It never answers 413, at which Firehose would discard a batch. After any other
// refusal Firehose tries again, and in the end saves the batch in its error bucket.
package firehosesource

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"spillway/gateway"
	"spillway/gateway/httpin"
	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/httpserve"
)

const (
	requestIDHeader = "X-Amz-Firehose-Request-Id"
	maxRequestID    = 256
	// maxHeadSize has room for 50 common attributes with names of 256 characters and values
	// of 1,024, every one of them escaped, and for an access key of 4,096 bytes.
	maxHeadSize = 50*(256+1024)*len(`\u0000`) + 16<<10
)

// Settings describe a source of type firehose.
type Settings struct {
	Address config.Listen   `yaml:"listen" default:"127.0.0.1:8443"`
	HTTP    httpin.Settings `yaml:",inline"`

	MaxUnpackedSize config.Size `yaml:"max_unpacked_size" default:"1GiB" min:"1KB"`
}

// Check implements config.Checker.
func (s *Settings) Check(c *config.Check) { s.HTTP.CheckOn(c, s.Address, 0) }

// Listen implements gateway.Source.
func (s *Settings) Listen(intake *gateway.Intake) (gateway.Listener, error) {
	options := s.HTTP.ServerOptions(s.Address, intake, "Firehose sends with POST /")
	options.MaxHeadSize = maxHeadSize
	return httpserve.Listen(options, func(router *echo.Echo) {
		router.POST("/", s.HTTP.Handler(intake, httpin.Protocol{Accept: s.accept, Refuse: refuse}))
	})
}

func (s *Settings) accept(r *httpin.Request) (httpin.Reply, error) {
	if tokens := httpserve.Tokens(s.HTTP.Tokens); len(tokens) > 0 && tokens.Index(r.HTTP.Header.Get("X-Amz-Firehose-Access-Key")) < 0 {
		return httpin.Reply{}, httpin.Refuse(http.StatusUnauthorized, "the access key is missing or wrong; set the stream's access key to one of the source's tokens")
	}
	meta, err := metadata(r.HTTP.Header)
	if err != nil {
		return httpin.Reply{}, err
	}
	body, err := r.Text()
	if err != nil {
		return httpin.Reply{}, err
	}
	d := delivery{unpacker: s.newUnpacker(r, meta), base64: r.NewScratch(), decoded: r.NewScratch()}
	if err := r.Stream(body, maxRecordSize, d.use); err != nil {
		return httpin.Reply{}, err
	}
	if err := r.Commit(); err != nil {
		return httpin.Reply{}, err
	}
	return reply(r, http.StatusOK, ""), nil
}

// metadata has the stream's ARN as the source, and its parameters as indexed fields.
func metadata(header http.Header) (event.Meta, error) {
	meta := event.Meta{Source: []byte(header.Get("X-Amz-Firehose-Source-Arn"))}
	written := header.Get("X-Amz-Firehose-Common-Attributes")
	if written == "" {
		return meta, nil
	}
	var common struct{ CommonAttributes map[string]string }
	if json.Unmarshal([]byte(written), &common) != nil {
		return meta, httpin.Refuse(http.StatusBadRequest, `the header X-Amz-Firehose-Common-Attributes is not {"commonAttributes":{..}} with strings`)
	}
	if len(common.CommonAttributes) > 0 {
		meta.Indexed, _ = json.Marshal(common.CommonAttributes) // strings cannot fail
	}
	return meta, nil
}

func refuse(r *httpin.Request, why *httpin.Refusal) httpin.Reply {
	if why.Status != http.StatusRequestEntityTooLarge {
		return reply(r, why.Status, why.Message)
	}
	return reply(r, http.StatusBadRequest, strings.Replace(why.Message, "send fewer events in a request", "lower the stream's buffer size", 1))
}

func reply(r *httpin.Request, status int, message string) httpin.Reply {
	body, _ := json.Marshal(struct {
		RequestID string `json:"requestId"`
		Timestamp int64  `json:"timestamp"`
		Message   string `json:"errorMessage,omitempty"`
	}{r.HTTP.Header.Get(requestIDHeader), time.Now().UnixMilli(), message}) // strings and a number cannot fail
	return httpin.JSON(status, body)
}
