package esdest

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"spillway/forwarder"
	"spillway/internal/jsonscan"
	"spillway/internal/render"
)

const maxDetail = 512

// result is one item of a reply.
type result struct {
	Status int
	Error  cause
}

type cause struct {
	Type, Reason, Index string
	Header              struct {
		// Processor is a string or a list of them, on errors of an ingest pipeline.
		Processor present `json:"processor_type"`
	}
	CausedBy *cause `json:"caused_by"`
}

// present is true of a member with any value.
type present bool

func (p *present) UnmarshalJSON([]byte) error {
	*p = true
	return nil
}

// setupFaults come with status 400 as a bad document does, and yet would befall
// every document. Only a reason's start is trusted: its rest may quote the event.
var setupFaults = []struct {
	kind, reason, advice string
	of                   part
}{
	{"index_closed_exception", "", "the index is closed", ofIndex},
	{"cluster_block_exception", "", "the index or the cluster is blocked", ofCluster},
	{"index_creation_exception", "", "the index cannot be created", ofCluster},
	{"validation_exception", "", "the index cannot be created; the cluster may be at its limit of shards", ofCluster},
	{"illegal_argument_exception", "Validation Failed: 1: this action would add", "the cluster is at its limit of shards", ofCluster},
	{"illegal_argument_exception", "no write index is defined for alias", "the alias has no write index", ofIndex},
	{"illegal_argument_exception", "pipeline with id [", "the ingest pipeline does not exist or cannot be loaded", ofPipeline},
}

// These are the setup's fault only if the document is as the destination made it.
var (
	noTimestamp = regexp.MustCompile(`^(documents must contain a single-valued timestamp field|data stream timestamp field \[@timestamp\] is missing)`)
	noIDsHere   = regexp.MustCompile(`^(Document ID is not supported|_id must be unset or set to)`)
)

// judge returns the verdict on the action and document that were sent.
func (s *Settings) judge(r *result, sent []byte) error {
	switch status := r.Status; {
	case status/100 == 2, status == http.StatusNotFound && r.Error.Type == "" && bytes.HasPrefix(sent, []byte(`{"delete"`)):
		return nil
	case status == http.StatusConflict:
		return s.judgeConflict(r, sent)
	case status == http.StatusNotFound && r.Error.Type == "document_missing_exception",
		status == http.StatusInternalServerError && r.Error.isFromPipeline():
		return r.refusal()
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		if advice, of := r.Error.setupFault(sent); advice != "" {
			return r.refusedTarget(of, ": "+advice)
		}
		return r.refusal()
	case status == http.StatusNotFound && r.Error.Type == "index_not_found_exception",
		status == http.StatusForbidden && r.Error.Type == "security_exception":
		return r.refusedTarget(ofIndex, "")
	case status == http.StatusTooManyRequests && r.Error.Type != "cluster_block_exception":
		return &forwarder.Throttled{Cause: r.failure("")} // overload, which more requests would only add to
	}
	return r.failure("")
}

func (s *Settings) judgeConflict(r *result, sent []byte) error {
	switch {
	case !bytes.HasPrefix(sent, []byte(`{"create"`)):
		return r.failure("") // it lost a race with another write
	case s.sendsIDs() && bytes.HasPrefix(sent, []byte(createOurs)):
		return nil // only an earlier try can have had this id
	case s.OnConflict == "ignore":
		return nil
	}
	return r.refusal() // the document that is there may be another
}

// isFromPipeline tells the 500 of a processor that fails on this document, and always will.
func (c *cause) isFromPipeline() bool {
	return c.Type == "fail_processor_exception" || c.Type == "ingest_processor_exception" || bool(c.Header.Processor)
}

func (c *cause) setupFault(sent []byte) (advice string, of part) {
	for ; c != nil; c = c.CausedBy {
		for _, fault := range setupFaults {
			if c.Type == fault.kind && strings.HasPrefix(c.Reason, fault.reason) {
				return fault.advice, fault.of
			}
		}
		switch _, document, _ := bytes.Cut(sent, []byte("\n")); {
		case noTimestamp.MatchString(c.Reason) && render.Member(new(jsonscan.Scanner), document, timestamp) == nil:
			return "a data stream needs @timestamp; set data_stream: true", ofIndex
		case noIDsHere.MatchString(c.Reason) && bytes.HasPrefix(sent, []byte(createOurs)):
			return "this index takes no ids; set document_ids: server", ofIndex
		}
	}
	return "", ofCluster
}

var exceptionName = regexp.MustCompile(`^[a-z0-9_]{1,80}$`)

func (r *result) kind() string {
	if exceptionName.MatchString(r.Error.Type) {
		return r.Error.Type
	}
	return "unnamed_error"
}

// failure leaves out the server's reason, which may quote an event or a user.
func (r *result) failure(advice string) error {
	if r.Error.Index != "" {
		advice = fmt.Sprintf(" in index %.255q%s", r.Error.Index, advice)
	}
	return fmt.Errorf("item status %d, %s%s", r.Status, r.kind(), advice)
}

func (r *result) refusal() *forwarder.Refusal {
	detail := r.Error.Reason
	for c := r.Error.CausedBy; c != nil && len(detail) < maxDetail; c = c.CausedBy {
		detail += ": " + c.Reason
	}
	detail = strings.Clone(strings.ToValidUTF8(detail[:min(len(detail), maxDetail)], ""))
	return &forwarder.Refusal{Status: r.Status, Summary: r.kind(), Detail: detail, BlamesEvents: true}
}
