package httpin

import (
	"errors"
	"io"

	"github.com/labstack/echo/v4"
)

// ReadMessage is ReadAll for a body that may be large. Where its length is known, it
// needs little more than that much memory, and copies little.
func (r *Request) ReadMessage(body io.Reader) (buf []byte, err error) {
	most := min(r.HTTP.ContentLength, int64(r.settings.MaxBodySize))
	if most < 0 || r.HTTP.Header.Get(echo.HeaderContentEncoding) != "" {
		return r.ReadAll(body)
	}
	for err == nil {
		if buf, err = r.Hold.Resize(buf, nextMessageSize(cap(buf), int(most)+eventSlack)); err == nil {
			buf, err = fill(body, buf)
		}
	}
	if !errors.Is(err, io.EOF) {
		r.Hold.Free(buf)
		return nil, ReadFailure(err)
	}
	return buf, nil
}

// ReadFailure explains why a body that has no lines could not be read.
func ReadFailure(err error) error { return readFailure(err, 1) }

// nextMessageSize follows what has arrived. The hold pays for two buffers while
// one grows, so the last but one is kept small beside the last.
func nextMessageSize(full, most int) int {
	switch lastButOne := most / 5; {
	case full == 0:
		return min(most, 4*firstBufferSize)
	case full >= most:
		return 2 * full // a charset has made it longer than was declared
	case full >= lastButOne:
		return most
	default:
		return min(4*full, lastButOne)
	}
}

// Abandon lets a refusal skip the rest of the body and keep the connection, as
// HTTP/2 can. To close it would fail the other requests that are on their way.
func (r *Request) Abandon() { r.wire.complete = true }
