package tcpin

import (
	"errors"
	"time"

	"spillway/gateway"
	"spillway/internal/event"
)

const (
	// maxReplies ends a turn, so that a sender cannot pile up replies.
	maxReplies = 64 << 10
	// watchEvery is well inside any sender's timeout.
	watchEvery = time.Second
)

var errUnconfirmed = errors.New("the events cannot be confirmed")

// Add copies an event of at most MaxEvent bytes into the turn's batch, and ends
// the turn if that is full. Fields are from frame.AppendMeta, or nil.
func (c *Conn) Add(kind event.Kind, flags event.Flags, data, fields []byte) error {
	if c.failed != nil {
		return c.failed
	}
	if c.batch == nil {
		c.batch = c.server.intake.NewBatch(c.Hold)
		c.batch.From(c.Peer, c.Zone)
	}
	if flags&event.Truncated != 0 {
		c.server.intake.Truncated.Add(1)
	}
	_ = c.batch.AddWith(kind, flags, data, fields) // a patient hold never fails
	if c.batch.Size() >= c.server.batchSize {
		return c.Flush()
	}
	return nil
}

// Reply queues a copy of reply, to be written once all events so far are durable.
func (c *Conn) Reply(reply []byte) error {
	if c.queue(reply); len(c.replies) >= maxReplies {
		return c.Flush()
	}
	return c.failed
}

func (c *Conn) queue(reply []byte) {
	if needed := len(c.replies) + len(reply); needed > cap(c.replies) {
		c.replies, _ = c.Hold.Resize(c.replies, 4*needed) // a patient hold never fails
	}
	c.replies = append(c.replies, reply...)
}

// Flush ends the turn now: it commits the events, then writes the replies. Reads
// do so before they wait, so a protocol seldom has to.
func (c *Conn) Flush() error {
	if c.reads = 0; c.LastReply != nil {
		c.queue(c.LastReply())
	}
	if c.batch != nil {
		c.failed = c.commit()
		c.batch.Release()
		c.batch = nil
	}
	if c.replies != nil {
		if c.failed == nil && c.unconfirmed {
			c.failed = errUnconfirmed
		}
		if c.failed == nil {
			c.failed, c.replied = c.write(c.replies), true
		}
		c.Hold.Free(c.replies)
		c.replies = nil
	}
	c.Hold.StepAside() // what is left may wait long for its rest
	return c.failed
}

func (c *Conn) commit() error {
	if c.Sender != NeverResends && !c.unconfirmed {
		c.watch() // the protocol may only now have learnt that the sender resends
		err := c.batch.CommitWhenRoom(c.wanted)
		if err == nil {
			return nil
		}
		if c.Sender == Resends {
			reason := gateway.DiskError
			if gateway.IsNoRoom(err) {
				reason = gateway.NoRoom
			}
			c.Report(reason, err)
			return err
		}
		c.unconfirmed = true
	}
	if c.batch.CommitPatiently(c.server.stopping) {
		c.overfill += c.batch.Size()
	}
	return nil
}

func (c *Conn) write(b []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.writeLocked(b)
}

func (c *Conn) writeLocked(b []byte) error {
	if len(b) == 0 {
		return nil
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(c.server.settings.ReadTimeout.Std()))
	// This follows the deadline, which would otherwise undo that of a stop.
	if c.server.stopped.Err() != nil {
		_ = c.socket.SetWriteDeadline(time.Now().Add(quietTime))
	}
	_, err := c.stream.Write(b)
	return err
}

// watch looks after a sender that awaits replies, from its first byte of a turn
// until the node waits for it again. The node may be short of room or of memory.
func (c *Conn) watch() {
	if c.watched || c.Sender != Resends {
		return
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.watched = true; c.watchdog == nil {
		c.watchdog = time.AfterFunc(watchEvery, c.reassure)
	} else {
		c.watchdog.Reset(watchEvery)
	}
}

func (c *Conn) stopWatching() {
	if c.watched {
		c.writing.Lock()
		defer c.writing.Unlock()
		c.watched = false
		c.watchdog.Stop()
	}
}

// reassure gives up on a sender that has gone. It will send its events again, and
// each of its attempts would otherwise keep a batch in memory.
func (c *Conn) reassure() {
	c.writing.Lock()
	defer c.writing.Unlock()
	switch {
	case !c.watched:
	case c.socket.hasHungUp() || c.writeLocked(c.server.protocol.KeepAlive) != nil:
		c.giveUp()
	default:
		c.watchdog.Reset(watchEvery)
	}
}
