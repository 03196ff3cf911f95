package rehearsal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"

	"spillway/internal/operate"
)

// Expectation is a Result of which only the members that are set count.
type Expectation struct {
	Line         int                         `json:"line"`
	Routes       []string                    `json:"routes"`
	Destinations map[string]expectedDelivery `json:"destinations"`
	Filtered     []string                    `json:"filtered"`
	Errors       []string                    `json:"errors"`
}

type expectedDelivery struct {
	Event json.RawMessage `json:"event"`
	Text  *string         `json:"text"`
	Meta  *operate.Meta   `json:"meta"`
	// DeadLetter always counts, so that one does not pass for a delivery.
	DeadLetter string `json:"dead_letter"`
}

// ReadExpectations refuses a member that it does not know, which would check nothing.
func ReadExpectations(r io.Reader) ([]Expectation, error) {
	objects, err := ReadSamples(r, JSON)
	if err != nil {
		return nil, err
	}
	expectations := make([]Expectation, len(objects))
	for i, object := range objects {
		decoder := json.NewDecoder(bytes.NewReader(object.Data))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&expectations[i]); err != nil {
			return nil, fmt.Errorf("line %d: %w; a line has routes, destinations, filtered and errors, as --json prints them", object.Line, err)
		}
	}
	return expectations, nil
}

// Differences returns a line for each way in which got is not as expected.
func (want Expectation) Differences(got Result) (lines []string) {
	differ := func(what string, wanted, actual any) {
		lines = append(lines, fmt.Sprintf("%s: expected %s, got %s", what, Encode(wanted), Encode(actual)))
	}
	compare := func(what string, wanted, actual []string) {
		if wanted != nil && !slices.Equal(wanted, actual) {
			differ(what, wanted, actual)
		}
	}
	compare("routes", want.Routes, got.Routes)
	if want.Destinations != nil {
		compare("destinations", sortedKeys(want.Destinations), sortedKeys(got.Destinations))
	}
	slices.Sort(want.Filtered)
	compare("filtered", want.Filtered, got.Filtered)
	compare("errors", want.Errors, got.Errors)
	for _, name := range sortedKeys(want.Destinations) {
		wanted := want.Destinations[name]
		actual, gets := got.Destinations[name]
		if gets && wanted.Event != nil && !reflect.DeepEqual(decode(wanted.Event), decode(actual.Event)) {
			differ(name, wanted.Event, actual.Event)
		}
		if gets && wanted.Text != nil && *wanted.Text != actual.Text {
			differ(name+", text", wanted.Text, actual.Text)
		}
		if gets && wanted.Meta != nil && !bytes.Equal(Encode(wanted.Meta), Encode(actual.Meta)) {
			differ(name+", meta", wanted.Meta, actual.Meta)
		}
		if gets && wanted.DeadLetter != actual.DeadLetter {
			differ(name+", dead_letter", wanted.DeadLetter, actual.DeadLetter)
		}
	}
	return lines
}

func sortedKeys[V any](m map[string]V) []string {
	return append([]string{}, slices.Sorted(maps.Keys(m))...)
}

// decode keeps the digits of numbers.
func decode(valid json.RawMessage) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(valid))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

// Encode returns a Result, or a part of one, as a line of JSON without its ending.
func Encode(value any) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // results hold nothing that JSON lacks
	return bytes.TrimSpace(line.Bytes())
}
