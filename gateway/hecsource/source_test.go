package hecsource

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/gateway/httpin/httpintest"
	"spillway/gateway/sourcetest"
	"spillway/internal/config"
	"spillway/internal/event"
)

const (
	events = "/services/collector/event"
	raw    = "/services/collector/raw"
	polls  = "/services/collector/ack"
	ok     = `{"text":"Success","code":0}`

	channel      = "X-Splunk-Request-Channel: 0aeeac95-ac74-4aa9-b30d-6c4c0ac581ba"
	otherChannel = "X-Splunk-Request-Channel: 1aeeac95-ac74-4aa9-b30d-6c4c0ac581ba"
)

func start(t testing.TB, settings string) *httpintest.Rig {
	return httpintest.Start[Settings](t, settings, "")
}

// enveloped has a format for each event, which is given its number and the event.
func enveloped(format string) httpintest.Wire {
	return httpintest.Wire{Type: "splunk_hec", Path: events, Success: ok, TooLarge: http.StatusRequestEntityTooLarge, Encode: func(events [][]byte) (body []byte) {
		for i, e := range events {
			body = fmt.Appendf(body, format, i, e)
		}
		return body
	}}
}

var usual = enveloped(`{"time":1700000000.%03d,"host":"web-17","source":"/var/log/app.log","sourcetype":"app","index":"main","event":%s}`)

func TestLimits(t *testing.T) { httpintest.Limits[Settings](t, usual) }

func TestKeepsWhatItAcknowledges(t *testing.T) {
	t.Parallel()
	sourcetest.Contract(t, usual.Protocol())
}

func BenchmarkSpeed(b *testing.B) {
	lines := httpintest.Wire{Type: "splunk_hec", Path: raw, Success: ok, Encode: enveloped("%[2]s\n").Encode}
	for name, wire := range map[string]httpintest.Wire{
		"metadata": usual, "bare": enveloped(`{"event":%[2]s}`), "raw": lines,
		"varied": enveloped(`{"time":1700000000.%03[1]d,"host":"web-%[1]d","sourcetype":"app","event":%[2]s,"fields":{"pod":"p%[1]d"}}`),
	} {
		b.Run(name, func(b *testing.B) { sourcetest.Speed(b, wire.Repeating().Protocol()) })
	}
}

func TestEveryShapeOfBodyGivesTheSameEvents(t *testing.T) {
	r := start(t, "")
	a := `{"event":"a\n\"é\ud83d\ude00","time":"1700000000.123456789","host":"h\u00e9","source":"s","sourcetype":"t","index":"i","fields":{"k":["v",1.50]}}`
	b := "{\r\n \"fields\": {\r\n \"k\": 1 },\r\n \"\\u0065vent\" : {\"n\": 9007199254740993} }"
	for _, shape := range []string{"%s%s", "%s\n%s\n", "\uFEFF%s\r\n\r\n%s", "[%s,%s]", "[%s] [ %s ]"} {
		for _, path := range []string{"/services/collector", "/services/collector/", events, events + "/1.0"} {
			require.Equal(t, ok, r.Post(path, fmt.Sprintf(shape, a, b)).Body)
			require.Equal(t, []string{
				"a\n\"é😀" + ` time=1700000000.123456789 index=i host=hé source=s sourcetype=t fields={"k":["v",1.50]}`,
				`{"n": 9007199254740993} fields={"k":1}`,
			}, r.Kept())
		}
	}
	r.Post(events, "{\"event\":\"a\"}{\"event\":{}}{\"event\":{\n}}{\"event\":[]}{\"event\":1.0}{\"fields\":{\"metric_name:cpu\":1}}")
	var got []string
	for _, e := range r.TakeAll() {
		got = append(got, fmt.Sprint(e.Kind, e.Flags, " ", string(e.Data)))
	}
	require.Equal(t, []string{"3 0 a", "1 0 {}", "1 1 {\n}", "2 0 []", "2 0 1.0", "3 0 metric"}, got)
}

func TestTimesKeepTheirDigits(t *testing.T) {
	for written, want := range map[string]string{
		"0": "0.000000000", "1700000000": "1700000000.000000000", "1700000000.": "1700000000.000000000", "1700000000.1": "1700000000.100000000",
		"1700000000.1234567891": "1700000000.123456789", "1700000000123": "1700000000.123000000", "1700000000123.5": "1700000000.123500000",
		"1700000000123456": "1700000000.123456000", "1700000000123456789": "1700000000.123456789", "1.700000000123E9": "1700000000.123000000",
		"2023-11-14T23:13:20.5+01:00": "1700000000.500000000", "  17  ": "17.000000000",
		"": "none", "-1": "none", "0001-01-01T00:00:00Z": "none",
		"soon": "bad", "9999999999": "bad", "1e400": "bad", "NaN": "bad", "17000000001234567890": "bad", "9999-01-01T00:00:00Z": "bad",
	} {
		got := "bad"
		if when, ok := parseTime([]byte(written)); ok && when.IsZero() {
			got = "none"
		} else if ok {
			got = fmt.Sprintf("%d.%09d", when.Unix(), when.Nanosecond())
		}
		require.Equal(t, want, got, written)
	}
}

