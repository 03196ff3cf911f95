package doctor

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"

	"spillway/internal/config"
	"spillway/internal/probe"
)

// Certificates checks the dates in the files that the tls at key names.
func Certificates(key string, t *config.TLS) Check {
	byExpiry := func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }
	return Check{key, func(context.Context) (findings []probe.Finding) {
		// A chain lasts as long as its weakest link, and a bundle as long as any of its authorities.
		if chain := readCertificates(t.Cert); len(chain) > 0 {
			findings = probe.About("cert", probe.Expiry(slices.MinFunc(chain, byExpiry)))
		}
		for _, bundle := range [][2]string{{"ca", t.CA}, {"client_ca", t.ClientCA}} {
			if authorities := readCertificates(bundle[1]); len(authorities) > 0 {
				findings = append(findings, probe.About(bundle[0], probe.Expiry(slices.MaxFunc(authorities, byExpiry)))...)
			}
		}
		return findings
	}}
}

// readCertificates returns none for an unset path. Loading the config has refused a bad file.
func readCertificates(path string) (certificates []*x509.Certificate) {
	content, _ := os.ReadFile(path)
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}
