package syslog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/event"
)

func TestFindingATimeInText(t *testing.T) {
	env := &event.Envelope{Received: time.Date(2026, 3, 20, 0, 0, 0, 0, time.UTC), Zone: "Europe/Berlin"}
	for text, want := range map[string]string{
		`2026-03-14T09:26:53.5Z up`:                                      "2026-03-14T09:26:53.5Z",
		`{"level":"info","ts":"2026-03-14T09:26:53+02:00"}`:              "2026-03-14T07:26:53Z",
		`192.0.2.1 - - [14/Mar/2026:09:26:53 -0700] "GET / "`:            "2026-03-14T16:26:53Z",
		`INFO 2026-03-14 09:26:53,120 [main] up`:                         "2026-03-14T08:26:53.12Z",
		`<13>Mar 14 09:26:53 box su: up`:                                 "2026-03-14T08:26:53Z",
		`[Sat Mar 14 09:26:53.25 2025] up`:                               "2025-03-14T08:26:53.25Z",
		`at="Sat, 14 Mar 2026 09:26:53 GMT"`:                             "2026-03-14T09:26:53Z",
		`2026/02/30 09:26:53 then 2026/03/01 09:26:53`:                   "2026-03-01T08:26:53Z",
		`x2026-03-14T09:26:53Z 03/04/2026 09:26:53`:                      "",
		`only a clock 09:26:53, and then a date on 2026-03-14`:           "",
		`past the first forty bytes of the text is 2026-03-14T09:26:53Z`: "",
	} {
		got := ""
		if found := new(TimeFinder).Find([]byte(text), 40, env); !found.IsZero() {
			got = found.UTC().Format(time.RFC3339Nano)
		}
		require.Equal(t, want, got, text)
	}
}