func TestTheEventsBeforeABadOneAreKeptAndItIsNumbered(t *testing.T) {
	r := start(t, "max_event_size: 1KB\nmax_depth: 4")
	const format, indexed = `"Invalid data format","code":6`, `"Error in handling indexed fields","code":15`
	for bad, want := range map[string]string{
		`{"host":"h"}`: `"Event field is required","code":12`, `{"event":" \n"}`: `"Event field cannot be blank","code":13`,
		`{"event":null}`: format, `{"event":true}`: format, `{"event":1,"host":1}`: format, `{"event":1,"index":null}`: format,
		`{"event":1,"time":"soon"}`: format, `{"event":1,"time":{}}`: format, `{"event":1,"level":"info"}`: format, `"bare"`: format,
		`{"event":}`: format, `{"event":1,}`: format, `junk`: format, `{"event":[[[[1]]]]}`: format,
		`{"event":"` + strings.Repeat("x", 1001) + `"}`: format, `{"event":"` + strings.Repeat("x", 100_000) + `"}`: format,
		`{"event":1,"fields":{"a":{}}}`: indexed, `{"event":1,"fields":{"a":[[]]}}`: indexed, `{"event":1,"fields":[]}`: indexed,
	} {
		got := r.Post(events, `{"event":"a"}{"event":"b"}`+bad+`{"event":"c"}`, channel)
		require.Equal(t, `{"text":`+want+`,"invalid-event-number":2}`, got.Body, bad)
		require.Equal(t, http.StatusBadRequest, got.Status)
		require.Contains(t, got.Header.Get(causeHeader), "the 2 events before it were kept")
		require.Equal(t, []string{"a", "b"}, r.Kept())
	}
	require.Equal(t, `{"text":"Incorrect index","code":7,"invalid-event-number":1}`, r.Post(events, `{"event":1,"index":""}`).Body)
	require.Equal(t, `{"text":`+format+`,"invalid-event-number":1}`, r.Post(events, `{"event":"a"}{"event":"cut`).Body)
	require.Equal(t, []string{"a"}, r.Kept())
	for _, empty := range []string{"", " \r\n", "[]", `{"message":"no envelope"}`} {
		require.Equal(t, `{"text":"No data","code":5}`, r.Post(events, empty).Body)
	}

	damaged := httpintest.Gzip(`{"event":"a"}{"event":null}` + strings.Repeat(" ", 200_000))
	require.Equal(t, `{"text":`+format+`}`, r.Post(events, damaged[:len(damaged)-1], "Content-Encoding: gzip").Body)
	require.Empty(t, r.Kept(), "what an unchecked body holds may not be what was sent")
}

func TestNoEventTakesItsNeighboursMetadata(t *testing.T) {
	r := start(t, "")
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var body strings.Builder
		var want, members []string
		var host, fields string
		for i := range 2000 {
			if i == 0 || random.IntN(4) == 0 {
				members, host, fields = []string{`"event":EVENT`}, "", ""
				if random.IntN(2) == 0 {
					members = append(members, `"time":TIME`)
				}
				if n := random.IntN(3); n > 0 {
					members, host = append(members, fmt.Sprintf(`"host":"h%d"`, n)), fmt.Sprint(" host=h", n)
				}
				if n := random.IntN(3); n > 0 {
					members, fields = append(members, fmt.Sprintf(`"fields":{"time":%d}`, n)), fmt.Sprintf(` fields={"time":%d}`, n)
				}
				random.Shuffle(len(members), func(a, b int) { members[a], members[b] = members[b], members[a] })
			}
			text, when := fmt.Sprintf(`{"n":"%d%s"}`, i, strings.Repeat("x", random.IntN(200))), ""
			envelope := "{" + strings.Join(members, ",") + "}"
			if strings.Contains(envelope, "TIME") {
				when = fmt.Sprintf(" time=%d.000000000", i)
			}
			body.WriteString(strings.NewReplacer("EVENT", []string{"", " "}[random.IntN(9)/8]+text, "TIME", fmt.Sprint(i)).Replace(envelope))
			want = append(want, text+when+host+fields)
		}
		require.Equal(t, ok, r.Post(events, body.String()).Body)
		require.Equal(t, want, r.Kept(), "seed %d", seed)
	}
}

