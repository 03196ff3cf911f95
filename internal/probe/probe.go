// Package probe is the vocabulary of `spillway doctor`, for the packages that know
// how to try their own part of a config.
//
// A probe sends no event, leaves nothing behind, and puts no secret in a finding.
package probe

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"spillway/internal/dial"
	"spillway/internal/words"
)

// Prober is settings that can try what they name. Probe returns soon after ctx ends.
type Prober interface {
	Probe(ctx context.Context) []Finding
}

// Result is how a check went.
type Result string

// The results.
const (
	Passed    Result = "ok"
	Warned    Result = "warning"
	Failed    Result = "failed"
	Unchecked Result = "unchecked"
)

// Finding is the outcome of one check.
type Finding struct {
	Key     string `json:"key"`               // in the config
	Subject string `json:"subject,omitempty"` // such as one endpoint
	Result  Result `json:"result"`
	Detail  string `json:"detail"`
	Fix     string `json:"fix,omitempty"`
}

// OK is a check that passed.
func OK(detail string) Finding { return Finding{Result: Passed, Detail: detail} }

// Skip says what could not be checked, and why.
func Skip(detail string) Finding { return Finding{Result: Unchecked, Detail: detail} }

// Warn is something that works for now.
func Warn(detail, fix string) Finding { return Finding{Result: Warned, Detail: detail, Fix: fix} }

// Fail is something that keeps a node from its work.
func Fail(detail, fix string) Finding { return Finding{Result: Failed, Detail: detail, Fix: fix} }

// Unreachable is the failure of a connection. The fix is for causes other than TLS and DNS.
func Unreachable(err error, fix string) Finding {
	detail := dial.Explain(err)
	switch text := err.Error(); {
	case strings.Contains(text, "malformed HTTP"): // it quotes the reply, which may echo the request
		return Fail("it does not answer in HTTP", "check the URL's scheme and port")
	case strings.Contains(text, "remote error: tls:"):
		fix = "it refused the handshake; if it wants a client certificate, check tls.cert and tls.key"
	case strings.Contains(text, "x509:"):
		fix = "set tls.ca to the authority of its certificate and tls.server_name to a name in it, or have it renewed"
	case strings.HasPrefix(detail, "DNS"):
		fix = "check the name's spelling, and which DNS server is asked"
	}
	return Fail(detail, fix)
}

// About sets the subject of findings.
func About(subject string, findings ...Finding) []Finding {
	for i := range findings {
		findings[i].Subject = subject
	}
	return findings
}

// Each tries all items side by side, and returns the findings in their order.
func Each[T any](items []T, try func(T) []Finding) []Finding {
	findings := make([][]Finding, len(items))
	var trying sync.WaitGroup
	for i, item := range items {
		trying.Go(func() { findings[i] = try(item) })
	}
	trying.Wait()
	return slices.Concat(findings...)
}

// renewWithin is when a certificate is due, unless it is short-lived: that is due in its last quarter.
const renewWithin = 30 * 24 * time.Hour

// Expiry judges a certificate's dates.
func Expiry(certificate *x509.Certificate) Finding {
	left, date := time.Until(certificate.NotAfter), certificate.NotAfter.UTC().Format(time.DateOnly)
	switch {
	case left <= 0:
		return Fail("the certificate expired on "+date, "renew it")
	case time.Now().Before(certificate.NotBefore):
		return Fail("the certificate is not valid before "+certificate.NotBefore.UTC().Format(time.RFC3339), "check this machine's clock")
	case left < min(renewWithin, certificate.NotAfter.Sub(certificate.NotBefore)/4):
		return Warn(fmt.Sprintf("the certificate expires in %s, on %s", words.Seconds(left.Seconds()), date), "renew it")
	}
	return OK("the certificate is valid until " + date)
}

// Existing returns path, or else the nearest directory above it that exists.
func Existing(path string) (string, fs.FileInfo, error) {
	for {
		info, err := os.Stat(path)
		if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
			path = parent
			continue
		}
		return path, info, err
	}
}
