package httpsource

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"spillway/gateway/httpin"
	"spillway/internal/event"
	"spillway/internal/httpserve"
	"spillway/internal/jsonscan"
)

type handler struct{ tokens httpserve.Tokens }

func (h *handler) accept(r *httpin.Request) (httpin.Reply, error) {
	if !h.tokens.Admit(r.HTTP) {
		r.ReplyHeader.Set(echo.HeaderWWWAuthenticate, "Bearer")
		return httpin.Reply{}, httpin.Refuse(http.StatusUnauthorized, httpserve.WrongToken)
	}
	if key := r.HTTP.Header.Get("Idempotency-Key"); key != "" {
		r.Batch.SetKey(key)
	}
	if err := read(r); err != nil {
		return httpin.Reply{}, err
	}
	reply := strconv.AppendInt(append(make([]byte, 0, 32), `{"accepted":`...), int64(r.Batch.Events()), 10)
	return httpin.JSON(http.StatusOK, append(reply, "}\n"...)), r.Commit()
}

// read adds the body's events to the batch.
func read(r *httpin.Request) error {
	body, err := r.Text()
	if err != nil {
		return err
	}
	if strings.HasPrefix(strings.ToLower(r.HTTP.Header.Get(echo.HeaderContentType)), "text/") {
		return r.SplitLines(body, func(line []byte) error { return r.Add(event.Text, 0, line, nil) })
	}
	var scanner jsonscan.Scanner
	return r.SplitJSON(body, httpin.Values{
		NotJSON: "to send lines of text, set Content-Type: text/plain",
		Take: func(b []byte, maxDepth int) (int, error) {
			length, rough, err := scanner.Value(b, maxDepth)
			if err != nil {
				return length, err
			}
			kind, flags := httpin.KindOf(b, rough)
			return length, r.Add(kind, flags, b[:length], nil)
		},
	})
}

func refuse(_ *httpin.Request, why *httpin.Refusal) httpin.Reply {
	body, _ := json.Marshal(httpserve.Failure{Error: why.Message, Line: why.Line}) // a string and a number cannot fail
	return httpin.JSON(why.Status, append(body, '\n'))
}
