package access

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pires/go-proxyproto"
)

const (
	v1Start  = "PROXY "
	v1Length = 107
	v2Start  = "\r\n\r\n\x00\r\nQUIT\n"
	v2Fixed  = len(v2Start) + 4
	// v2Length is the library's limit.
	v2Length = v2Fixed + 4<<10
)

var (
	errNoHeader   = errors.New("its address is in proxy_protocol, but it sent no PROXY header")
	errUntrusted  = errors.New("it sent a PROXY header, but its address is not in proxy_protocol")
	errLongHeader = errors.New("its PROXY header is too long")
)

// MustIntroduce reports whether the connection's first bytes have to go to Introduce.
func (v *Visitor) MustIntroduce() bool { return len(v.settings.ProxyProtocol) > 0 }

// Introduce takes the first bytes of the connection, and returns how many of them are
// a PROXY header. While the error is io.ErrShortBuffer, call it again with more.
// After any other, close the connection.
//
// Only one header is read: a balancer leaves a sender's own in place, behind its own.
func (v *Visitor) Introduce(first []byte) (used int, err error) {
	if !v.isProxy {
		for _, start := range []string{v1Start + "TCP", v1Start + "UNKNOWN", v2Start} {
			if bytes.HasPrefix(first, []byte(start)) {
				return 0, errUntrusted
			}
		}
		return 0, nil
	}
	if used, err = headerLength(first); err != nil {
		return 0, err
	}
	header, err := proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(first[:used]), used))
	if err != nil {
		// The library's errors can quote what was sent.
		return 0, errors.New("its PROXY header is not valid")
	}
	proxy := v.Addr.Addr()
	if sender := addrOf(header.SourceAddr); header.Command.IsProxy() && sender.IsValid() {
		v.Addr = sender
	}
	switch {
	case v.settings.Allows(v.Addr.Addr()):
	case v.Addr.Addr() == proxy:
		v.ProbeOnly = true
	default:
		return 0, fmt.Errorf("%w (it came through %s)", ErrNotAllowed, proxy)
	}
	return used, nil
}

// headerLength finds a header's end. The library would block for it, and refuses
// a line that comes in pieces.
func headerLength(first []byte) (int, error) {
	switch {
	case mayStart(first, v2Start):
		length := v2Fixed
		if len(first) >= length {
			length += int(binary.BigEndian.Uint16(first[v2Fixed-2:]))
		}
		if length > v2Length {
			return 0, errLongHeader
		} else if len(first) >= length {
			return length, nil
		}
	case mayStart(first, v1Start):
		if end := bytes.IndexByte(first[:min(len(first), v1Length)], '\n'); end >= 0 {
			return end + 1, nil
		} else if len(first) >= v1Length {
			return 0, errLongHeader
		}
	default:
		return 0, errNoHeader
	}
	return 0, io.ErrShortBuffer
}

func mayStart(first []byte, start string) bool {
	n := min(len(first), len(start))
	return string(first[:n]) == start[:n]
}
