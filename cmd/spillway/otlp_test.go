package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARecordIsTheSameAfterAHopByOTLP(t *testing.T) {
	t.Parallel()
	near, far := newSite(t), newSite(t)
	far.start(usualAdmin + toFile + "sources: {in: {type: otlp, listen: $HTTP, tokens: [secret]}}")
	near.start(usualAdmin + "sources: {in: {type: otlp, listen: $HTTP}}\ndestinations: {out: {type: file, path: $DIR/out.ndjson}, " +
		"next: {type: otlp, compression: gzip, token: secret, endpoints: [{url: 'http://" + far.http + "'}]}}")

	status, reply, err := call(t.Context(), http.MethodPost, "http://"+near.http+"/v1/logs", strings.NewReader(`{"resourceLogs":[{
		"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},
		"scopeLogs":[{"scope":{"name":"pay"},"logRecords":[{"traceId":"5b8efff798038103d269b633813fc60c","body":{"bytesValue":"/w=="}}]}]}]}`),
		"Content-Type: application/json")
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, status, reply)
	want := []string{`{"body":{"$binary":"ÿ"},"trace_id":"5b8efff798038103d269b633813fc60c","resource":{"attributes":{"service.name":"shop"}},"scope":{"name":"pay"}}`}
	require.Equal(t, want, near.fileLines(1))
	require.Equal(t, want, far.fileLines(1))
}
