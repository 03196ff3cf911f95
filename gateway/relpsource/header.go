package relpsource

import (
	"errors"
	"io"
)

const (
	maxDigits  = 9
	maxCommand = 32
)

type command int

const (
	unknown command = iota
	open
	syslog
	closeSession
)

// header is a frame as far as its data.
type header struct {
	txnrLength, length int
	command            command
	size               int // of the data
}

var errNotRELP = errors.New("it sent something that is not a RELP frame; plain syslog needs a source of type syslog")

// parseHeader returns io.ErrShortBuffer if b ends too soon.
func parseHeader(b []byte) (h header, err error) {
	i := 0
	for i < len(b) && i < maxDigits && b[i]-'0' <= 9 {
		i++
	}
	if h.txnrLength = i; i == len(b) || i == 0 || b[i] != ' ' {
		return h, faultAt(b, i)
	}
	i++
	start := i
	for i < len(b) && i-start < maxCommand && b[i]|0x20-'a' < 26 {
		i++
	}
	if i == len(b) || i == start || b[i] != ' ' {
		return h, faultAt(b, i)
	}
	switch string(b[start:i]) {
	case "syslog":
		h.command = syslog
	case "open":
		h.command = open
	case "close":
		h.command = closeSession
	}
	i++
	for start = i; i < len(b) && i-start < maxDigits && b[i]-'0' <= 9; i++ {
		h.size = 10*h.size + int(b[i]-'0')
	}
	if i == len(b) || i == start || b[i] != ' ' && h.size > 0 {
		return h, faultAt(b, i)
	}
	if h.length = i; b[i] == ' ' {
		h.length++
	}
	return h, nil
}

func faultAt(b []byte, i int) error {
	if i == len(b) {
		return io.ErrShortBuffer
	}
	return errNotRELP
}
