package notify

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"spillway/internal/dial"
)

const postTimeout = 10 * time.Second

// post returns nil once the webhook has taken m. Its error holds no part of the URL,
// which for Slack is the secret.
func (w *Webhook) post(ctx context.Context, m message) error {
	body, err := w.encode(m)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL.Full.String(), bytes.NewReader(body))
	if err != nil {
		return dial.WithoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if w.Token != "" {
		request.Header.Set("Authorization", "Bearer "+string(w.Token))
	}
	client := http.Client{
		Timeout: postTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{Proxy: dial.Proxy(), TLSClientConfig: w.TLS.Config(), DisableKeepAlives: true},
	}
	reply, err := client.Do(request)
	if err != nil {
		return dial.WithoutURL(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return errors.New("HTTP " + strconv.Itoa(reply.StatusCode) + " " + http.StatusText(reply.StatusCode))
	}
	return nil
}
