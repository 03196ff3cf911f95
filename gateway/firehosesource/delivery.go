package firehosesource

import (
	"bytes"
	"encoding/base64"
	"errors"
	"net/http"

	"spillway/gateway/httpin"
	"spillway/internal/jsonscan"
)

// maxRecordSize has room for the base64 of Firehose's largest record.
const maxRecordSize = 2 << 20

var (
	errNoRecords = errors.New(`it has no list of "records"`)
	errNoData    = errors.New(`a record has no "data" in base64`)
)

// place is what comes next in the body.
type place uint8

const (
	firstMember place = iota
	nextMember
	firstRecord
	nextRecord
	end
)

// delivery reads a request's body a record at a time, so that it is never in memory whole.
type delivery struct {
	*unpacker
	base64, decoded *httpin.Scratch

	place      place
	hasRecords bool
}

func (d *delivery) use(w *httpin.Window) (used int, err error) {
	for {
		rest := bytes.TrimLeft(w.Bytes[used:], " \t\r\n")
		if d.place == firstMember {
			rest = bytes.TrimPrefix(rest, bom)
		}
		if used = len(w.Bytes) - len(rest); len(rest) == 0 && d.place == end {
			return used, nil
		}
		n, err := d.step(rest)
		switch {
		case err == nil:
			used += n
		case errors.Is(err, jsonscan.ErrIncomplete) && !w.AtEnd:
			return used, nil
		case errors.Is(err, jsonscan.ErrIncomplete), errors.Is(err, jsonscan.ErrSyntax), errors.Is(err, jsonscan.ErrTooDeep),
			errors.Is(err, errNoRecords), errors.Is(err, errNoData):
			return 0, httpin.Refuse(http.StatusBadRequest, "the body is not Firehose's: %v; nothing was kept", err)
		default:
			return 0, w.Locate(err, used)
		}
	}
}

// step reads one member or one record. If that is cut off, it changes nothing.
func (d *delivery) step(b []byte) (n int, err error) {
	switch {
	case len(b) == 0:
		return 0, jsonscan.ErrIncomplete
	case d.place == firstMember || d.place == nextMember:
		return d.member(b)
	case d.place == end:
		return 0, jsonscan.ErrSyntax
	case b[0] == ']':
		d.place = nextMember
		return 1, nil
	case d.place == nextRecord && b[0] != ',':
		return 0, jsonscan.ErrSyntax
	case d.place == nextRecord:
		n = 1
	}
	length, err := d.record(b[n:])
	if err == nil {
		d.place = nextRecord
	}
	return n + length, err
}

func (d *delivery) member(b []byte) (int, error) {
	key, i, err := d.scanner.Key(b, 0, d.place == firstMember)
	switch {
	case err != nil:
		return 0, err
	case key == nil && !d.hasRecords:
		return 0, errNoRecords
	case key == nil:
		d.place = end
		return i, nil
	case string(key) == `"records"` && b[i] == '[':
		d.place, d.hasRecords = firstRecord, true
		return i + 1, nil
	}
	n, _, err := d.scanner.Value(b[i:], d.maxDepth)
	if err != nil {
		return 0, err
	}
	if header := d.request.HTTP.Header; string(key) == `"requestId"` && b[i] == '"' && n <= maxRequestID && header.Get(requestIDHeader) == "" {
		header.Set(requestIDHeader, string(httpin.Unquoted(b[i:i+n])))
	}
	d.place = nextMember
	return i + n, nil
}

func (d *delivery) record(b []byte) (n int, err error) {
	// Base64 that decodes needs no check as JSON.
	const usualStart, usualEnd = `{"data":"`, `"}`
	if rest, ok := bytes.CutPrefix(b, []byte(usualStart)); ok {
		length := bytes.IndexByte(rest, '"')
		if length < 0 {
			return 0, jsonscan.ErrIncomplete
		}
		if bytes.HasPrefix(rest[length:], []byte(usualEnd)) && bytes.IndexByte(rest[:length], '\\') < 0 {
			return len(usualStart) + length + len(usualEnd), d.decode(rest[:length])
		}
	}
	if n, _, err = d.scanner.Value(b, d.maxDepth); err != nil {
		return 0, err
	}
	var data []byte
	_, _ = d.scanner.Members(b[:n], func(key, value []byte) bool { // any other value has no data
		if string(key) == "data" {
			data = value
		}
		return true
	})
	switch {
	case data != nil && data[0] == '{': // as the example in Firehose's manual has it
		return n, d.unpack(data)
	case data == nil || data[0] != '"':
		return 0, errNoData
	}
	if data, err = d.base64.Unquote(data); err != nil {
		return 0, err
	}
	return n, d.decode(data)
}

func (d *delivery) decode(text []byte) error {
	if err := d.decoded.Renew(len(text)); err != nil {
		return err
	}
	record, err := base64.RawStdEncoding.AppendDecode(d.decoded.Bytes, bytes.TrimRight(text, "=\r\n"))
	if err != nil {
		return errNoData
	}
	return d.unpack(record)
}
