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

// CreateOnce is the Action of a create whose DocumentID follows from the event's
// content, so that a document which has that id already is the same. It is stored.
const CreateOnce = "create_once"
