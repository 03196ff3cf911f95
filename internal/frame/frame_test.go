package frame

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/event"
)

var codecs = []Codec{None, S2, Zstd}

func sampleEvents() []event.Event {
	at := time.Unix(1790000000, 123456789)
	web := &event.Envelope{Source: "web", Received: at, Peer: netip.MustParseAddr("192.0.2.7")}
	dead := &event.Envelope{
		Source: "network", Received: at.Add(time.Second), Peer: netip.MustParseAddr("2001:db8::1"), Zone: "Asia/Tokyo",
		Refusal: event.Refusal{Reason: "too large", Status: 413, At: at.Add(time.Hour)},
		Unknown: []byte{99, 2, 'h', 'i'},
	}
	first := event.ID{1, 2, 3, 15: 0xFF}
	return []event.Event{
		{ID: first, Kind: event.Object, Data: []byte(`{"a":1}`), Envelope: web},
		{ID: first.Add(1), Kind: event.Text, Data: bytes.Repeat([]byte("again and "), 100), Envelope: web},
		{ID: event.ID{9}, Kind: event.Syslog, Flags: event.Truncated, Data: []byte("<13>\xff"), Envelope: dead},
		{ID: event.ID{8}, Kind: 200, Flags: event.Rough, Data: []byte{}, Fields: []byte{40, 1, 'x'}, Envelope: &event.Envelope{}},
	}
}

func encode(codec Codec, events []event.Event) []byte {
	var b Builder
	for i := range events {
		b.Copy(&events[i])
	}
	return b.Body().Compress(codec, nil).AppendFrame(nil)
}

func decode(encoded []byte) ([]event.Event, error) {
	f, err := Parse(encoded)
	if err != nil {
		return nil, err
	}
	var r Reader
	if err := r.Open(f); err != nil {
		return nil, err
	}
	var events []event.Event
	for {
		e, err := r.Next()
		if errors.Is(err, io.EOF) {
			return events, nil
		} else if err != nil {
			return nil, err
		}
		kept, envelope := *e, *e.Envelope
		kept.Envelope = &envelope
		events = append(events, kept)
	}
}

func reseal(encoded []byte) {
	binary.LittleEndian.PutUint32(encoded[44:], Checksum(encoded[HeaderSize:]))
	binary.LittleEndian.PutUint32(encoded[48:], Checksum(encoded[:48]))
}

func TestEventsComeBackWhole(t *testing.T) {
	for _, codec := range codecs {
		t.Run(codec.String(), func(t *testing.T) {
			encoded := encode(codec, sampleEvents())
			got, err := decode(encoded)
			require.NoError(t, err)
			require.Equal(t, sampleEvents(), got)

			h, err := ParseHeader(encoded)
			require.NoError(t, err)
			require.Equal(t, codec, h.Codec)
			require.Equal(t, sampleEvents()[0].Received, h.Oldest)
		})
	}
}

func TestJoinedBodiesKeepTheirIDs(t *testing.T) {
	var shared Builder
	for _, first := range []event.ID{{1}, {2}} {
		var b Builder
		var run Run
		run.Set(&event.Envelope{})
		b.Begin(event.ID{}, &event.Envelope{})
		b.AddWith(event.Text, 0, []byte("a"), AppendMeta(nil, &event.Meta{Host: []byte("h")}))
		b.Resume(event.ID{}.Add(5), &run)
		b.Add(event.Text, 0, []byte("b"))
		b.Body().Rebase(event.ID{}, first)
		shared.Join(b.Body())
	}
	got, err := decode(shared.Body().AppendFrame(nil))
	require.NoError(t, err)
	require.Len(t, got, 4)
	for i, want := range []event.ID{{1}, {1, 15: 5}, {2}, {2, 15: 5}} {
		require.Equal(t, want, got[i].ID)
	}
}

func TestASliceIsANewFrameOfTheSameEvents(t *testing.T) {
	whole, err := Parse(encode(S2, sampleEvents()))
	require.NoError(t, err)
	part, err := whole.Slice(1, 3)
	require.NoError(t, err)
	require.NotEqual(t, whole.ID, part.ID)
	got, err := decode(part.Bytes)
	require.NoError(t, err)
	require.Equal(t, sampleEvents()[1:3], got)
}

func TestEveryFlippedBitAndEveryCutIsDamage(t *testing.T) {
	encoded := encode(S2, sampleEvents())
	for bit := range len(encoded) * 8 {
		injured := bytes.Clone(encoded)
		injured[bit/8] ^= 1 << (bit % 8)
		_, err := Parse(injured)
		require.ErrorIs(t, err, ErrDamaged, "bit %d", bit)
		_, err = Parse(encoded[:bit/8])
		require.ErrorIs(t, err, ErrDamaged, "cut at %d", bit/8)
	}
}

func TestANewerFrameIsNotTakenForDamage(t *testing.T) {
	for name, offset := range map[string]int{"version": 4, "codec": 5} {
		encoded := encode(None, sampleEvents())
		encoded[offset] = 9
		reseal(encoded)
		_, err := decode(encoded)
		require.ErrorIs(t, err, ErrNewer, name)
	}
}

func TestCompressionNeverGrowsABodyOrItsScratch(t *testing.T) {
	for _, size := range []int{1, 100, 70_000, TargetSize, 4 << 20} {
		noise := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		for _, codec := range codecs {
			scratch := make([]byte, 0, ScratchSize(size))
			require.Equal(t, None, Body{Data: noise}.Compress(codec, scratch).Codec)
			if packed := (Body{Data: make([]byte, size)}).Compress(codec, scratch); packed.Codec != None {
				require.Same(t, &scratch[:1][0], &packed.Data[0], fmt.Sprint(codec, size))
			}
		}
	}
}

func TestSizeBoundsHold(t *testing.T) {
	for _, e := range sampleEvents() {
		var b Builder
		b.Begin(e.ID, e.Envelope)
		require.LessOrEqual(t, len(b.Data), EnvelopeSize(e.Envelope))
	}
	var b Builder
	b.Add(255, event.Rough, make([]byte, event.MaxSize))
	require.LessOrEqual(t, len(b.Data), event.MaxSize+EventOverhead)
}

// The checksums are made to hold, so that the fuzzer reaches the records.
func FuzzReader(f *testing.F) {
	for _, codec := range codecs {
		f.Add(encode(codec, sampleEvents()))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if len(encoded) < HeaderSize {
			return
		}
		encoded = bytes.Clone(encoded)
		binary.LittleEndian.PutUint32(encoded[32:], uint32(len(encoded)-HeaderSize))
		reseal(encoded)
		events, err := decode(encoded)
		if err != nil {
			require.True(t, errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewer), err)
			return
		}
		again, err := decode(encode(None, events))
		require.NoError(t, err)
		require.Len(t, again, len(events))
		for i := range events {
			require.Equal(t, events[i].ID, again[i].ID)
			require.Equal(t, events[i].Data, again[i].Data)
		}
	})
}
