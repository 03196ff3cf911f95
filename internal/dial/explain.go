package dial

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// Explain puts the usual failures of a connection in plain words, ahead of the error's own.
func Explain(err error) string {
	if plain := plainWords(err); plain != "" {
		return plain + " (" + err.Error() + ")"
	}
	return err.Error()
}

func plainWords(err error) string {
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case isLookup && lookup.IsNotFound:
		return "DNS does not know its name"
	case isLookup:
		return "DNS does not answer"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "nothing listens at its address"
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return "the network has no route to it"
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "it hung up"
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return "it did not answer in time"
	case errors.Is(err, syscall.ENOSPC):
		return "its disk is full"
	case isInvalid && invalid.Reason == x509.Expired:
		return "its certificate has expired, or a clock is wrong"
	case is[x509.UnknownAuthorityError](err):
		return "its certificate is from an authority that is not trusted; see tls.ca"
	case is[x509.HostnameError](err):
		return "its certificate is for another name; see tls.server_name"
	case is[tls.RecordHeaderError](err):
		return "it does not speak TLS on that port"
	}
	return ""
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
