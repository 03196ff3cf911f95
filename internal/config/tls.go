package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// TLS has the same keys wherever it appears. Its files are read when the config
// is checked, so that validate finds a bad one.
type TLS struct {
	Cert       string `yaml:"cert"`
	Key        string `yaml:"key"`
	CA         string `yaml:"ca"`
	ClientCA   string `yaml:"client_ca"`
	ServerName string `yaml:"server_name"`

	roots    *x509.CertPool
	identity *fresh[identity]
}

// identity is the part of TLS that follows its files.
type identity struct {
	certificates []tls.Certificate
	clientCAs    *x509.CertPool
}

type faultFunc func(key, format string, args ...any)

// Check reads the files that t names.
func (t *TLS) Check(c *Check) {
	if t.roots = loadPool(c.Fault, "ca", t.CA); t.roots != nil {
		c.Depends("ca", readPEM(c.Fault, "ca", t.CA))
	}
	t.identity = newFresh("a certificate", t.readIdentity(c.Fault), func() (_ identity, err error) {
		read := t.readIdentity(func(key, format string, args ...any) {
			err = cmp.Or(err, fmt.Errorf("tls.%s: %s", key, fmt.Sprintf(format, args...)))
		})
		return read, err
	})
}

func (t *TLS) readIdentity(fault faultFunc) identity {
	read := identity{clientCAs: loadPool(fault, "client_ca", t.ClientCA)}
	switch {
	case t.Cert != "" && t.Key == "":
		fault("key", "is required with cert")
	case t.Cert == "" && t.Key != "":
		fault("cert", "is required with key")
	case t.Cert != "":
		certificate, err := tls.X509KeyPair(readPEM(fault, "cert", t.Cert), readPEM(fault, "key", t.Key))
		if err != nil {
			fault("cert", "%v", err)
		}
		read.certificates = []tls.Certificate{certificate}
	}
	return read
}

// CheckServer reports what is wrong with t as the "tls" key of a listener. A
// key that has no effect is a fault, since it may have been meant as a guard.
func (t *TLS) CheckServer(c *Check) {
	if t == nil {
		return
	}
	if t.Cert == "" {
		c.Fault("tls.cert", "is required for a listener")
	}
	if t.CA != "" {
		c.Fault("tls.ca", "has no effect on a listener; client_ca verifies senders")
	}
	if t.ServerName != "" {
		c.Fault("tls.server_name", "has no effect on a listener")
	}
}

// CheckClient is CheckServer for the side that connects.
func (t *TLS) CheckClient(c *Check) {
	if t != nil && t.ClientCA != "" {
		c.Fault("tls.client_ca", "has no effect on an outgoing connection; ca verifies the server")
	}
}

// Config returns the checked settings, or nil if t is nil. Each handshake uses
// cert, key and client_ca as their files are then.
func (t *TLS) Config() *tls.Config {
	if t == nil {
		return nil
	}
	now := t.identity.get()
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, ServerName: t.ServerName, RootCAs: t.roots,
		Certificates: now.certificates, ClientCAs: now.clientCAs,
	}
	if t.ClientCA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	if t.Cert != "" {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &t.identity.get().certificates[0], nil
		}
		config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
			now, current := t.identity.get(), config.Clone()
			current.Certificates, current.ClientCAs = now.certificates, now.clientCAs
			return current, nil
		}
	}
	return config
}

func loadPool(fault faultFunc, key, path string) *x509.CertPool {
	if path == "" {
		return nil
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(readPEM(fault, key, path)) {
		fault(key, "holds no PEM certificate")
	}
	return pool
}

func readPEM(fault faultFunc, key, path string) []byte {
	content, err := os.ReadFile(path)
	if err != nil {
		fault(key, "%v", withoutPath(err))
	}
	return content
}

// withoutPath keeps a key that was pasted in place of its path out of the log.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("must be the path of a PEM file: %w", pathErr.Err)
	}
	return err
}
