package fluentsource

import (
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"spillway/gateway"
	"spillway/gateway/tcpin"
)

const (
	nonceSize = 16
	maxPing   = 2 << 10
)

var (
	errNoPing   = tcpin.Refuse(gateway.Unauthorized, errors.New("it did not answer with a PING; give the sender the shared_key"))
	errWrongKey = tcpin.Refuse(gateway.Unauthorized, errors.New("its shared_key is wrong"))
)

// newHelo ends in its nonce. An empty auth asks for no user name.
func newHelo() []byte {
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce) // documented never to fail
	b := msgp.AppendMapHeader(msgp.AppendString(msgp.AppendArrayHeader(nil, 2), "HELO"), 3)
	b = msgp.AppendString(msgp.AppendString(b, "auth"), "")
	b = msgp.AppendBool(msgp.AppendString(b, "keepalive"), true)
	return msgp.AppendBytes(msgp.AppendString(b, "nonce"), nonce)
}

// authenticate takes ["PING", hostname, salt, digest, user, password].
func (s *session) authenticate() error {
	s.Urgent = true
	defer func() { s.Urgent = false }()
	if err := s.Next(); err != nil {
		return err
	}
	ping, used, err := parsePing(s.Buffered())
	for errors.Is(err, msgp.ErrShortBytes) && len(s.Buffered()) < maxPing {
		if _, err := s.Peek(len(s.Buffered()) + 1); err != nil {
			return err
		}
		ping, used, err = parsePing(s.Buffered())
	}
	if err != nil {
		return errNoPing
	}
	s.Discard(used)
	nonce, key := s.Greeting[len(s.Greeting)-nonceSize:], []byte(s.settings.SharedKey.Secret())
	digest := func(hostname []byte) []byte {
		sum := sha512.Sum512(slices.Concat(ping[2], hostname, nonce, key))
		return hex.AppendEncode(nil, sum[:])
	}
	if subtle.ConstantTimeCompare(ping[3], digest(ping[1])) != 1 {
		_ = s.Reply(pong(false, "shared_key mismatch", "", nil)) // it is closed either way
		return errWrongKey
	}
	return s.Reply(pong(true, "", s.settings.SelfHostname, digest([]byte(s.settings.SelfHostname))))
}

func parsePing(b []byte) (ping [6][]byte, used int, err error) {
	n, rest, err := msgp.ReadArrayHeaderBytes(b)
	if err == nil && int(n) != len(ping) {
		err = errNoPing
	}
	for i := 0; i < len(ping) && err == nil; i++ {
		ping[i], rest, err = msgp.ReadMapKeyZC(rest) // a str or a bin
	}
	if err == nil && string(ping[0]) != "PING" {
		err = errNoPing
	}
	return ping, len(b) - len(rest), err
}

func pong(admitted bool, reason, hostname string, digest []byte) []byte {
	b := msgp.AppendBool(msgp.AppendString(msgp.AppendArrayHeader(nil, 5), "PONG"), admitted)
	return msgp.AppendStringFromBytes(msgp.AppendString(msgp.AppendString(b, reason), hostname), digest)
}
