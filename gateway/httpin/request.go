package httpin

import (
	"errors"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"spillway/gateway"
	"spillway/internal/httpserve"
)

// lingerTime is how long the rest of a refused body is read and discarded. Many
// clients look at the reply only once they have sent everything, and would see a
// reset connection in place of the reason.
const lingerTime = 5 * time.Second

// Protocol is what is particular to one kind of request.
type Protocol struct {
	// Accept checks the sender's credentials, reads the body into the batch and commits it.
	Accept func(*Request) (Reply, error)
	// Refuse words an error. It may use only the request's HTTP and ReplyHeader.
	Refuse func(*Request, *Refusal) Reply
	// Retries408 is false if some senders would drop a request at that status. They get 503.
	Retries408 bool
}

// Reply is an answer to a request. Its body may be a buffer of the request's hold.
type Reply struct {
	Status      int
	ContentType string
	Body        []byte
}

// JSON returns a reply of that type.
func JSON(status int, body []byte) Reply { return Reply{status, echo.MIMEApplicationJSON, body} }

// Request is one request under way. All that it holds is given back when it ends.
type Request struct {
	HTTP        *http.Request
	ReplyHeader http.Header
	Hold        *gateway.Hold
	Batch       *gateway.Batch

	settings  *Settings
	wire      wire
	inflater  inflater
	buffers   [][]byte
	scratches []*Scratch
}

// Handler serves a protocol's requests.
func (s *Settings) Handler(intake *gateway.Intake, protocol Protocol) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := &Request{HTTP: c.Request(), ReplyHeader: c.Response().Header(), Hold: intake.NewHold(), settings: s}
		r.wire = wire{request: r.HTTP, control: http.NewResponseController(c.Response().Writer), timeout: s.ReadTimeout.Std()}
		defer r.release()
		reply, err := r.accept(intake, protocol)
		// The server's own deadline for the reply runs from the request's start.
		_ = r.wire.control.SetWriteDeadline(time.Now().Add(r.wire.timeout))
		if err == nil {
			return r.send(c, reply)
		}
		r.release()
		why := Classify(err)
		intake.Refused(why.Reason, r.HTTP.RemoteAddr, why)
		stalled := why.Status == http.StatusRequestTimeout
		if stalled && !protocol.Retries408 {
			why.Status = http.StatusServiceUnavailable
		}
		if why.Status == http.StatusServiceUnavailable {
			r.ReplyHeader.Set(echo.HeaderRetryAfter, "1")
		}
		return r.refuse(c, protocol.Refuse(r, why), stalled)
	}
}

func (r *Request) accept(intake *gateway.Intake, protocol Protocol) (Reply, error) {
	if httpserve.IsExcess(r.HTTP) {
		return Reply{}, Refuse(http.StatusServiceUnavailable, "too many connections are open (max_connections is %d); try again", r.settings.MaxConnections)
	}
	r.Batch = intake.NewBatch(r.Hold)
	defer r.Batch.Release()
	r.inflater = inflater{settings: r.settings, hold: r.Hold}
	defer r.inflater.close()
	sender, _ := netip.ParseAddrPort(r.HTTP.RemoteAddr)
	r.Batch.From(sender.Addr(), "")
	return protocol.Accept(r)
}

func (r *Request) release() {
	for _, buf := range r.buffers {
		r.Hold.Free(buf)
	}
	for _, s := range r.scratches {
		r.Hold.Free(s.Bytes)
	}
	r.buffers, r.scratches = nil, nil
	r.Hold.Release()
}

// Commit is the batch's, but first gives back what reading the body took.
func (r *Request) Commit() error {
	r.inflater.close()
	return r.Batch.Commit()
}

// FreeLater gives a buffer of the hold back once the reply is written.
func (r *Request) FreeLater(buf []byte) { r.buffers = append(r.buffers, buf) }

// Body opens the body, inflated and within max_body_size.
func (r *Request) Body() (io.Reader, error) {
	if r.HTTP.ContentLength > maxWireSize(r.settings) {
		return nil, bodyTooLarge(r.settings)
	}
	return r.inflater.open(&r.wire, r.HTTP.ContentLength, r.HTTP.Header.Values(echo.HeaderContentEncoding))
}

// Text is Body, decoded to UTF-8 by its byte order mark or declared charset.
func (r *Request) Text() (io.Reader, error) {
	content, err := parseContentType(r.HTTP.Header.Get(echo.HeaderContentType))
	if err != nil {
		return nil, err
	}
	body, err := r.Body()
	if err != nil {
		return nil, err
	}
	return content.toUTF8(body), nil
}

// ReadAll returns what is left of body, in a buffer for the caller to give to
// Hold.Free or FreeLater. At least one byte of its capacity is unused.
func (r *Request) ReadAll(body io.Reader) ([]byte, error) {
	size := usualBufferSize
	if declared := r.HTTP.ContentLength; declared >= 0 {
		size = int(min(declared+eventSlack, usualBufferSize))
	}
	buf, err := readWhole(body, r.Hold, size)
	if err != nil {
		r.Hold.Free(buf)
		return nil, readFailure(err, 1)
	}
	return buf, nil
}

// readWhole grows its buffer by what has arrived, never by a declared length.
func readWhole(body io.Reader, hold *gateway.Hold, size int) (buf []byte, err error) {
	for ; ; size = 2 * cap(buf) {
		if buf, err = hold.Resize(buf, size); err != nil {
			return buf, err
		}
		if buf, err = fill(body, buf); errors.Is(err, io.EOF) {
			return buf, nil
		} else if err != nil {
			return buf, err
		}
	}
}

// send always declares the length, since some senders take no chunked reply.
func (r *Request) send(c echo.Context, reply Reply) error {
	c.Response().Header().Set(echo.HeaderContentLength, strconv.Itoa(len(reply.Body)))
	err := c.Blob(reply.Status, reply.ContentType, reply.Body)
	if err == nil && r.wire.complete {
		httpserve.MayRest(r.HTTP)
	}
	return err
}

func (r *Request) refuse(c echo.Context, reply Reply, stalled bool) error {
	if r.wire.complete {
		return r.send(c, reply)
	}
	r.ReplyHeader.Set(echo.HeaderConnection, "close")
	_ = r.wire.control.EnableFullDuplex()
	if err := r.send(c, reply); err != nil {
		return err
	}
	_ = r.wire.control.Flush()
	if !stalled {
		_ = r.wire.control.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, r.HTTP.Body)
	}
	return nil
}

// wire reads a request's body as it was sent. The sender has the read timeout
// for each stretch of it, so a large body may take long but a trickle may not.
type wire struct {
	request *http.Request
	control *http.ResponseController
	timeout time.Duration

	sinceDeadline int
	complete      bool
}

const stretch = 256 << 10

func (w *wire) Read(p []byte) (int, error) {
	if w.sinceDeadline >= stretch {
		w.sinceDeadline = 0
		_ = w.control.SetReadDeadline(time.Now().Add(w.timeout))
	}
	n, err := w.request.Body.Read(p)
	w.sinceDeadline += n
	w.complete = err == io.EOF
	return n, err
}

// Drain reads body to its end. Only then is it known that a compressed body was not damaged.
func Drain(body io.Reader) error {
	if _, err := io.Copy(io.Discard, body); err != nil {
		return readFailure(err, 1)
	}
	return nil
}
