package hecsource

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"

	"spillway/gateway/httpin"
	"spillway/internal/config"
	"spillway/internal/jsonscan"
)

// An ack id is given only for what is durable, and is its own receipt:
//
//	1 | serial number (27 bits) | signature of token, channel and serial number (25 bits)
//
// So no channel is remembered, and an id is true at any node that has the token and
// after any restart. The leading 1 keeps clear of the ids that Splunk counts from 0,
// and 53 bits are exact in JavaScript. This is stored by senders: do not change it.
const (
	signatureBits = 25
	serialBits    = 27
	serialMark    = 1 << serialBits
)

type ackIDs struct{ serial atomic.Uint64 }

// newAckIDs starts anywhere, so that nodes behind one address give different ids.
func newAckIDs() *ackIDs {
	var ids ackIDs
	ids.serial.Store(rand.Uint64())
	return &ids
}

func (ids *ackIDs) issue(s *sender) int64 { return s.signer().sign(ids.serial.Add(1)) }

// signer is a token's digest, a channel, and room for a serial number.
type signer [sha256.Size + 16 + 8]byte

func (s *sender) signer() *signer {
	var key signer
	digest := config.DigestOf(string(s.scope.Token.Secret()))
	copy(key[copy(key[:], digest[:]):], s.channel[:])
	return &key
}

func (key *signer) sign(serial uint64) int64 {
	serial = serial%serialMark | serialMark
	binary.BigEndian.PutUint64(key[len(key)-8:], serial)
	signature := sha256.Sum256(key[:])
	return int64(serial<<signatureBits | binary.BigEndian.Uint64(signature[:])>>(64-signatureBits))
}

func (key *signer) issued(id int64) bool { return key.sign(uint64(id)>>signatureBits) == id }

func (c *collector) answerPoll(r *httpin.Request) (httpin.Reply, error) {
	s, err := c.admit(r.HTTP)
	switch {
	case err != nil:
		return httpin.Reply{}, err
	case c.Acks == "false":
		return httpin.Reply{}, ackDisabled.because("this source has acks: false")
	case !s.wantsAcks:
		return httpin.Reply{}, errNoChannel()
	}
	ids, err := readPoll(r, c.HTTP.MaxDepth)
	if err != nil {
		return httpin.Reply{}, err
	}
	reply := r.NewScratch()
	if err := reply.Reserve(len(`{"acks":{}}`) + len(ids)*len(`"-9223372036854775808":false,`)); err != nil {
		return httpin.Reply{}, err
	}
	body, key := reply.Bytes, s.signer()
	body = append(body, `{"acks":{`...)
	for _, id := range ids {
		body = append(strconv.AppendInt(append(body, '"'), id, 10), '"', ':')
		body = append(strconv.AppendBool(body, key.issued(id)), ',')
	}
	return httpin.Reply{Status: http.StatusOK, ContentType: contentType, Body: append(body[:len(body)-1], "}}"...)}, nil
}

// readPoll returns at least one id, and none twice.
func readPoll(r *httpin.Request, maxDepth int) (ids []int64, err error) {
	text, err := r.Text()
	if err != nil {
		return nil, err
	}
	body, err := r.ReadAll(text)
	if err != nil {
		return nil, err
	}
	defer r.Hold.Free(body)
	most := len(body) / len("0,")
	if err := r.Hold.Take(8 * most); err != nil {
		return nil, err
	}
	if ids = parsePoll(make([]int64, 0, most), httpin.TrimLine(body), maxDepth); len(ids) == 0 {
		return nil, invalidFormat.because(`a poll is {"acks":[ID, ..]} with whole numbers`)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func parsePoll(ids []int64, body []byte, maxDepth int) []int64 {
	var scanner jsonscan.Scanner
	var list []byte
	if _, _, err := scanner.Value(body, maxDepth); err != nil {
		return nil
	}
	_, _ = scanner.Members(body, func(key, value []byte) bool { // any other value has no list
		if string(key) == "acks" {
			list = value
		}
		return true
	})
	var bad error
	if _, err := scanner.Elements(list, func(value []byte) bool {
		var id int64
		id, bad = strconv.ParseInt(string(value), 10, 64)
		ids = append(ids, id)
		return bad == nil
	}); err != nil || bad != nil {
		return nil
	}
	return ids
}
