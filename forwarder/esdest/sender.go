package esdest

import (
	"context"
	"net/http"
	"strings"

	"spillway/forwarder"
	"spillway/forwarder/httpsend"
	"spillway/forwarder/named"
)

// replyFilter keeps each item's status, without which the items would lose their places.
const replyFilter = "errors,items.*.status,items.*.error"

type sender struct {
	*httpsend.Endpoint
	settings *Settings
	targets  *named.Record
	request  httpsend.Request // less its body
}

func newSender(e *httpsend.Endpoint, s *Settings, request httpsend.Request, targets *named.Record) *sender {
	base := *e.URL
	base.Path = "/" + strings.TrimSuffix(strings.Trim(base.Path, "/"), "_bulk")
	to, query := base.JoinPath("_bulk"), base.Query()
	query.Set("filter_path", replyFilter)
	if s.Pipeline != "" {
		query.Set("pipeline", s.Pipeline)
	}
	to.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	request.URL = to.String()
	return &sender{e, s, targets, request}
}

// Send implements forwarder.Sender.
func (s *sender) Send(ctx context.Context, batch forwarder.Batch) (*forwarder.Confirmation, error) {
	request := s.request
	request.Body = batch.Body
	return nil, s.Post(ctx, request, func(reply *http.Response) error {
		if err := httpsend.Classify(reply); err != nil {
			return err
		}
		return s.weigh(batch, s.settings.readReply(reply.Body, batch))
	})
}
