package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/admin"
	"spillway/internal/testkit"
	"spillway/internal/testkit/browser"
)

func TestThePageThroughAnOutageAndARecovery(t *testing.T) {
	t.Parallel()
	s, picky := newSite(t), newPicky(t)
	behind, err := url.Parse(picky.URL)
	require.NoError(t, err)
	var away atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if away.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			httputil.NewSingleHostReverseProxy(behind).ServeHTTP(w, r)
		}
	}))
	defer front.Close()
	s.adminToken = "sesame"
	node := s.start("admin: {listen: $ADMIN, token: sesame}\n" + usualSources + "destinations: {out: {type: http, endpoints: [{url: " + front.URL + "}]}}")
	page := browser.Start(t)
	page.Resize(1280, 900)
	page.Open("http://operator:sesame@" + s.admin + "/")
	page.Shows("#verdict", "Nothing is being lost, and nothing is stuck")
	page.Shows(".destination", "flowing")
	page.Errors() // of the challenge for the token
	confirm := func(within, deed, question string) {
		t.Helper()
		page.Click(within, deed)
		page.Shows("dialog[open]", question)
		page.Click("dialog[open]", deed)
	}

	away.Store(true)
	s.postAll(eventsOfKind("fine", 1200))
	page.Shows("#verdict", "out is down")
	page.Shows(".destination", "1,200 events queued")
	page.Shows("#endpoints", "HTTP 503")
	away.Store(false)
	page.Shows("#verdict", "nothing is stuck")
	page.Shows("#ledger", "Delivered\n1,200")
	require.Equal(t, "2", page.Eval(`document.querySelectorAll('.chart canvas').length`))

	// Markup stays text, and a number keeps its digits.
	const markup = `{"kind":"huge","id":12345678901234567890,"note":"<img src=x onerror=alert(1)><script>alert(2)</script>"}`
	page.Eval(`document.querySelector('#tap input').focus()`)
	page.Type(`kind == "huge"` + browser.Enter)
	page.Shows("#tap", "atching for events")
	s.postAll(eventsOfKind("fine", 1), []string{markup})
	page.Shows("#tap .events", markup)
	require.Equal(t, "1", page.Eval(`document.querySelectorAll('#tap .events li').length`))
	page.Click("#tap", "Stop")
	page.Click("#tap", "Start")
	page.Shows("#tap", "atching for events")
	s.postAll(slices.Repeat([]string{`{"kind":"huge"}`}, 11))
	page.Shows("#tap", "topped after 10 events")
	s.untilDead(12)
	page.Shows("#dead-letters table", "Too Large\t12")
	page.Click("#dead-letters table", "Browse")
	page.Shows("#dead-letters .events", markup)
	page.Shows("#dead-letters .events", `no\u001b[2J`)
	require.Equal(t, "0", page.Eval(`document.querySelectorAll('main img, main script').length`))
	picky.mended.Store(true)
	confirm("#dead-letters table", "Replay", "Replay 12 dead letters of out?")
	page.Shows("#dead-letters", "Replayed 12 dead letters.")
	testkit.Eventually(t, "it is delivered", func() bool { return len(picky.taken()) == 1213 })

	// By keyboard alone, where the first choice of a question is to leave things be.
	page.Eval(`document.getElementById('detail').focus()`)
	page.Type(browser.Tab + browser.Enter)
	page.Shows("dialog[open]", "Pause out?")
	page.Type(browser.Enter)
	require.Equal(t, "null", page.Eval(`document.querySelector('dialog[open]')`))
	require.False(t, s.out().Paused)
	page.Type(browser.Enter + browser.Tab + browser.Enter)
	page.Shows(".destination", "paused")
	s.postAll(eventsOfKind("fine", 7))
	page.Shows(".destination", "7 events queued")
	confirm(".heading", "Clear queue", "7 queued events will never be delivered")
	page.Shows("#detail", "Dropped 7 events.")
	confirm(".heading", "Resume", "Resume out?")
	s.untilLedger("out", "it flows", func(d admin.Destination) bool { return d.State == admin.Flowing && d.Cleared == 7 })

	page.Resize(360, 740)
	for _, place := range [][2]string{{"web", "Top senders"}, {"out", "Ledger"}} {
		page.Click(".flow", place[0])
		page.Shows("#detail", place[1])
		testkit.Eventually(t, "it fits a phone", func() bool { return page.Eval(`document.documentElement.scrollWidth <= innerWidth`) == "true" })
	}
	page.Eval(`location.hash = 'node'`)
	page.Shows("#detail", "Broker (embedded)")
	light := page.Eval(`getComputedStyle(document.body).backgroundColor`)
	page.Eval(`document.getElementById('theme').focus()`)
	page.Type("d")
	testkit.Eventually(t, "it is dark", func() bool { return page.Eval(`getComputedStyle(document.body).backgroundColor`) != light })

	require.Empty(t, page.Errors())
	require.Equal(t, "0", page.Eval(fmt.Sprintf(`performance.getEntriesByType('resource').filter(r => new URL(r.name).host != %q).length`, s.admin)))
	node.Kill()
	page.Shows("#stale", "The node does not answer")
}