func TestRawIsOneEventALineWithTheTimeInItsText(t *testing.T) {
	r := start(t, "timezone: Asia/Tokyo")
	when := time.Now().Add(-time.Hour).Truncate(time.Second)
	stamp, seconds := when.UTC().Add(9*time.Hour).Format(time.DateTime), fmt.Sprintf(" time=%d.000000000", when.Unix())
	const named = " index=i host=h source=a;b sourcetype=t"
	require.Equal(t, ok, r.Post(raw+"/1.0?index=i&host=h&source=a;b&sourcetype=t", "\uFEFFborn 1985-01-01 00:00:00\r\n\n \n"+stamp+" panic\n\tat main").Body)
	require.Equal(t, []string{"born 1985-01-01 00:00:00" + named, stamp + " panic" + seconds + named, "\tat main" + seconds + named}, r.Kept())
	r.Post(raw+"?time=5", stamp)
	require.Equal(t, []string{stamp + " time=5.000000000"}, r.Kept())
	require.Equal(t, `{"text":"No data","code":5}`, r.Post(raw, "\r\n").Body)

	body := fmt.Sprintf(`{"event":{"at":%[1]q}}{"event":%[1]q,"time":7}{"event":"none"}`, stamp)
	for query, first := range map[string]string{"": "", "?auto_extract_timestamp=true": seconds, "?auto_extract_timestamp=false": ""} {
		r.Post(events+query, body)
		require.Equal(t, []string{`{"at":"` + stamp + `"}` + first, stamp + " time=7.000000000", "none"}, r.Kept())
	}
}

func TestTokens(t *testing.T) {
	r := start(t, "tokens: [free]\nscoped_tokens: [{token: web, index: web, indexes: [audit], sourcetype: nginx}]")
	for header, want := range map[string]string{
		"Splunk free": "200 " + ok, "splunk  free": "200 " + ok, "Basic eDpmcmVl": "200 " + ok,
		"":            `401 {"text":"Token is required","code":2}`,
		"free":        `401 {"text":"Invalid authorization","code":3}`,
		"Splunk":      `401 {"text":"Invalid authorization","code":3}`,
		"Splunk FREE": `403 {"text":"Invalid token","code":4}`,
	} {
		got := r.Post(events, `{"event":1}`, "Authorization: "+header)
		require.Equal(t, want, fmt.Sprint(got.Status, " ", got.Body))
	}
	require.Contains(t, r.Post(events+"?token=free", `{"event":1}`, "Authorization: Splunk free").Body, `"code":16`)
	require.Len(t, r.Kept(), 3)
	require.EqualValues(t, 5, r.Intake.Refusals[gateway.Unauthorized].Load())
	require.Equal(t, ok, start(t, "tokens: [free]\nallow_query_token: true").Post(raw+"?token=free", "a").Body)

	const web = "Authorization: Splunk web"
	got := r.Post(events+"?source=q", `{"event":1}{"event":2,"index":"Audit","sourcetype":"own"}{"event":3,"index":"main"}`, web)
	require.Equal(t, `{"text":"Incorrect index","code":7,"invalid-event-number":3}`, got.Body)
	require.Equal(t, []string{"1 index=web source=q sourcetype=nginx", "2 index=Audit source=q sourcetype=own"}, r.Kept())
	require.Equal(t, `{"text":"Incorrect index","code":7}`, r.Post(raw+"?index=main", "a", web).Body)
	require.Empty(t, r.Kept())

	for document, want := range map[string]string{
		"tokens: [a]\nscoped_tokens: [{token: a}]":  "scoped_tokens[0].token: is given twice",
		"scoped_tokens: [{token: a, indexes: [b]}]": "scoped_tokens[0].index: is required",
		"scoped_tokens: [{token: a}]\nauth: none":   "auth: cannot be none",
	} {
		require.ErrorContains(t, config.Load([]byte(document), new(Settings)), want)
	}
}

func TestPathsAndMethods(t *testing.T) {
	r := start(t, "tokens: [a]")
	const missing = `{"text":"The requested URL was not found on this server.","code":404}`
	for request, want := range map[string]string{
		"GET /services/collector/health/1.0": `200  {"text":"HEC is healthy","code":17}`,
		"OPTIONS " + events + "/1.0":         "200 POST,OPTIONS ",
		"GET " + events:                      "405 POST,OPTIONS " + missing,
		"POST /services/collector/health":    "405 GET,HEAD,OPTIONS " + missing,
		"POST /services/collector/s2s":       "404  " + missing,
		"GET /readyz":                        "200  ready\n",
	} {
		method, path, _ := strings.Cut(request, " ")
		got := r.Call(method, path, "")
		require.Equal(t, want, fmt.Sprint(got.Status, " ", got.Header.Get("Allow"), " ", got.Body), request)
	}
}

