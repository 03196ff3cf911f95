package main

import (
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/admin"
	"spillway/internal/testkit"
	"spillway/loadtest"
)

// secrets writes events that hold a secret in every way that it can be written.
type secrets struct{ *rand.Rand }

// Each secret has a part that nothing else has, whatever its spelling.
var (
	patterned = []string{"4539578763621486", "4539 5787 6362 1486", "4539-5787-6362-1486", "wombat@quokka.example", "198.51.100.77", "tok_numbat42"}
	traces    = regexp.MustCompile(`(?i)5787.?6362|wombat|quokka|198\.51|numbat|hunter`)
)

func (s secrets) pick(from ...string) string { return from[s.IntN(len(from))] }

func (s secrets) escaped(format, secret string) string {
	var text strings.Builder
	for _, c := range secret {
		if s.IntN(4) == 0 {
			fmt.Fprintf(&text, format, c)
		} else {
			text.WriteRune(c)
		}
	}
	return text.String()
}

// text may go in a line, in a JSON string and in structured data.
func (s secrets) text() string {
	secret := s.pick(patterned...)
	secret = s.pick(secret, secret, s.escaped(`\u%04x`, secret), s.escaped(`\\u%04X`, secret), s.escaped("%%%02X", secret))
	return s.pick("", "paid ", "\xff ", `\"`, "é=", "a\\n ") + secret + s.pick("", " ok", `\"`, " \xfe", ";")
}

func (s secrets) json(depth int) string {
	switch n := s.IntN(5); {
	case depth > 0 && n < 2:
		return fmt.Sprintf(`{"%s":%s,%s"k":%s}`, s.pick("a", s.text()), s.json(depth-1), s.pick("", "\n "), s.json(depth-1))
	case depth > 0 && n == 2:
		return "[" + s.json(depth-1) + "," + s.json(depth-1) + "]"
	case n == 3:
		return patterned[0]
	}
	return `"` + s.text() + `"`
}

func (s secrets) object() string {
	password := s.pick(`"password":"hunter2"`, `"pass\u0077ord":{"x":"hunter2"}`, `"user":[{"password":"hunter2"}]`, `"user.password":"hunter2"`)
	return fmt.Sprintf(`{"n":"%s",%s,"v":%s,%[2]s}`, s.pick("1", s.text()), password, s.json(3))
}

func (s secrets) line() string {
	return s.text() + s.pick(" ", " password=hunter2 ", ` password="a hunter" `) + s.text()
}

func (s secrets) syslog() string {
	host := s.pick("web1", "198.51.100.77")
	return s.pick("<13>May  5 07:08:09 "+host+" app[1]: ", `<13>1 - `+host+` app - - [auth@1 password="hunter2" v="`+s.text()+`"] `, "") + s.line()
}

// plainest takes off base64 and all layers of escapes, and keeps each layer.
func plainest(text string) string {
	for _, match := range regexp.MustCompile(`_base64_*":"([^"]*)"`).FindAllStringSubmatch(text, -1) {
		raw, _ := base64.StdEncoding.DecodeString(match[1])
		text += string(raw)
	}
	return text + regexp.MustCompile(`(\\+u00|%)[[:xdigit:]]{2}`).ReplaceAllStringFunc(text, func(escape string) (c string) {
		_, _ = fmt.Sscanf(escape[len(escape)-2:], "%x", &c)
		return c
	})
}

// transcript is a destination of any protocol over HTTP or TCP that keeps what it gets.
type transcript struct {
	mu  sync.Mutex
	got strings.Builder
}

func (r *transcript) Write(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.got.Write(b)
}

func (r *transcript) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.got.String()
}

func (r *transcript) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	_, _ = r.Write(body)
	items := strings.Repeat(`{"create":{"status":201}},`, strings.Count(string(body), "\n")/2)
	fmt.Fprintf(w, `{"text":"Success","code":0,"errors":false,"items":[%s]}`, strings.TrimSuffix(items, ","))
}

func (r *transcript) serveTCP(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func(conn net.Conn) { _, _ = io.Copy(r, conn); _ = conn.Close() }(conn)
		}
	}()
	return listener.Addr().String()
}

