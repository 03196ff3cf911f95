package event

import "time"

// Meta is what a sender said about one event, beside the event itself. Whatever
// it did not say is empty.
type Meta struct {
	Time time.Time
	// Splunk's.
	Host, Source, Sourcetype []byte
	Indexed                  []byte // a flat JSON object: HEC's "fields"
	// Splunk's or Elasticsearch's.
	Index []byte
	// Elasticsearch's.
	DocumentID, Pipeline []byte
	Action               []byte // of _bulk, such as create or index
	Routing              []byte
	// Fluent's.
	Tag []byte
}
