package firehosesource

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/gateway/httpin/httpintest"
	"spillway/gateway/sourcetest"
	"spillway/internal/event"
)

func start(t testing.TB, settings string) *httpintest.Rig {
	return httpintest.Start[Settings](t, settings, "")
}

func bodyOf(records ...string) string {
	encoded := make([]string, len(records))
	for i, record := range records {
		encoded[i] = `{"data":"` + base64.StdEncoding.EncodeToString([]byte(record)) + `"}`
	}
	return `{"requestId":"in-body","timestamp":1700000000000,"records":[` + strings.Join(encoded, ",") + `]}`
}

func subscription(messageType string, messages ...string) string {
	logEvents := make([]string, len(messages))
	for i, message := range messages {
		quoted, _ := json.Marshal(message)
		logEvents[i] = fmt.Sprintf(`{"id":"%d","timestamp":%d,"message":%s}`, i, 1700000000001+i, quoted)
	}
	return `{"messageType":"` + messageType + `","owner":"123456789012","logGroup":"/aws/lambda/f","logStream":"s","subscriptionFilters":["all"],` +
		`"logEvents":[` + strings.Join(logEvents, ",") + `]}`
}

func recorded(records func(events []string) []string) httpintest.Wire {
	return httpintest.Wire{Type: "firehose", Path: "/", Success: `"in-body"`, TooLarge: http.StatusBadRequest, Encode: func(events [][]byte) []byte {
		texts := make([]string, len(events))
		for i, e := range events {
			texts[i] = string(e)
		}
		return []byte(bodyOf(records(texts)...))
	}}
}

var usual = recorded(slices.Clone)

func TestLimits(t *testing.T) { httpintest.Limits[Settings](t, usual) }

func TestKeepsWhatItAcknowledges(t *testing.T) {
	t.Parallel()
	sourcetest.Contract(t, usual.Protocol())
}

func BenchmarkSpeed(b *testing.B) {
	cloudWatch := recorded(func(events []string) (records []string) {
		for messages := range slices.Chunk(events, 100) {
			records = append(records, httpintest.Gzip(subscription("DATA_MESSAGE", messages...)))
		}
		return records
	})
	for name, wire := range map[string]httpintest.Wire{"records": usual, "cloudwatch": cloudWatch} {
		b.Run(name, func(b *testing.B) { sourcetest.Speed(b, wire.Repeating().Protocol()) })
	}
}

type answer struct {
	RequestID    string `json:"requestId"`
	Timestamp    int64  `json:"timestamp"`
	ErrorMessage string `json:"errorMessage"`
}

// post checks what Firehose demands of every reply.
func post(r *httpintest.Rig, status int, body string, headers ...string) (a answer) {
	r.T.Helper()
	got := r.Post("/", body, headers...)
	require.Equal(r.T, status, got.Status, got.Body)
	require.Equal(r.T, []string{"application/json", fmt.Sprint(len(got.Body))}, []string{got.Header.Get("Content-Type"), got.Header.Get("Content-Length")})
	require.NoError(r.T, json.Unmarshal([]byte(got.Body), &a))
	require.WithinDuration(r.T, time.Now(), time.UnixMilli(a.Timestamp), time.Hour)
	require.Equal(r.T, status == http.StatusOK, a.ErrorMessage == "")
	return a
}

func TestARecordIsLinesOrObjects(t *testing.T) {
	r := start(t, "")
	cutOff := httpintest.Gzip("a\nb")[:12]
	for record, want := range map[string][]string{
		"":                                  nil,
		"\uFEFFone\r\n\n two \n":            {"one", " two "},
		`{"a": 1.50}{"b":"\n"} {"c":[]}`:    {`{"a": 1.50}`, `{"b":"\n"}`, `{"c":[]}`},
		"{\n \"a\": 1\n}\r\ntext\n {}\n":    {"{\n \"a\": 1\n}", "text", "{}"},
		"{\"a\":1} and so on\n{\"a\":\n{}":  {`{"a":1} and so on`, `{"a":`, "{}"},
		`{"logEvents":[],"messageType":""}`: {`{"logEvents":[],"messageType":""}`},
		httpintest.Gzip("a\n{}"):            {"a", "{}"},
		cutOff:                              {cutOff},
		"\x00\n\xff":                        {"\x00\n\xff"},
	} {
		post(r, http.StatusOK, bodyOf(record))
		require.Equal(t, want, r.Kept(), "%q", record)
	}
	post(r, http.StatusOK, bodyOf("{}", "{\n}", "[]"))
	var kinds []string
	for _, e := range r.TakeAll() {
		kinds = append(kinds, fmt.Sprint(e.Kind, e.Flags))
	}
	require.Equal(t, []string{"1 0", "1 1", "3 0"}, kinds)
}

func TestCloudWatchLogsAreUnpacked(t *testing.T) {
	r := start(t, "")
	logs, control := subscription("DATA_MESSAGE", "one\n\tat f", `{"a":1}`), subscription("CONTROL_MESSAGE", "checking")
	const origin, stream = `,"owner":"123456789012","logGroup":"/aws/lambda/f","logStream":"s"}`, ` source=arn:stream fields={"env":"é"}`
	for _, body := range []string{
		bodyOf(httpintest.Gzip(control), httpintest.Gzip(logs)), bodyOf(httpintest.Gzip(control) + httpintest.Gzip(logs)),
		bodyOf(control + "\n" + logs + "\n"), `{"records":[{"data":` + logs + `}]}`,
	} {
		post(r, http.StatusOK, body, "X-Amz-Firehose-Source-Arn: arn:stream", `X-Amz-Firehose-Common-Attributes: {"commonAttributes":{"env":"\u00e9"}}`)
		require.Equal(t, []string{
			`{"id":"0","timestamp":1700000000001,"message":"one\n\tat f"` + origin + " time=1700000000.001000000" + stream,
			`{"id":"1","timestamp":1700000000002,"message":"{\"a\":1}"` + origin + " time=1700000000.002000000" + stream,
		}, r.Kept())
	}
}

