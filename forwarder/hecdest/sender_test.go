package hecdest

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/forwarder"
	"spillway/forwarder/forwardertest"
	"spillway/internal/event"
	"spillway/internal/testkit"
	"spillway/loadtest/splunkmock"
)

func TestEveryCodeIsClassed(t *testing.T) {
	ix := newIndexer(t, splunkmock.Token{}, splunkmock.Options{})
	s := ix.connect("")
	for code := range splunkmock.ChannelAtCapacity + 1 {
		ix.Answer(code)
		_, err := s.Send(t.Context(), lone("x"))
		refusal, refused := errors.AsType[*forwarder.Refusal](err)
		switch code {
		case 0, 24, 25:
			require.NoError(t, err)
		case 6, 12, 13, 15:
			require.True(t, refused, code)
			require.Equal(t, code != 6, refusal.BlamesEvents, "without a number, 6 may be about the request")
		case 7:
			require.Equal(t, forwarder.Verdicts{errOwnIndex}, err)
		default:
			require.Error(t, err, code)
			require.False(t, refused, code)
		}
	}
}

func TestRepliesOfOtherServers(t *testing.T) {
	ix := newIndexer(t, splunkmock.Token{}, splunkmock.Options{})
	send := func(status int, body string) (*forwarder.Confirmation, error) {
		ix.serve(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
		return ix.connect("").Send(t.Context(), lone("x"))
	}
	for _, body := range []string{"", "<html>Log in</html>", "{}", `{"code":0`, `{"code":9}`, `{"code":0,"ackId":-1}`, `{"code":0,"ackId":"x"}`} {
		_, err := send(http.StatusOK, body)
		require.ErrorContains(t, err, "not the reply of an HTTP Event Collector", body)
	}
	for _, id := range []string{`"ackId":0`, `"ackID":"12"`} {
		confirmation, err := send(http.StatusOK, `{"code":0,`+id+`}`)
		require.NoError(t, err)
		require.NotNil(t, confirmation)
	}
	_, err := send(http.StatusBadRequest, `{"text":"bad `+token+`","code":6,"invalid-event-number":1}`)
	require.Equal(t, &forwarder.Refusal{
		Status: 400, Summary: "HEC code 6: invalid data format", Detail: `{"text":"bad [secret]","code":6,"invalid-event-number":1}`, BlamesEvents: true,
	}, err, "a number beyond the batch says nothing of what was kept")
}

func TestAnyURLOfTheCollectorWillDo(t *testing.T) {
	for path, prefix := range map[string]string{"": "", "/": "", "/services/collector/event/1.0": "", "/hec/services/collector/": "/hec", "/hec/": "/hec"} {
		s, _ := forwardertest.Connect(t, settingsFor(t, "http://127.0.0.1:1"+path+"?a=b", ""))
		require.Equal(t, "http://127.0.0.1:1"+prefix+"/services/collector/event?a=b", s.(*sender).eventsURL.String())
	}
}

func TestTheEventsBeforeABadOneAreRepeatedOnlyWithAcks(t *testing.T) {
	for acks, want := range map[bool][]string{false: {"a", "b", "c"}, true: {"a", "b", "a", "b", "c"}} {
		ix := newIndexer(t, splunkmock.Token{Acks: acks}, splunkmock.Options{})
		ix.refuse("bad")
		r := ix.rig("compression: none")
		r.Write("a", "b", "bad", " ", "c")
		require.EqualValues(t, 3, r.Drained().Delivered)
		require.Equal(t, want, ix.Arrived())
		require.ElementsMatch(t, []string{"bad", " "}, testkit.Data(testkit.NewTap(t, r.Dead).TakeAll()))
	}
}

func TestWithoutAcksNoRefusalRepeatsOrLosesAnEvent(t *testing.T) {
	const maxEvent = 40 << 10
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		ix := newIndexer(t, splunkmock.Token{Indexes: []string{"main", "a", "b"}}, splunkmock.Options{MaxEvent: maxEvent})
		ix.refuse("bad")
		r := ix.rig("index: main\nworkers: 1\nindex_grace: 0s")
		var good, bad []string
		for round := range 3 {
			var events []event.Event
			for i := range 30 {
				index, text := []string{"", "", "", "a", "b", "x", "y"}[random.IntN(7)], fmt.Sprint(round, "-", i)
				switch random.IntN(15) {
				case 0:
					text = "bad"
				case 1, 2:
					text += strings.Repeat(".", random.IntN(6)*(15<<10))
				}
				if events = append(events, inIndex(index, text)); index > "b" || text == "bad" || len(text) > maxEvent {
					bad = append(bad, text)
				} else {
					good = append(good, text)
				}
			}
			r.WriteEvents(events...)
		}
		// An unexplained refusal condemns only once something else has got through.
		testkit.Eventually(t, "the bad events are dead letters", func() bool {
			good = append(good, fmt.Sprint("more ", len(good)))
			r.Write(good[len(good)-1])
			return r.Queue.Stats().DeadLettered >= int64(len(bad))
		})
		r.Drained()
		require.True(t, slices.Equal(slices.Sorted(slices.Values(good)), slices.Sorted(slices.Values(ix.Arrived()))), "seed %d", seed)
		require.ElementsMatch(t, bad, testkit.Data(testkit.NewTap(t, r.Dead).TakeAll()), "seed %d", seed)
	}
}

