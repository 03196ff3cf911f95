package httpserve

import (
	"crypto/tls"
	"net/http"
	"strings"
)

const (
	// StreamWindow is how much of a body HTTP/2 takes in before a handler reads it.
	StreamWindow = 256 << 10
	// StreamMemory is about what a request takes besides.
	StreamMemory = 32 << 10

	maxStreams = 16
	frameSize  = 16 << 10 // the least that HTTP/2 allows; a connection keeps a buffer for one
	preface    = "PRI * HTTP/2.0\r\n"
)

// addHTTP2 uses the unencrypted kind inside TLS too, since net/http never sees our TLS.
func addHTTP2(server *http.Server, secure *tls.Config) {
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.HTTP2 = &http.HTTP2Config{
		MaxConcurrentStreams: maxStreams, MaxReadFrameSize: frameSize, WriteByteTimeout: server.WriteTimeout,
		MaxReceiveBufferPerStream: StreamWindow, MaxReceiveBufferPerConnection: 4 * StreamWindow,
	}
	if secure != nil {
		secure.NextProtos = []string{"h2", "http/1.1"}
	}
}

// matchPreface is given the first bytes of a connection.
func (c *connection) matchPreface(b []byte) {
	rest := preface[c.prefaced:]
	switch b = b[:min(len(b), len(rest))]; {
	case !strings.HasPrefix(rest, string(b)):
		c.prefaced = -1
	case len(b) < len(rest):
		c.prefaced += len(b)
	default:
		c.prefaced = -1
		c.multiplexed.Store(true)
		c.inHead.Store(false)
	}
}
