package control

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"spillway/internal/dial"
	"spillway/internal/event"
	"spillway/internal/httpserve"
)

const (
	answerTimeout = 15 * time.Second
	// maxLine holds the largest event with each byte escaped, and its raw_base64.
	maxLine = 8 * event.MaxSize
)

// ErrNoNode means that nothing took the call.
var ErrNoNode = errors.New("no node answers")

// Client talks to a node's admin port.
type Client struct {
	base  *url.URL
	token string
	http  http.Client
}

// NewClient takes a URL, or a bare host and port. The token and TLS may be empty.
func NewClient(address, token string, withTLS *tls.Config) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("must be a URL such as http://127.0.0.1:9600")
	}
	return &Client{base: base, token: strings.TrimSpace(token), http: http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: dial.Dialer{}.DialContext, TLSClientConfig: withTLS, DisableKeepAlives: true,
			TLSHandshakeTimeout: answerTimeout, ResponseHeaderTimeout: answerTimeout,
		},
	}}, nil
}

// String leaves out the parts of the URL in which credentials hide.
func (c *Client) String() string { return c.base.Scheme + "://" + c.base.Host }

// Call runs o on the node and returns its result. If ctx ends, so does the operation.
func (o Operation[Request, Result]) Call(ctx context.Context, c *Client, request Request, report Reporter) (result Result, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	reply, err := c.post(ctx, PathPrefix+string(o), body)
	if err != nil {
		return result, err
	}
	defer reply.Close()
	encoded, err := c.follow(reply, report)
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(encoded, &result)
	return result, err
}

func (c *Client) post(ctx context.Context, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	return c.expect(request, "application/x-ndjson")
}

// Get reads one of the node's JSON replies, such as its status.
func Get[Reply any](ctx context.Context, c *Client, path string, query url.Values) (reply Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	target := c.base.JoinPath(path)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return reply, dial.WithoutURL(err)
	}
	body, err := c.expect(request, "application/json")
	if err != nil {
		return reply, err
	}
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, maxLine)).Decode(&reply); err != nil {
		return reply, fmt.Errorf("the reply of %s: %w", c, err)
	}
	return reply, nil
}

// expect returns the body of a good reply of that type, or says what came instead.
func (c *Client) expect(request *http.Request, contentType string) (io.ReadCloser, error) {
	response, err := c.do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK && response.Header.Get("Content-Type") == contentType {
		return response.Body, nil
	}
	defer response.Body.Close()
	var failure httpserve.Failure
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRequestSize)).Decode(&failure)
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("%s needs its admin.token; give it in SPILLWAY_ADMIN_TOKEN or with --token", c)
	case failure.Error == "":
		return nil, fmt.Errorf("%s answered %s, which is not what a node's admin port says", c, response.Status)
	}
	return nil, fmt.Errorf("%s: %s", c, failure.Error)
}

func (c *Client) do(request *http.Request) (*http.Response, error) {
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if _, distrusted := errors.AsType[*tls.CertificateVerificationError](err); distrusted {
			return nil, fmt.Errorf("%s: %w; --ca names the certificate to trust", c, failed.Err)
		}
		return nil, fmt.Errorf("%w at %s (%w); --admin names its admin port", ErrNoNode, c, failed.Err)
	}
	return response, err
}

func (c *Client) follow(reply io.Reader, report Reporter) (json.RawMessage, error) {
	lines := bufio.NewScanner(reply)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	// A line that is cut short is no line.
	lines.Split(func(data []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(data, false) })
	for lines.Scan() {
		if item, ok := bytes.CutPrefix(lines.Bytes(), []byte(itemStart)); ok {
			if err := report.Item(bytes.TrimSuffix(item, []byte("}"))); err != nil {
				return nil, err
			}
			continue
		}
		var m message
		switch err := json.Unmarshal(lines.Bytes(), &m); {
		case err != nil:
			return nil, fmt.Errorf("the reply of %s: %w", c, err)
		case m.Error != "":
			return nil, errors.New(m.Error)
		case m.Result != nil:
			return m.Result, nil
		case m.Progress != nil:
			report.Progress(*m.Progress)
		case m.Note != "":
			report.Note(m.Note)
		}
	}
	return nil, fmt.Errorf("the connection to %s ended before the operation did", c)
}
