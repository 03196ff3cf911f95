package essource

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/gateway/httpin/httpintest"
	"spillway/gateway/sourcetest"
)

func start(t testing.TB, settings string) *httpintest.Rig {
	return httpintest.Start[Settings](t, settings, "")
}

// acting has a format for each action and document, which is given their number and the document.
func acting(format string) httpintest.Wire {
	return httpintest.Wire{Type: "elasticsearch", Path: "/_bulk", Success: `"errors":false`, TooLarge: http.StatusRequestEntityTooLarge, Encode: func(events [][]byte) (body []byte) {
		for i, e := range events {
			body = fmt.Appendf(body, format, i, e)
		}
		return body
	}}
}

var usual = acting(`{"create":{"_index":"logs-app-default"}}` + "\n%[2]s\n")

func TestLimits(t *testing.T) { httpintest.Limits[Settings](t, usual) }

func BenchmarkSpeed(b *testing.B) {
	for name, wire := range map[string]httpintest.Wire{"create": usual, "ids": acting(`{"index":{"_index":"logs","_id":"%020d"}}` + "\n%s\n")} {
		b.Run(name, func(b *testing.B) { sourcetest.Speed(b, wire.Repeating().Protocol()) })
	}
}

type item struct {
	Status int
	Error  exception
}

// outcomes returns each item as its action, its status and any reason.
func outcomes(t *testing.T, got httpintest.Reply) (all []string) {
	t.Helper()
	require.Equal(t, http.StatusOK, got.Status, got.Body)
	var reply struct {
		Errors bool
		Items  []map[string]item
	}
	require.NoError(t, json.Unmarshal([]byte(got.Body), &reply))
	failed := false
	for _, each := range reply.Items {
		for action, it := range each {
			all, failed = append(all, strings.TrimSpace(fmt.Sprint(action, " ", it.Status, " ", it.Error.Reason))), failed || it.Status >= 300
		}
	}
	require.Equal(t, failed, reply.Errors)
	return all
}

func TestActionsKeepTheirMetadataInEveryShapeOfBody(t *testing.T) {
	r := start(t, "")
	lines := []string{
		`{"create":{}}`, `{"z": 1.50}`, `{"create":{}}`, ` {"n":2} `,
		`{ "index" : { "_index":"\u00e9", "_type":"_doc", "_id":7, "pipeline":"own", "routing":null, "require_alias":false } }`, `{"index":{}}`,
		`{"delete":{"_id":"a\"","_routing":"own"}}`,
		`{"update":{"_id":"b","retry_on_conflict":1}}`, `{"doc":{"n":3}}`,
	}
	for _, body := range []string{
		strings.Join(lines, "\n") + "\n", strings.Join(lines, "\n"), "\uFEFF" + strings.Join(lines, "\r\n") + "\r\n",
	} {
		got := r.Post("/%3Ca-%7Bnow%2Fd%7D%3E/_bulk?pipeline=p&routing=r&refresh=true", body)
		require.Equal(t, `{"took":0,"errors":false,"items":[{"create":{"_index":"<a-{now/d}>","status":201}},{"create":{"_index":"<a-{now/d}>","status":201}},`+
			`{"index":{"_index":"é","_id":"7","status":201}},{"delete":{"_index":"<a-{now/d}>","_id":"a\"","status":200}},`+
			`{"update":{"_index":"<a-{now/d}>","_id":"b","status":200}}]}`, got.Body)
		require.Equal(t, []string{
			`{"z": 1.50} action=create index=<a-{now/d}> pipeline=p routing=r`, `{"n":2} action=create index=<a-{now/d}> pipeline=p routing=r`,
			`{"index":{}} action=index index=é id=7 pipeline=own routing=r`,
			lines[6] + ` action=delete index=<a-{now/d}> id=a" pipeline=p routing=own`,
			`{"doc":{"n":3}} action=update index=<a-{now/d}> id=b pipeline=p routing=r`,
		}, r.Kept())
	}
	got := r.Call(http.MethodPut, "/logs/_doc/_bulk/?filter_path=errors,items.*.error,items.*.status", "\n{\"index\":{}}\n\n{}\n\n")
	require.Equal(t, `{"errors":false,"items":[{"index":{"status":201}}]}`, got.Body)
	require.Equal(t, []string{"{} action=index index=logs"}, r.Kept())
}

