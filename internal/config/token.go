package config

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"log/slog"
	"strings"
)

// Token is a secret that senders present. One from ${file:PATH} follows its file.
// The zero value is no token.
type Token struct{ fresh *fresh[tokenValue] }

type tokenValue struct {
	secret Secret
	digest Digest
}

// Digest stands for a presented token in comparisons, so that their timing tells
// nothing of the right one, not even its length.
type Digest [sha256.Size]byte

// DigestOf ignores white space around a token.
func DigestOf(presented string) Digest { return sha256.Sum256([]byte(strings.TrimSpace(presented))) }

// UnmarshalText reads a token.
func (t *Token) UnmarshalText(text []byte) error {
	value, err := parseToken(string(text))
	t.fresh = newFresh("a token", value, nil)
	return err
}

func parseToken(text string) (tokenValue, error) {
	if text = strings.TrimSpace(text); text == "" {
		return tokenValue{}, errors.New("is empty")
	}
	return tokenValue{Secret(text), DigestOf(text)}, nil
}

// follow is given the token as the config file has it.
func (t *Token) follow(written string) {
	if !strings.Contains(written, "${file:") {
		return
	}
	t.fresh.read = func() (tokenValue, error) {
		text, err := expand(written)
		if err != nil {
			return tokenValue{}, err
		}
		return parseToken(text)
	}
}

// IsSet reports whether the config gives the token.
func (t Token) IsSet() bool { return t.fresh != nil }

// Secret returns the token as it is now.
func (t Token) Secret() Secret {
	if !t.IsSet() {
		return ""
	}
	return t.fresh.get().secret
}

// Matches compares in constant time.
func (t Token) Matches(presented Digest) bool {
	return t.IsSet() && subtle.ConstantTimeCompare(presented[:], t.fresh.get().digest[:]) == 1
}

func (Token) String() string { return Secret("").String() }

// LogValue implements slog.LogValuer.
func (t Token) LogValue() slog.Value { return slog.StringValue(t.String()) }
