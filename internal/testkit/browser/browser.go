// Package browser drives a headless Chromium that can reach only loopback. It speaks
// the few WebDriver commands that it needs, since client libraries take longer to
// compile than the tests take to run.
package browser

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
	"spillway/loadtest"
)

// Keys that have no character.
const (
	Tab    = "\uE004"
	Enter  = "\uE007"
	Escape = "\uE00C"
)

// Browser is one window.
type Browser struct {
	t   *testing.T
	url string
}

// Start returns a browser that is closed with the test.
func Start(t *testing.T) *Browser {
	addr, err := loadtest.FreeAddr()
	require.NoError(t, err)
	_, port, _ := net.SplitHostPort(addr)
	driver, err := loadtest.StartProcess(t.Context(), exec.Command(testkit.Program(t, "chromedriver"), "--port="+port), nil, func(context.Context) bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	require.NoError(t, err)
	t.Cleanup(driver.Kill)

	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	b := &Browser{t, "http://" + addr + "/session"}
	var session struct{ SessionID string }
	b.send("", `{"capabilities": {"alwaysMatch": {"goog:loggingPrefs": {"browser": "SEVERE"}, "goog:chromeOptions": {"args": `+quote(flags)+`}}}}`, &session)
	b.url += "/" + session.SessionID
	t.Cleanup(func() { b.call(http.MethodDelete, "", "", new(json.RawMessage)) })
	return b
}

func quote[T any](value T) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

func (b *Browser) send(path, body string, result any) { b.call(http.MethodPost, path, body, result) }

func (b *Browser) call(method, path, body string, result any) {
	b.t.Helper()
	request, err := http.NewRequestWithContext(context.Background(), method, b.url+path, strings.NewReader(body))
	require.NoError(b.t, err)
	response, err := (&http.Client{Timeout: 2 * testkit.Patience}).Do(request)
	require.NoError(b.t, err)
	defer response.Body.Close()
	var reply struct{ Value json.RawMessage }
	require.NoError(b.t, json.NewDecoder(response.Body).Decode(&reply))
	require.Equal(b.t, http.StatusOK, response.StatusCode, "%s: %s", body, reply.Value)
	if result != nil {
		require.NoError(b.t, json.NewDecoder(bytes.NewReader(reply.Value)).Decode(result))
	}
}

// Open loads a page.
func (b *Browser) Open(url string) { b.send("/url", `{"url": `+quote(url)+`}`, nil) }

// Resize sets the size of the page's window, in CSS pixels.
func (b *Browser) Resize(width, height int) {
	b.send("/goog/cdp/execute", `{"cmd": "Emulation.setDeviceMetricsOverride", "params": {"width": `+quote(width)+`, "height": `+quote(height)+
		`, "deviceScaleFactor": 1, "mobile": false}}`, nil)
}

// Eval returns the value of a JavaScript expression, as a string.
func (b *Browser) Eval(expression string) (value string) {
	b.t.Helper()
	b.send("/execute/sync", `{"args": [], "script": `+quote("return String("+expression+")")+`}`, &value)
	return value
}

// Shows waits until the element that a selector names has that text.
func (b *Browser) Shows(selector, text string) {
	b.t.Helper()
	testkit.Eventually(b.t, selector+" shows "+text, func() bool {
		return strings.Contains(b.Eval("document.querySelector("+quote(selector)+")?.innerText"), text)
	})
}

// Click clicks, as a mouse would, on the first button or link within a selector whose text begins with label.
func (b *Browser) Click(within, label string) {
	b.t.Helper()
	b.Shows(within, label)
	var element map[string]string
	b.send("/execute/sync", `{"args": [`+quote(within)+`, `+quote(label)+`], "script":
		"return [...document.querySelector(arguments[0]).querySelectorAll('button, a')].find(e => e.checkVisibility() && e.innerText.startsWith(arguments[1]))"}`, &element)
	require.Len(b.t, element, 1, "%s has no %s", within, label)
	for _, id := range element {
		b.send("/element/"+id+"/click", "{}", nil)
	}
}

// Type presses a key for each character, wherever the focus is.
func (b *Browser) Type(keys string) {
	var presses []string
	for _, key := range keys {
		presses = append(presses, `{"type": "keyDown", "value": `+quote(string(key))+`}, {"type": "keyUp", "value": `+quote(string(key))+`}`)
	}
	b.send("/actions", `{"actions": [{"type": "key", "id": "keyboard", "actions": [`+strings.Join(presses, ",")+`]}]}`, nil)
}

// Errors returns what the console has complained of since the last call: exceptions,
// failed requests and breaches of the page's policy.
func (b *Browser) Errors() (messages []string) {
	var entries []struct{ Message string }
	b.send("/se/log", `{"type": "browser"}`, &entries)
	for _, entry := range entries {
		messages = append(messages, entry.Message)
	}
	return messages
}
