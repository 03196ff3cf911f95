package hecdest

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"spillway/forwarder"
)

// maxCookies is far more than load balancers set. A jar has no limit of its own.
const maxCookies = 32

var (
	errRenumbered = errors.New("an ack id came twice: the indexer restarted, or a load balancer lacks sticky sessions")
	errAmbiguous  = errors.New("an ack may be that of a request whose reply was lost")
)

// channel is the acks that an indexer owes under one GUID.
//
// An indexer that restarts counts from 0 again, and says nothing. Its "true" for a
// new request must never finish a lost one with the same id. So:
//   - an id that does not rise, or comes twice, fails all that is outstanding;
//   - a "true" counts only once the requests that were under way have shown their ids;
//   - a request that got no reply retires the channel, and casts doubt on the ids it could have had.
type channel struct {
	guid    string
	cookies *cookiejar.Jar
	// opener lets one request go at a time until one is accepted: the others need its cookie.
	opener chan struct{}

	mu         sync.Mutex
	opened     bool
	retired    error   // why it takes no more requests
	void       bool    // none of its ids can be trusted
	begun      int64   // requests
	underWay   []int64 // their numbers, rising
	highest    int64   // id
	numbered   int64   // requests that have an id, or may have
	unanswered bool
	owed       map[int64]*debt
	indexed    []int64 // the owed ids that were called true, oldest first
	polled     bool
	cookieIDs  [][3]string // of all that the jar has been given
}

type debt struct {
	forwarder.Confirmation
	since time.Time
	// after is 0 until the id is called true, and then the number of the last request begun.
	after int64
}

// uncounted is beyond any id that Splunk counts up to. Those of a splunk_hec source
// are higher, come in any order from nodes that share an address, and are never wrong.
const uncounted = 1 << 52

type request struct {
	number, floor int64 // its id has to be above floor
	isOpener      bool
}

// outcomes are told once the lock is released.
type outcomes []func()

func newChannel() *channel {
	jar, _ := cookiejar.New(nil) // never fails
	return &channel{guid: uuid.NewString(), cookies: jar, opener: make(chan struct{}, 1), highest: -1, owed: map[int64]*debt{}}
}

func (ch *channel) locked(change func(*outcomes)) {
	var settled outcomes
	ch.mu.Lock()
	change(&settled)
	ch.mu.Unlock()
	for _, tell := range settled {
		tell()
	}
}

func (ch *channel) isRetired() (retired bool) {
	ch.locked(func(*outcomes) { retired = ch.retired != nil })
	return retired
}

func (ch *channel) outstanding() (n int) {
	ch.locked(func(*outcomes) { n = len(ch.owed) })
	return n
}

func (ch *channel) keepCookies(from *url.URL, cookies []*http.Cookie) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.cookies.SetCookies(from, slices.DeleteFunc(cookies, func(c *http.Cookie) bool {
		id := [3]string{c.Name, c.Domain, c.Path}
		if !slices.Contains(ch.cookieIDs, id) && len(ch.cookieIDs) < maxCookies {
			ch.cookieIDs = append(ch.cookieIDs, id)
		}
		return !slices.Contains(ch.cookieIDs, id)
	}))
}

// begin is followed by finish, unless it fails.
func (ch *channel) begin(ctx context.Context, mayHaveAcks bool) (r request, err error) {
	ch.locked(func(*outcomes) { r.isOpener = mayHaveAcks && !ch.opened })
	if r.isOpener {
		select {
		case ch.opener <- struct{}{}:
		case <-ctx.Done():
			return r, ctx.Err()
		}
	}
	ch.locked(func(*outcomes) {
		if err = ch.retired; r.isOpener && (ch.opened || err != nil) {
			<-ch.opener
			r.isOpener = false
		}
		if err == nil {
			ch.begun++
			r.number, r.floor, ch.underWay = ch.begun, ch.highest, append(ch.underWay, ch.begun)
		}
	})
	return r, err
}

// finish returns a confirmation if the reply has an ack id, and whether the caller has to start polling.
func (ch *channel) finish(r request, answer reply) (confirmation *forwarder.Confirmation, needsPoller bool) {
	ch.locked(func(o *outcomes) {
		ch.underWay = slices.DeleteFunc(ch.underWay, func(number int64) bool { return number == r.number })
		ch.opened = ch.opened || answer.err == nil
		switch id := answer.ackID; {
		case answer.class == unknown:
			ch.numbered++
			ch.unanswered, ch.retired = true, answer.err
		case answer.class == closedOut:
			ch.retired = answer.err
		case id >= 0:
			if id <= r.floor && id < uncounted || ch.owed[id] != nil || ch.void {
				ch.abandon(o, errRenumbered)
				confirmation = new(forwarder.Confirmation)
				confirmation.Settle(ch.retired)
				break
			}
			ch.owed[id] = &debt{since: time.Now()}
			ch.numbered, ch.highest = ch.numbered+1, max(ch.highest, id)
			confirmation, needsPoller, ch.polled = &ch.owed[id].Confirmation, !ch.polled, true
		}
		ch.confirm(o)
		if r.isOpener {
			<-ch.opener
		}
	})
	return confirmation, needsPoller
}

func (ch *channel) settle(o *outcomes, id int64, err error) {
	d := ch.owed[id]
	delete(ch.owed, id)
	*o = append(*o, func() { d.Settle(err) })
}

func (ch *channel) abandon(o *outcomes, cause error) {
	if !ch.void {
		ch.retired, ch.void, ch.indexed = cause, true, nil
	}
	for id := range ch.owed {
		ch.settle(o, id, cause)
	}
}

// confirm settles the ids that were called true, as far as no request can still disprove them.
func (ch *channel) confirm(o *outcomes) {
	for ; len(ch.indexed) > 0; ch.indexed = ch.indexed[1:] {
		id := ch.indexed[0]
		if len(ch.underWay) > 0 && (ch.unanswered || ch.underWay[0] <= ch.owed[id].after) {
			return
		}
		// To give an id twice takes id+1 requests more than the highest id accounts for.
		if ch.unanswered && ch.numbered-(ch.highest+1) > id {
			ch.settle(o, id, errAmbiguous)
		} else {
			ch.settle(o, id, nil)
		}
	}
}

// due returns the ids to ask about, and the age of the oldest. It fails those
// older than timeout. If none is left, the caller has to stop polling.
func (ch *channel) due(timeout time.Duration, late error) (ids []int64, oldest time.Duration) {
	ch.locked(func(o *outcomes) {
		now := time.Now()
		for _, id := range slices.Sorted(maps.Keys(ch.owed)) {
			switch d := ch.owed[id]; {
			case d.after > 0:
			case now.Sub(d.since) >= timeout:
				ch.retired = late
				ch.settle(o, id, late)
			default:
				ids, oldest = append(ids, id), max(oldest, now.Sub(d.since))
			}
		}
		ch.polled = len(ids) > 0
	})
	return ids, oldest
}

// answered takes the reply to a poll about ids.
func (ch *channel) answered(ids []int64, answer reply) {
	ch.locked(func(o *outcomes) {
		if answer.err != nil && answer.class != notTaken {
			ch.retired = errors.New(answer.err.Error())
		}
		for _, id := range ids {
			if d := ch.owed[id]; d != nil && answer.acks[id] {
				d.after, ch.indexed = ch.begun, append(ch.indexed, id)
			}
		}
		ch.confirm(o)
	})
}

// giveUp has all that is outstanding sent again.
func (ch *channel) giveUp(cause error) { ch.locked(func(o *outcomes) { ch.abandon(o, cause) }) }
