package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"spillway/internal/frame"
	"spillway/spool"
)

const (
	// WindowBytes bounds the frames that a relay or a puller holds unfinished, by
	// their inflated size. A larger frame goes alone.
	WindowBytes = 6 << 20
	// MaxFrames bounds their number.
	MaxFrames = 2048

	consumerName = "forwarder"
)

// ErrTooLarge means that the stream could never take a frame of that size.
var ErrTooLarge = errors.New("too large for the cluster")

// Delivery is a frame to deliver.
type Delivery struct {
	frame.Frame
	Claim
}

// Claim is where to report on one frame.
type Claim interface {
	// Finish reports what became of the events from index from up to, but not
	// including, to. Each event is reported once.
	Finish(from, to int, outcome spool.Outcome)
	// Defer is Finish for events whose fate is not known yet, which then hold no
	// memory and no window. Settle is called once. If they were not delivered, it
	// is up to their queue whether they come again.
	Defer(from, to int) (settle func(delivered bool))
	// Withdrawn reports whether the frame's queue no longer wants it sent. What is
	// left of it should be deferred, and settled as not delivered.
	Withdrawn() bool
	// Park says that the frame cannot be finished until later ones have been tried.
	Park()
}

// Stream is one destination's work queue.
type Stream struct {
	name    string
	subject string
	log     *slog.Logger

	js     jetstream.JetStream // of the embedded broker
	keeper *keeper             // of a cluster
	// oneAtATime has a cluster give out no frame until the last is finished, to any node.
	oneAtATime bool
}

func (b *Broker) newStream(prefix, destination string) *Stream {
	return &Stream{name: prefix + "-" + destination, subject: prefix + "." + destination, log: b.log.With("destination", destination)}
}

func newJetStream(conn *nats.Conn, publishTimeout time.Duration) (jetstream.JetStream, error) {
	return jetstream.New(conn, jetstream.WithPublishAsyncTimeout(publishTimeout), jetstream.WithPublishAsyncMaxPending(2*MaxFrames))
}

func (s *Stream) workQueue(storage jetstream.StorageType) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: s.name, Subjects: []string{s.subject},
		Storage: storage, Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew,
	}
}

// Durable reports whether the stream is in a cluster, so that a frame is safe
// once the stream has it.
func (s *Stream) Durable() bool { return s.keeper != nil }

// Receipt is the answer to a publish, once it comes.
type Receipt struct {
	stream *Stream
	future jetstream.PubAckFuture
	err    error
}

// Publish sends a frame, whose bytes must stay unchanged until the receipt is
// answered. It can block for as long as a server does not read.
func (s *Stream) Publish(f frame.Frame) Receipt {
	if !s.Durable() {
		// No message id: the server would remember each for minutes, and the inbox
		// knows a repeated frame by its own id.
		future, err := s.js.PublishAsync(s.subject, f.Bytes)
		return Receipt{s, future, err}
	}
	v := s.keeper.view()
	if v.Fault != nil {
		return Receipt{err: v.Fault}
	}
	message := &nats.Msg{Subject: s.subject, Header: nats.Header{jetstream.MsgIDHeader: {f.ID.String()}}, Data: f.Bytes}
	if size := int64(message.Size() - len(s.subject)); size > v.maxMessage {
		return Receipt{err: fmt.Errorf("%w: %d bytes with headers, and its %s allows %d", ErrTooLarge, size, v.maxMessageKey, v.maxMessage)}
	}
	// The client's own retries would delay the news that the stream is away.
	future, err := v.js.PublishMsgAsync(message, jetstream.WithRetryAttempts(0))
	return Receipt{s, future, err}
}

// Wait returns nil if the stream has the frame. After an error it may have it.
func (r Receipt) Wait(ctx context.Context) error {
	if r.err != nil {
		return r.err
	}
	select {
	case ack := <-r.future.Ok():
		if ack.Stream != r.stream.name {
			return fmt.Errorf("stream %s took a frame that was meant for %s", ack.Stream, r.stream.name)
		}
		return nil
	case err := <-r.future.Err():
		if r.stream.Durable() && errors.Is(err, jetstream.ErrNoStreamResponse) {
			r.stream.keeper.checkSoon()
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close disconnects from the broker. It waits for a cluster only until ctx ends.
func (s *Stream) Close(ctx context.Context) {
	if s.Durable() {
		s.keeper.close(ctx)
	} else {
		_ = s.js.DeleteStream(ctx, s.name) // or its frames only take memory, until the next inbox drops them
		disconnect(s.js)
	}
}

func disconnect(js jetstream.JetStream) {
	js.CleanupPublisher()
	js.Conn().Close()
}
