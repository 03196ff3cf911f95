// Package words writes figures and other people's text for an operator to read.
package words

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Count returns "1 event" or "12,000 events".
func Count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}

var roughTimes = []humanize.RelTimeMagnitude{
	{D: 2 * time.Minute, Format: "%d s", DivBy: time.Second},
	{D: 2 * time.Hour, Format: "%d min", DivBy: time.Minute},
	{D: 2 * humanize.Day, Format: "%d h", DivBy: time.Hour},
	{D: humanize.Year, Format: "%d days", DivBy: humanize.Day},
	{D: humanize.LongTime, Format: "over a year", DivBy: 1},
}

// Seconds returns a length of time in one unit, as in "45 s" or "3 h".
func Seconds(seconds float64) string {
	var start time.Time
	length := time.Duration(min(seconds+0.5, (2*humanize.Year).Seconds()) * float64(time.Second))
	return humanize.CustomRelTime(start, start.Add(length), "", "", roughTimes)
}

// Printable escapes what a terminal would obey or hide, in a way that keeps a JSON string valid.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
