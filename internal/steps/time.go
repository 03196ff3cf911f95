package steps

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/itchyny/timefmt-go"

	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/fields"
	"spillway/internal/syslog"
)

// Time reads when an event happened from one of its fields.
type Time struct {
	From    fields.Path  `yaml:"from" required:"true" shorthand:"true"`
	Formats []timeFormat `yaml:"formats" single:"true"`
	Zone    zone         `yaml:"zone" default:"UTC"`
	Into    []Target     `yaml:"into" single:"true"`
}

// Check implements config.Checker.
func (t *Time) Check(*config.Check) {
	if len(t.Formats) == 0 {
		t.Formats = []timeFormat{{}}
	}
	if len(t.Into) == 0 {
		t.Into = []Target{{fields.MustPath("meta.time")}, {fields.MustPath("@timestamp")}}
	}
}

type zone struct{ *time.Location }

// UnmarshalText implements encoding.TextUnmarshaler.
func (z *zone) UnmarshalText(text []byte) (err error) {
	var name config.Zone
	if err = name.UnmarshalText(text); err == nil {
		z.Location, err = time.LoadLocation(string(name))
	}
	return err
}

// timeFormat is a layout of strptime or a unit since 1970. The zero value is any usual spelling.
type timeFormat struct {
	layout   string
	yearless bool
	unit     time.Duration
}

var namedFormats = map[string]timeFormat{
	"auto": {}, "iso8601": {}, "rfc3339": {},
	"unix": {unit: time.Second}, "unix_ms": {unit: time.Millisecond}, "unix_us": {unit: time.Microsecond}, "unix_ns": {unit: time.Nanosecond},
}

const accessLogLayout = "%d/%b/%Y:%H:%M:%S %z"

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *timeFormat) UnmarshalText(text []byte) error {
	var named bool
	if *f, named = namedFormats[strings.ToLower(string(text))]; named {
		return nil
	}
	f.layout = string(text)
	if strings.Contains(f.layout, "%Z") {
		return errors.New("a zone's name can mean several zones; use %z, or the name as plain text and zone")
	}
	sample := time.Date(2031, 11, 24, 13, 14, 15, 0, time.UTC)
	read, err := timefmt.Parse(timefmt.Format(sample, f.layout), f.layout)
	if err != nil || read.YearDay() != sample.YearDay() {
		return errors.New("must be auto, unix, unix_ms, unix_us, unix_ns, or a layout of strptime with a day, such as %d.%m.%Y %H:%M:%S")
	}
	f.yearless = read.Year() != sample.Year()
	return nil
}

type timeReader struct {
	*Time
	finder   syslog.TimeFinder
	envelope event.Envelope
	failure  error
}

func (t *Time) newAction(string) action {
	return &timeReader{Time: t, envelope: event.Envelope{Zone: t.Zone.String()}, failure: fault{&t.From, "is absent, or in none of the formats"}}
}

func (r *timeReader) apply(d *fields.Doc) (failure error) {
	const longest = 128
	d.NoteSpent(&r.From)
	text := bytes.TrimSpace(d.Text(d.Get(&r.From)))
	if r.envelope.Received = d.Envelope().Received; len(text) == 0 {
		return r.failure
	}
	for _, format := range r.Formats {
		// Others could not be stored.
		if t := r.read(format, text[:min(len(text), longest)]); time.Unix(0, t.UnixNano()).Equal(t) {
			value := d.TimeValue(t)
			for i := range r.Into {
				failure = cmp.Or(failure, d.Set(&r.Into[i].Path, value))
			}
			return failure
		}
	}
	return r.failure
}

// read returns the zero time for text in another format.
func (r *timeReader) read(f timeFormat, text []byte) time.Time {
	switch {
	case f.unit != 0:
		return sinceEpoch(text, f.unit)
	case f.yearless:
		return r.inNearestYear(f.layout, text)
	case f.layout != "":
		return r.parse(f.layout, string(text))
	}
	var t time.Time
	if whole, _, _ := bytes.Cut(text, []byte(".")); allDigits(whole) {
		return sinceEpoch(text, unitsByDigits[min(len(whole), len(unitsByDigits)-1)])
	} else if len(text) > 11 && text[2] == '/' && text[11] == ':' {
		return r.parse(accessLogLayout, string(text))
	} else if len(text) > 10 && text[10] == 'T' && t.UnmarshalText(text) == nil {
		return t
	}
	return r.finder.Find(text, len("Wednesday, 1"), &r.envelope)
}

// unitsByDigits tells the times from 2001 to 2286 apart. Any other number is not guessed at.
var unitsByDigits = [21]time.Duration{10: time.Second, 13: time.Millisecond, 16: time.Microsecond, 19: time.Nanosecond}

func (r *timeReader) parse(layout, text string) time.Time {
	t, err := timefmt.ParseInLocation(text, layout, r.Zone.Location)
	if err != nil || t.Day() <= 3 && hasLostDay(text, timefmt.Format(t, layout)) {
		return time.Time{}
	}
	return t
}

// hasLostDay tells a day that its month lacks, which the library carries into the next.
func hasLostDay(text, rewritten string) bool {
	return slices.ContainsFunc([]string{"29", "30", "31"}, func(day string) bool { return strings.Count(text, day) > strings.Count(rewritten, day) })
}

func (r *timeReader) inNearestYear(layout string, text []byte) (nearest time.Time) {
	arrival := r.envelope.Received
	for year := arrival.Year() - 1; year <= arrival.Year()+1; year++ {
		if t := r.parse("%Y "+layout, strconv.Itoa(year)+" "+string(text)); t.Sub(arrival).Abs() < nearest.Sub(arrival).Abs() {
			nearest = t
		}
	}
	return nearest
}

// sinceEpoch keeps all the digits that a float would round.
func sinceEpoch(text []byte, unit time.Duration) time.Time {
	whole, fraction, hasFraction := bytes.Cut(text, []byte("."))
	n, err := strconv.ParseInt(string(whole), 10, 64)
	if unit == 0 || err != nil || n < 0 || n > (1<<63-1)/int64(unit)-1 || hasFraction && !allDigits(fraction) {
		return time.Time{}
	}
	nanos := n * int64(unit)
	for _, digit := range fraction {
		unit /= 10
		nanos += int64(digit-'0') * int64(unit)
	}
	return time.Unix(0, nanos)
}
