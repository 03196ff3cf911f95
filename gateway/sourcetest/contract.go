package sourcetest

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
	"spillway/internal/wait"
)

const (
	contractClients = 4
	contractBatch   = 25
	contractQueue   = 1_000_000
	// A mark is random, so that an event is whole if its mark is found, in whatever wrapping.
	markParts = 8
)

var markPattern = regexp.MustCompile(fmt.Sprintf(`mark-[A-Z2-7]{%d}`, markParts*len(rand.Text())))

// Contract kills the node under load, fills its queue and kills it again. Every
// event that a client saw acknowledged has to arrive, and a full queue has to stop
// the acknowledgements until there is room.
func Contract(t *testing.T, p Protocol) {
	var record record
	n := newNode(t, build(t), p.Source, fmt.Sprintf("max_size: %dB", contractQueue), record.receive)
	n.start()

	sending, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for range contractClients {
		clients.Go(func() {
			for wait.For(sending, 10*time.Millisecond) {
				_ = p.converse(sending, n.addr, markedEvents, record.acknowledge) // the node is killed and refuses on purpose
			}
		})
	}
	flows := func(what string) {
		enough := record.acknowledged.Load() + 4*contractClients*contractBatch
		testkit.Eventually(t, "events are acknowledged "+what, func() bool { return record.acknowledged.Load() >= enough })
	}
	for range 3 {
		flows("after a start")
		n.Kill()
		n.start()
	}

	record.refusing.Store(true)
	testkit.Eventually(t, "a full queue stops the acknowledgements", func() bool {
		before := record.acknowledged.Load()
		time.Sleep(300 * time.Millisecond)
		return record.acknowledged.Load() == before && n.ledger().DiskBytes > contractQueue/2
	})
	require.Zero(t, n.ledger().Dropped)
	n.Kill()
	n.start()
	time.Sleep(100 * time.Millisecond) // for the clients to meet the full queue once more
	record.refusing.Store(false)
	testkit.Eventually(t, "the destination is tried again", func() bool { return n.ledger().Delivered > 0 })
	flows("once there is room")

	stop()
	// A client that heeds only its socket is freed by this stop.
	require.NoError(t, n.Stop())
	clients.Wait()
	n.start()
	testkit.Eventually(t, "nothing is queued", func() bool { return n.ledger().Queued == 0 })
	require.Zero(t, record.lost(), "of %d acknowledged events", record.acknowledged.Load())
}

func markedEvents() [][]byte {
	events := make([][]byte, contractBatch)
	for i := range events {
		var mark strings.Builder
		for range markParts {
			mark.WriteString(rand.Text())
		}
		events[i] = fmt.Appendf(nil, `{"message":"mark-%s"}`, &mark)
	}
	return events
}

// record knows which marks were acknowledged, and which arrived.
type record struct {
	refusing       atomic.Bool
	acknowledged   atomic.Int64
	promised, came sync.Map
}

func (r *record) acknowledge(events [][]byte) {
	for _, e := range events {
		r.promised.Store(string(markPattern.Find(e)), true)
	}
	r.acknowledged.Add(int64(len(events)))
}

func (r *record) receive(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil || r.refusing.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	for _, mark := range markPattern.FindAll(body, -1) {
		r.came.Store(string(mark), true)
	}
}

func (r *record) lost() (n int) {
	for mark := range r.promised.Range {
		if _, ok := r.came.Load(mark); !ok {
			n++
		}
	}
	return n
}