func TestNoSecretReachesAFileOrADestination(t *testing.T) {
	t.Parallel()
	const seed, each = 7, 100
	s, random := newSite(t), secrets{rand.New(rand.NewPCG(seed, 0))}
	var hec, search, siem, log transcript
	hecServer, searchServer := httptest.NewServer(&hec), httptest.NewServer(&search)
	defer hecServer.Close()
	defer searchServer.Close()
	hecSource, err := loadtest.FreeAddr()
	require.NoError(t, err)
	cmd := exec.Command(binary, "run", "-c", s.configure(usualAdmin+`
sources: {web: {type: http, listen: $HTTP}, net: {type: syslog, listen: $SYSLOG}, hec: {type: splunk_hec, listen: '`+hecSource+`'}}
routes:
  - to: [out, held, splunk, search, siem]
    steps:
      - {convert: {n: int}, on_error: dead_letter}
      - {parse: kv, if: 'message contains "password="'}
      - {set: {copy: "{{ v }}"}, if: 'v != nil and meta.size % 2 == 0'}
      - remove: [password, user.password, structured_data.auth@1.password]
destinations:
  out:
    type: file
    path: $DIR/out.ndjson
    queue: &plain {compression: none}
    steps: &masks
      - mask: {pattern: [card, email]}
      - {mask: {pattern: ipv4, hash_key: k}, if: 'n > 0'}
      - mask: {regex: 'tok_\w+', with: gone}
  held:   {type: stdout, queue: *plain, steps: *masks}
  splunk: {type: splunk_hec, token: t, acks: false, compression: none, endpoints: [{url: '`+hecServer.URL+`'}], queue: *plain, steps: *masks}
  search: {type: elasticsearch, index: logs, compression: none, endpoints: [{url: '`+searchServer.URL+`'}], queue: *plain, steps: *masks}
  siem:   {type: syslog, endpoints: [{url: 'tcp://`+siem.serveTCP(t)+`'}], queue: *plain, steps: *masks}
`))
	cmd.Stderr = &log
	s.launch(cmd)
	s.operate("queue", "pause", "held")

	var objects, texts, messages, envelopes strings.Builder
	for range each {
		fmt.Fprintln(&objects, random.pick(random.object(), random.object(), `"`+random.text()+`"`))
		fmt.Fprintln(&texts, random.line())
		fmt.Fprintln(&messages, "<13>"+strings.TrimPrefix(random.syslog(), "<13>"))
		fmt.Fprintf(&envelopes, `{"host":"%s","source":"%s","fields":{"%s":["%s"]},"event":%s}`, random.text(), random.text(), random.text(), random.text(), random.object())
	}
	require.Greater(t, len(traces.FindAllString(plainest(objects.String()), -1)), 2*each)
	s.post(objects.String())
	s.post(texts.String(), "Content-Type: text/plain")
	code, reply, err := call(t.Context(), http.MethodPost, "http://"+hecSource+"/services/collector/event", strings.NewReader(envelopes.String()))
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, code, reply)
	conn, err := net.Dial("tcp", s.syslog)
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, messages.String())
	require.NoError(t, err)
	for _, name := range []string{"out", "splunk", "search", "siem"} {
		s.untilLedger(name, name+" has all", func(d admin.Destination) bool { return d.Delivered+d.DeadLettered == 4*each })
	}
	testkit.Eventually(t, "the syslog sink has read all", func() bool { return int64(strings.Count(siem.String(), "<1")) >= s.out().Delivered })

	_, status := s.get(s.admin, "/api/status")
	places := map[string]string{
		"Splunk": hec.String(), "Elasticsearch": search.String(), "syslog": siem.String(), "status": status,
		"the queue": s.operate("queue", "cat", "held", "--envelope"), "the dead letters": s.operate("dlq", "export", "out"),
	}
	for place, text := range places {
		require.Greater(t, len(text), 10*each, place)
	}
	places["the log"] = log.String()
	require.NoError(t, filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(path); err == nil && entry.Name() != "spillway.yaml" {
			places[path] = string(content)
		}
		return nil
	}))
	for place, text := range places {
		text = plainest(text)
		if at := traces.FindStringIndex(text); at != nil {
			t.Errorf("seed %d: %s has %q", seed, place, text[max(at[0]-200, 0):min(at[1]+100, len(text))])
		}
	}
}