func TestAFaultyActionCostsTheOthersNothing(t *testing.T) {
	r := start(t, "max_event_size: 1KB\nmax_depth: 3")
	const good, index = "{\"index\":{}}\n{\"good\":1}\n", "{\"index\":{}}\n"
	sized := func(size int) string { return index + `{"a":"` + strings.Repeat("x", size-8) + `"}` }
	faulty := map[string]*exception{
		index + `{"a":`: notObject, index + `[1]`: notObject, index + `{} {}`: notObject, index + `7`: notObject, index: noDocument,
		index + `{"a":[[[1]]]}`: tooDeep, sized(1001): tooLarge, sized(300_000): tooLarge,
		`{"index":{"_id":"1","if_seq_no":0}}` + "\n{}": conditional, `{"index":{"version":3,"version_type":"external"}}` + "\n{}": conditional,
		`{"index":{"require_alias":true}}` + "\n{}": unknownOption, `{"index":{"_index":["a"]}}` + "\n{}": notAString,
		`{"index":{"_id":"` + strings.Repeat("x", 513) + "\"}}\n{}":    badID,
		`{"index":{"_index":"` + strings.Repeat("x", 256) + "\"}}\n{}": badIndex,
		"{\"update\":{}}\n{}": missingID, `{"delete":{}}`: missingID,
	}
	for bad, want := range faulty {
		for _, query := range []string{"", "?filter_path=errors,items.*.status,items.*.error"} {
			got := outcomes(t, r.Post("/_bulk"+query, good+bad+"\n"+good+good))
			verb, _, _ := strings.Cut(bad[2:], `"`)
			require.Equal(t, []string{"index 201", verb + " 400 " + want.Reason, "index 201", "index 201"}, got)
			require.Len(t, r.Kept(), 3)
		}
	}
	require.EqualValues(t, 2*len(faulty), r.Intake.Refusals[gateway.Malformed].Load()+r.Intake.Refusals[gateway.TooLarge].Load())
	require.Equal(t, []string{"index 201", "index 400 " + noDocument.Reason}, outcomes(t, r.Post("/_bulk", sized(1000)+"\r\n"+index)))

	r = start(t, "append_only: true")
	got := outcomes(t, r.Post("/_bulk", "{\"delete\":{\"_id\":1}}\n{\"update\":{\"_id\":1}}\n{}\n"+good))
	require.Equal(t, []string{"delete 400 " + appendOnly.Reason, "update 400 " + appendOnly.Reason, "index 201"}, got)
}

func TestALineThatIsNoActionRefusesTheRequest(t *testing.T) {
	r := start(t, "")
	for _, bad := range []string{`{"message":"a"}`, `{}`, `text`, `{"index":1}`, `{"index":{},"create":{}}`, `{"index":{}`, strings.Repeat("x", 1<<20)} {
		got := r.Post("/_bulk", "{\"index\":{}}\n{}\n"+bad+"\n{}\n")
		require.Equal(t, http.StatusBadRequest, got.Status)
		require.Contains(t, got.Body, `{"error":{"type":"illegal_argument_exception","reason":"line 3 is not an action`)
	}
	require.Contains(t, r.Post("/_bulk", "\n").Body, "no actions")
	require.Contains(t, r.Post("/_bulk?require_alias", "{\"index\":{}}\n{}\n").Body, "cannot honour require_alias")
	require.Empty(t, r.Kept())
}

func TestAReplyFitsFluentBitsBuffer(t *testing.T) {
	const count, agent = 20_000, "User-Agent: Fluent-Bit"
	r, good, bad := start(t, ""), "{\"create\":{}}\n{}\n", "{\"create\":{}}\n7\n"
	require.Len(t, outcomes(t, r.Post("/logs/_bulk", strings.Repeat(good, count))), count)
	for body, want := range map[string]string{strings.Repeat(good, count): `"errors":false`, strings.Repeat(bad, count) + good: `"errors":true`} {
		got := r.Post("/logs/_bulk", body, agent)
		require.Less(t, len(got.Body), 510_000)
		require.Contains(t, got.Body, want)
		require.Contains(t, outcomes(t, got), "create 201")
	}
	require.EqualValues(t, 2*count+1, r.Lane.Stats().Queued)
}

