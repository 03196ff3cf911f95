package hecsource

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"spillway/internal/event"
	"spillway/internal/syslog"
)

// Splunk's MAX_DAYS_AGO and MAX_DAYS_HENCE, past which a date in a text is about something else.
const (
	maxAge  = 2000 * 24 * time.Hour
	maxLead = 2 * 24 * time.Hour
)

// parseTime reads a time since 1970 without rounding, or RFC 3339. Like Splunk's
// senders it takes a number too large for seconds as ms, µs or ns. The time is
// zero if the text is empty or earlier than 1970.
func parseTime(text []byte) (t time.Time, ok bool) {
	if nanos, ok := parseDecimal(text); ok {
		return time.Unix(0, nanos), true
	}
	text = bytes.TrimSpace(text)
	if t, err := time.Parse(time.RFC3339Nano, string(text)); err == nil {
		if t.Unix() < 0 {
			return time.Time{}, true
		}
		return t, t.Unix() < math.MaxInt64/int64(time.Second)
	}
	// Java writes a large double with an exponent. Its shortest form has the digits that were meant.
	number, err := strconv.ParseFloat(string(text), 64)
	if len(text) == 0 || err == nil && number < 0 {
		return time.Time{}, true
	}
	nanos, ok := parseDecimal(strconv.AppendFloat(make([]byte, 0, 32), number, 'f', -1, 64))
	return time.Unix(0, nanos), ok && err == nil
}

// parseDecimal returns nanoseconds for digits with an optional fraction.
func parseDecimal(text []byte) (nanos int64, ok bool) {
	const secondsDigits, mostDigits = 10, 19
	var n uint64
	i := 0
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		n = n*10 + uint64(text[i]-'0')
	}
	if i == 0 || i > mostDigits || i < len(text) && text[i] != '.' {
		return 0, false
	}
	places := 9 - 3*((max(i-secondsDigits, 0)+2)/3)
	for i++; i < len(text); i++ {
		if text[i]-'0' > 9 {
			return 0, false
		}
		if places > 0 {
			n, places = n*10+uint64(text[i]-'0'), places-1
		}
	}
	for ; places > 0; places-- {
		n *= 10
	}
	return int64(n), n <= math.MaxInt64
}

// extractor takes an event's time from its text.
type extractor struct {
	finder    syslog.TimeFinder
	arrival   event.Envelope
	lookahead int
}

func (s *Settings) newExtractor() *extractor {
	return &extractor{arrival: event.Envelope{Received: time.Now(), Zone: string(s.Timezone)}, lookahead: s.TimestampLookahead}
}

// extract returns the zero time if there is none to be believed.
func (x *extractor) extract(text []byte) time.Time {
	t := x.finder.Find(text, x.lookahead, &x.arrival)
	if age := x.arrival.Received.Unix() - t.Unix(); age > int64(maxAge/time.Second) || -age > int64(maxLead/time.Second) {
		return time.Time{}
	}
	return t
}
