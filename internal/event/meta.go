package event

import (
	"bytes"
	"time"
)

// Meta is what a sender said about one event, beside the event itself. Whatever
// it did not say is empty.
type Meta struct {
	Time time.Time
	// Splunk's.
	Host, Source, Sourcetype []byte
	Indexed                  []byte // a flat JSON object: HEC's "fields"
	// Splunk's or Elasticsearch's.
	Index []byte
	// IndexOf is Splunk or Elasticsearch if Index was named in that one's protocol.
	// An index that a step has set is for either.
	IndexOf []byte
	// Elasticsearch's.
	DocumentID, Pipeline []byte
	Action               []byte // of _bulk, such as create or index
	Routing              []byte
	// Fluent's.
	Tag []byte
}

// The values of IndexOf. They are stored, and must not be changed.
var (
	Splunk        = []byte("splunk")
	Elasticsearch = []byte("elasticsearch")
)

// IndexFor returns the index, unless it is another system's.
func (m *Meta) IndexFor(system []byte) []byte {
	if len(m.IndexOf) > 0 && !bytes.Equal(m.IndexOf, system) {
		return nil
	}
	return m.Index
}

// CreateOnce is the Action of a create whose DocumentID follows from the event's
// content, so that a document which has that id already is the same. It is stored.
const CreateOnce = "create_once"
