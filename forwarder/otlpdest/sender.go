package otlpdest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"spillway/forwarder"
	"spillway/forwarder/httpsend"
	"spillway/internal/bufpool"
	"spillway/internal/otlp"
)

// maxReply is far more than a count and a message need.
const maxReply = 1 << 20

type sender struct {
	*httpsend.Endpoint
	url    string
	header http.Header
	judge  *judge
}

func (s *sender) Send(ctx context.Context, batch forwarder.Batch) (*forwarder.Confirmation, error) {
	body := otlp.Regroup(bufpool.Get(len(batch.Body)+16), batch.Body)
	defer bufpool.Put(body)
	return nil, s.Post(ctx, httpsend.Request{URL: s.url, Header: s.header, Body: body}, func(reply *http.Response) error {
		return s.judge.read(reply, len(batch.Sizes))
	})
}

// judge reads the replies of one destination.
type judge struct {
	log           *slog.Logger
	warn          rate.Sometimes
	acceptPartial bool
}

func newJudge(log *slog.Logger, acceptPartial bool) *judge {
	return &judge{log: log, warn: rate.Sometimes{Interval: time.Minute}, acceptPartial: acceptPartial}
}

func (j *judge) read(reply *http.Response, records int) error {
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReply))
	if reply.StatusCode/100 != 2 {
		worded := *reply
		worded.Body = io.NopCloser(bytes.NewReader(otlp.StatusMessage(body)))
		return httpsend.Classify(&worded)
	}
	response, ok := otlp.ParseResponse(body)
	switch {
	case err != nil:
		return fmt.Errorf("%s was cut off", httpsend.Summary(reply))
	case !ok && bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")):
		// Some receivers do answer with a word of text, but none with a web page.
		return fmt.Errorf("%s came with a web page, so the URL is not that of an OTLP receiver", httpsend.Summary(reply))
	case !ok || response.Rejected <= 0:
		return nil
	}
	why := &forwarder.Refusal{Status: reply.StatusCode, Summary: "the receiver rejected the record", Detail: httpsend.Detail(reply, []byte(response.Message))}
	switch {
	case j.acceptPartial:
		j.warn.Do(func() {
			j.log.Warn("the receiver rejected records, and partial_success is accept", "rejected", response.Rejected, "of", records)
		})
		return nil
	case response.Rejected < int64(records):
		// To find which by sending halves would repeat the others many times over.
		why.Summary = "the receiver rejected some records of the batch, and does not say which"
		why.Detail = fmt.Sprintf("%d of %d: %s", response.Rejected, records, why.Detail)
	}
	return slices.Repeat(forwarder.Verdicts{why}, records)
}
