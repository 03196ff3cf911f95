package httpserve

import (
	"net/http"
	"strings"

	"spillway/internal/config"
)

// WrongToken is the reply to a request that Admit turns away.
const WrongToken = "the token is missing or wrong; send the header Authorization: Bearer TOKEN"

// Tokens checks what senders present.
type Tokens []config.Token

// Index returns the position of the presented token, or -1. It looks at all of
// them every time, so its timing tells nothing.
func (tokens Tokens) Index(presented string) int {
	digest, found := config.DigestOf(presented), -1
	for i := len(tokens) - 1; i >= 0; i-- {
		if tokens[i].Matches(digest) {
			found = i
		}
	}
	return found
}

// Admit reports whether r carries one of the tokens as a bearer, or none is needed.
func (tokens Tokens) Admit(r *http.Request) bool {
	if len(tokens) == 0 {
		return true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return tokens.Index(token) >= 0 && strings.EqualFold(scheme, "Bearer")
}