func TestEveryShapeOfBodyGivesTheSameEvents(t *testing.T) {
	r := start(t, "")
	var want []string
	for i := range 3000 {
		want = append(want, fmt.Sprint(i, strings.Repeat("?", i%200)))
	}
	want = append(want, strings.Repeat("x", 1_024_000))
	body := bodyOf(want...)
	for _, shape := range []string{
		body, strings.ReplaceAll(body, "/", `\/`), strings.ReplaceAll(body, "=", ""),
		"\uFEFF" + strings.NewReplacer(",", " ,\r\n ", ":", " : ", "]", " ], \"more\": [{}]").Replace(body) + "\r\n",
	} {
		require.Equal(t, "in-body", post(r, http.StatusOK, shape).RequestID)
		require.Equal(t, want, r.Kept())
	}
}

func TestARefusalHasTheRequestsIDAndIsNever413(t *testing.T) {
	r := start(t, "tokens: [secret]\nmax_event_size: 1KB\nmax_unpacked_size: 1MB")
	const id, key = `X-Amz-Firehose-Request-Id: a"b`, "X-Amz-Firehose-Access-Key: secret"
	good := bodyOf("a")
	for _, wrong := range []string{"X-Amz-Firehose-Access-Key: other", "Authorization: Bearer secret"} {
		require.Equal(t, `a"b`, post(r, http.StatusUnauthorized, good, id, wrong).RequestID)
	}
	wideGroup := strings.Replace(subscription("DATA_MESSAGE", make([]string, 2000)...), "/aws", strings.Repeat("g", 800), 1)
	for body, want := range map[string]string{
		"": "cut off", "[]": "not valid JSON", "{}": "no list", good + good: "not valid JSON", good[:len(good)-1]: "cut off",
		`{"records":[{"data":"YQ=="},]}`: "not valid JSON", `{"records":[{"data":"YQ=="},{}]}`: `no "data"`, `{"records":[{"data":"?"}]}`: `no "data"`,
		bodyOf("a", strings.Repeat("x", 1001)):                                                "max_event_size",
		bodyOf(slices.Repeat([]string{httpintest.Gzip(strings.Repeat("\n", 400_000))}, 3)...): "max_unpacked_size",
		bodyOf(wideGroup): "max_unpacked_size",
	} {
		got := post(r, http.StatusBadRequest, body, id, key)
		require.Equal(t, `a"b`, got.RequestID)
		require.Contains(t, got.ErrorMessage, want)
	}
	require.Contains(t, post(r, http.StatusBadRequest, good, key, "X-Amz-Firehose-Common-Attributes: [").ErrorMessage, "Common-Attributes")
	require.Empty(t, r.Kept())
	require.Equal(t, `a"b`, post(r, http.StatusOK, good, id, key).RequestID)
}

func FuzzABodyIsKeptWholeOrNotAtAll(f *testing.F) {
	f.Add(bodyOf("a", httpintest.Gzip("{}")), false)
	f.Add(subscription("DATA_MESSAGE", "a")+"\n{\"a\":\n{}{} b", true)
	rigFor := httpintest.Fuzzed[Settings](f, "max_depth: 8\nmax_unpacked_size: 1MB")
	f.Fuzz(func(t *testing.T, text string, isRecord bool) {
		r, body := rigFor(t), text
		if isRecord {
			body = bodyOf(text)
		}
		got, kept := r.Post("/", body), r.TakeAll()
		require.True(t, json.Valid([]byte(got.Body)))
		if got.Status != http.StatusOK {
			require.Empty(t, kept)
			require.False(t, isRecord && !strings.Contains(got.Body, "max_"), got.Body)
			return
		}
		var all []byte
		for _, e := range kept {
			require.True(t, e.Kind == event.Text || json.Valid(e.Data), "%q", e.Data)
			all = append(all, e.Data...)
		}
		if visible := strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", ""); isRecord && !strings.ContainsAny(text, "\x1f\uFEFF") && !strings.Contains(text, "logEvents") {
			require.Equal(t, visible.Replace(text), visible.Replace(string(all)))
		}
	})
}

func TestTheLargestCommonAttributesFit(t *testing.T) {
	key, attributes := strings.Repeat("k", 4096), map[string]string{}
	for i := range 50 {
		attributes[fmt.Sprintf("%02d", i)+strings.Repeat("<", 254)] = strings.Repeat("<", 1024) // each is escaped
	}
	written, err := json.Marshal(attributes)
	require.NoError(t, err)
	r := start(t, "tokens: ["+key+"]")
	got := r.Post("/", bodyOf("a"), "X-Amz-Firehose-Access-Key: "+key, `X-Amz-Firehose-Common-Attributes: {"commonAttributes":`+string(written)+"}")
	require.Equal(t, http.StatusOK, got.Status, got.Body)
	require.Equal(t, []string{"a fields=" + string(written)}, r.Kept())
}