func TestAnAckIsTrueAtAnyNodeAndOnlyIfItWasGiven(t *testing.T) {
	const tokens, first, second = "tokens: [first, second]", "Authorization: Splunk first", "Authorization: Splunk second"
	giver, other := start(t, tokens), start(t, tokens)
	var reply struct{ AckID int64 }
	require.NoError(t, json.Unmarshal([]byte(giver.Post(events, `{"event":1}`, first, channel).Body), &reply))
	id := reply.AckID
	require.Len(t, giver.Kept(), 1)
	require.Equal(t, id, int64(float64(id)), "JavaScript has to be able to repeat it")
	require.NotContains(t, giver.Post(raw, "a", first, channel).Body, fmt.Sprint(id))

	for _, r := range []*httpintest.Rig{giver, giver, other} {
		got := r.Post(polls, fmt.Sprintf(`{"acks":[%d, 0, %d, %[1]d]}`, id, id+1), first, channel)
		require.Equal(t, fmt.Sprintf(`{"acks":{"0":false,"%d":true,"%d":false}}`, id, id+1), got.Body)
	}
	// A signature is the same everywhere, and senders hold on to ids across an upgrade.
	const known = `{"acks":[4503599806217628]}`
	require.Contains(t, other.Post(polls, known, first, channel).Body, "true")
	require.Contains(t, other.Post(polls, known, second, channel).Body, "false")
	require.Contains(t, other.Post(polls, known, first, otherChannel).Body, "false")
	counted, _ := json.Marshal(map[string][]int{"acks": rand.Perm(50_000)})
	require.Equal(t, 50_000, strings.Count(other.Post(polls, string(counted), first, channel).Body, "false"))

	for _, poll := range []string{"", "{}", `{"acks":[]}`, `{"acks":["1"]}`, `{"acks":[1.5]}`, `{"acks":null}`, `{"acks":[1`} {
		require.Equal(t, `{"text":"Invalid data format","code":6}`, other.Post(polls, poll, first, channel).Body, poll)
	}
	require.Contains(t, other.Post(polls, known, channel).Body, `"code":2`)
}

func TestTheAcksSettingDecidesWhatAChannelDoes(t *testing.T) {
	const malformed = "X-Splunk-Request-Channel: 7"
	for setting, want := range map[string][4]string{
		"auto":  {ok, ok, `"ackId":`, `"acks":`},
		"true":  {`"code":10`, `"code":11`, `"ackId":`, `"acks":`},
		"false": {ok, ok, ok, `"code":14`},
	} {
		r := start(t, "acks: "+setting)
		inQuery := "?channel=" + strings.ToUpper(channel[len(channel)-36:])
		for i, got := range []httpintest.Reply{r.Post(raw, "a"), r.Post(raw, "a", malformed), r.Post(raw+inQuery, "a"), r.Post(polls, `{"acks":[1]}`, channel)} {
			require.Contains(t, got.Body, want[i], setting)
		}
	}
}

func FuzzAReplySaysWhatWasKept(f *testing.F) {
	f.Add(uint8(0), `{"time":1.5,"event":"a\n","fields":{"a":[1]}}{"time":"2e9","event":{"at":"Mar 14 09:26:53 +01:00"},"fields":{"a":[1]}}[{"host":"\u00e9","event":1}]`)
	f.Add(uint8(1), "a\r\n[14/Mar/2026:09:26:53 -0700] b")
	f.Add(uint8(2), `{"acks":[1,-2]}`)
	rigFor := httpintest.Fuzzed[Settings](f, "max_event_size: 1KB\nmax_depth: 8")
	f.Fuzz(func(t *testing.T, path uint8, body string) {
		rig := rigFor(t)
		got := rig.Post([]string{events + "?auto_extract_timestamp=true", raw, polls}[path%3], body, channel)
		var reply struct {
			Code   int
			AckID  int64
			Number int `json:"invalid-event-number"`
		}
		require.NoError(t, json.Unmarshal([]byte(got.Body), &reply))
		if reply.Code == incorrectIndex.number {
			reply.Number--
		}
		kept := rig.TakeAll()
		if require.Less(t, got.Status, 500); reply.AckID > 0 {
			require.NotEmpty(t, kept)
		} else {
			require.Len(t, kept, reply.Number)
		}
		for _, e := range kept {
			require.True(t, e.Kind == event.Text || json.Valid(e.Data), "%q", e.Data)
		}
	})
}