func TestWithAcksASendersWrongIndexRepeatsEventsOnlyOnce(t *testing.T) {
	ix := newIndexer(t, splunkmock.Token{Acks: true, Indexes: []string{"main"}}, splunkmock.Options{})
	r := ix.rig("compression: gzip\nindex_grace: 0s")
	for _, round := range []string{"1", "2", "3"} {
		r.WriteEvents(inIndex("main", "a"+round), inIndex("wrong", "x"), inIndex("", "b"+round), inIndex("wrong", "x"))
		r.Drained()
	}
	require.Equal(t, []string{"a1", "a1", "b1", "a2", "b2", "a3", "b3"}, ix.Arrived())
	letters := testkit.NewTap(t, r.Dead).TakeAll()
	require.Len(t, letters, 6)
	require.Equal(t, "HEC code 7: incorrect index", letters[0].Refusal.Reason)
}

func TestTheDestinationsWrongIndexHoldsItsEvents(t *testing.T) {
	ix := newIndexer(t, splunkmock.Token{Indexes: []string{"other"}}, splunkmock.Options{})
	r := ix.rig("index: main")
	r.WriteEvents(inIndex("other", "a"), inIndex("", "b"), inIndex("other", "x"), inIndex("main", "c"))
	require.Contains(t, alarm(t, r), "this destination's index")
	r.WriteEvents(inIndex("", "d"), inIndex("other", "y"))
	testkit.Eventually(t, "the other index has its events", func() bool { return r.Queue.Stats().Delivered == 3 })
	require.ElementsMatch(t, []string{"a", "x", "y"}, ix.Arrived())

	mended := newIndexer(t, splunkmock.Token{}, splunkmock.Options{})
	ix.serve(mended.ServeHTTP)
	require.EqualValues(t, 6, r.Drained().Delivered)
	require.ElementsMatch(t, []string{"b", "c", "d"}, mended.Arrived())
}

func TestAnIndexThatEventsNameIsHeldIfItHasWorkedAndCondemnedIfItIsATypo(t *testing.T) {
	t.Parallel()
	ix := newIndexer(t, splunkmock.Token{}, splunkmock.Options{})
	r := ix.rig("")
	r.WriteEvents(inIndex("", "a"), inIndex("web", "b"))
	r.Drained()

	ix.serve(newIndexer(t, splunkmock.Token{Indexes: []string{"main"}}, splunkmock.Options{}).ServeHTTP)
	r.WriteEvents(inIndex("web", "held"), inIndex("mian", "typo"), inIndex("main", "c"))
	require.Contains(t, alarm(t, r), "which events name")
	testkit.Eventually(t, "the typo is a dead letter", func() bool { return r.Queue.Stats().DeadLettered > 0 })

	ix.serve(ix.ServeHTTP)
	require.EqualValues(t, 4, r.Drained().Delivered)
	require.Equal(t, []string{"typo"}, testkit.Data(testkit.NewTap(t, r.Dead).TakeAll()))
}
