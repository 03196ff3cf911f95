package steps

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"slices"

	"github.com/cespare/xxhash/v2"

	"spillway/internal/config"
	"spillway/internal/event"
	"spillway/internal/fields"
)

// Sample keeps a share of events. With By, it keeps all or none of those that agree in
// these fields, on every node and in every release.
type Sample struct {
	OneIn int           `yaml:"one_in" required:"true" min:"1" shorthand:"true"`
	By    []fields.Path `yaml:"by" single:"true"`
}

func (s *Sample) newAction(name string) action {
	var digest xxhash.Digest
	var values []byte
	seed := xxhash.Sum64String(name) // so that one sample of another is not the same events
	return actionFunc(func(d *fields.Doc) error {
		digest.Reset()
		if !hashFields(&digest, d, s.By, &values) {
			id := d.ID()
			digest.ResetWithSeed(seed)
			_, _ = digest.Write(id[:]) // a hash never fails
		}
		if digest.Sum64()%uint64(s.OneIn) != 0 {
			return errFiltered
		}
		return nil
	})
}

// hashFields tells where each value ends and which are absent, and reports whether any is not.
func hashFields(h hash.Hash, d *fields.Doc, paths []fields.Path, scratch *[]byte) (found bool) {
	for i := range paths {
		value := d.Get(&paths[i])
		text, length := d.Text(value), uint64(0)
		if value.Type() != fields.Null {
			found, length = true, uint64(len(text))+1
		}
		*scratch = binary.BigEndian.AppendUint64((*scratch)[:0], length)
		h.Write(*scratch)
		h.Write(text)
	}
	return found
}

// Fingerprint sets a field to a hash of others, or of the whole event.
type Fingerprint struct {
	Of   []fields.Path `yaml:"of" single:"true"`
	Into Target        `yaml:"into" default:"meta.id"`
	Key  config.Secret `yaml:"key"`
}

// hashSize is the part of a SHA-256 that is written.
const hashSize = 16

var (
	errNothingToHash = errors.New("all the fields that it is of are absent")
	idPath           = fields.MustPath("meta.id")
	actionPath       = fields.MustPath("meta.action")
	truncatedPath    = fields.MustPath("meta.truncated")

	// distinctions is what tells apart events with the same bytes. Ids outlive releases, so it is fixed.
	distinctions = []fields.Path{
		fields.MustPath("host"), fields.MustPath("meta.time"), fields.MustPath("meta.host"), fields.MustPath("meta.splunk_source"),
		fields.MustPath("meta.sourcetype"), fields.MustPath("meta.fields"), fields.MustPath("meta.tag"), idPath,
	}
)

func newHash(key config.Secret) hash.Hash {
	if key == "" {
		return sha256.New()
	}
	return hmac.New(sha256.New, []byte(key))
}

func (f *Fingerprint) newAction(string) action {
	h, isID := newHash(f.Key), f.Into.Equal(&idPath)
	once, set := fields.Text([]byte(event.CreateOnce)), (*fields.Doc).Set
	if slices.ContainsFunc(f.Of, func(p fields.Path) bool { return p.Equal(&f.Into.Path) }) {
		set = (*fields.Doc).Disguise
	}
	var scratch []byte
	return actionFunc(func(d *fields.Doc) error {
		if h.Reset(); len(f.Of) > 0 && !hashFields(h, d, f.Of, &scratch) {
			return errNothingToHash
		}
		// What is left of a key that lacks a part would give different events one id.
		if len(f.Of) == 0 || isID && anyUnknown(d, f.Of) {
			hashEvent(h, d, &scratch)
		}
		if isID {
			switch string(d.Text(d.Get(&actionPath))) {
			case "update", "delete":
				return nil // its id says which document is meant
			case "", "create":
				_ = d.Set(&actionPath, once) // text is never refused
			}
		}
		scratch = h.Sum(scratch[:0])
		return set(d, &f.Into.Path, fields.Text(d.Keep(hex.AppendEncode(d.Spare(), scratch[:hashSize]))))
	})
}

func anyUnknown(d *fields.Doc, paths []fields.Path) bool {
	for i := range paths {
		if text := d.Text(d.Get(&paths[i])); len(text) == 0 || string(text) == "-" {
			return true
		}
	}
	return false
}

// hashEvent leaves out only what differs when a sender repeats an event: its arrival and its id.
func hashEvent(h hash.Hash, d *fields.Doc, scratch *[]byte) {
	hashFields(h, d, distinctions, scratch)
	if d.Text(d.Get(&truncatedPath))[0] == 't' { // it may differ from another in what is missing
		id := d.ID()
		*scratch = append((*scratch)[:0], id[:]...)
		h.Write(*scratch)
	}
	h.Write(d.Text(d.Whole()))
}
