package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
)

func TestAForwardersMetadataReachesSplunk(t *testing.T) {
	t.Parallel()
	var received output
	splunk := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(&received, r.Body)
		_, _ = io.WriteString(w, `{"text":"Success","code":0}`)
	}))
	defer splunk.Close()
	s := newSite(t)
	s.start(usualAdmin + "sources: {in: {type: splunk_tcp, listen: $SYSLOG}}\n" +
		"destinations: {out: {type: splunk_hec, token: t, acks: false, index: other, endpoints: [{url: '" + splunk.URL + "'}]}}")

	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.syslog)
	require.NoError(t, err)
	defer conn.Close()
	const signature = "--splunk-cooked-mode-v3--"
	_, err = fmt.Fprint(conn, signature, strings.Repeat("\x00", 400-len(signature)),
		"\x00\x00\x00\x40\x00\x00\x00\x01\x00\x00\x00\x13__s2s_capabilities\x00\x00\x00\x00\x14ack=0;compression=0\x00\x00\x00\x00\x00\x00\x00\x00\x05_raw\x00",
		"\xfe\x01\x0dsource::/log\x0bhost::db-7\x10sourcetype::app\x00\x00",
		"\xfc\x01\x09\x64\x01\x04\x0f_MetaData:Index\x04main\x05line\n")
	require.NoError(t, err)
	testkit.Eventually(t, "it is delivered", func() bool { return s.out().Delivered == 1 })
	require.Contains(t, received.lines(), `{"index":"main","sourcetype":"app","source":"/log","host":"db-7","time":100.000,"event":"line"}`)
}