func TestHandshakes(t *testing.T) {
	r := start(t, "version: 9.1.0")
	const acknowledged, unknown = `200 {"acknowledged":true}`, `400 {"error":{"type":"illegal_argument_exception","reason":"spillway has no such API`
	for request, want := range map[string]string{
		"HEAD /": "200", "GET /": `"number":"9.1.0"`, "GET /_license?human=false": `"status":"active"`, "GET /_xpack": `"ilm":{"available":true`,
		"GET /_cluster/health": `"green"`, "GET /_nodes/http": `"nodes":{}`,
		"GET /_ilm/policy/filebeat": "200 {}", "HEAD /_index_template/a": "200", "GET /_ingest/pipeline/a": "200 {}", "HEAD /logstash": "200",
		"PUT /_index_template/a": acknowledged, "POST /_template/a": acknowledged, "PUT /_data_stream/a": acknowledged, "PUT /%3Ca-%7Bnow%2Fd%7D-1%3E": acknowledged,
		"PUT /logs/_doc/1": unknown, "POST /logs/_doc": unknown, "POST /logs": unknown, "GET /logs/_search": unknown, "DELETE /logs": unknown,
		"POST /_monitoring/_bulk": unknown, "GET /_bulk": unknown, "POST /": unknown,
	} {
		method, path, _ := strings.Cut(request, " ")
		got := r.Call(method, path, "{}")
		require.Contains(t, fmt.Sprint(got.Status, " ", got.Body), want, request)
		require.True(t, method == http.MethodHead || json.Valid([]byte(got.Body)), request)
		require.Equal(t, "Elasticsearch", got.Header.Get("X-Elastic-Product"), request)
	}
	require.Empty(t, r.Kept())
}

func TestATokenIsAPasswordOrAKey(t *testing.T) {
	r := start(t, "tokens: [secret, 'id:key', ZW5jb2RlZDprZXk=]")
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for header, want := range map[string]int{
		"Basic " + encoded("anyone:secret"): 200, "ApiKey " + encoded("id:key"): 200, "apikey ZW5jb2RlZDprZXk=": 200, "Bearer secret": 200,
		"": 401, "Basic " + encoded("secret:"): 401, "ApiKey " + encoded("id:other"): 401, "ApiKey": 401, "secret": 401,
	} {
		require.Equal(t, want, r.Call(http.MethodGet, "/", "", "Authorization: "+header).Status, header)
		got := r.Post("/_bulk", "{\"index\":{}}\n{}\n", "Authorization: "+header)
		require.Equal(t, want, got.Status, header)
		require.Equal(t, want == http.StatusUnauthorized, strings.HasPrefix(got.Header.Get("WWW-Authenticate"), "Basic"))
	}
	require.Len(t, r.Kept(), 4)
}

func FuzzEachAcceptedItemIsOneEvent(f *testing.F) {
	f.Add("{\"index\":{\"_index\":\"a\\n\",\"_id\":1,\"routing\":\"r\"}}\n{\"a\":[1]}\n{\"delete\":{\"_id\":\"a\"}}\r\n{\"update\":{\"version\":1}}\n\n{\"create\":{}}\n7")
	rigFor := httpintest.Fuzzed[Settings](f, "max_event_size: 1KB\nmax_depth: 8")
	f.Fuzz(func(t *testing.T, body string) {
		r := rigFor(t)
		got, accepted := r.Post("/_bulk", body), 0
		if got.Status != http.StatusBadRequest {
			for _, outcome := range outcomes(t, got) {
				accepted += 1 - strings.Count(outcome, " 400 ")
			}
		}
		kept := r.TakeAll()
		require.Len(t, kept, accepted)
		for _, e := range kept {
			require.True(t, json.Valid(e.Data) && e.Data[0] == '{', "%q", e.Data)
		}
	})
}
