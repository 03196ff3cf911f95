package tcpin

import (
	"errors"
	"os"
	"time"
)

const (
	// A quiet connection has only a buffer of its own, which holds at most
	// maxOwnBuffer of an unfinished message. Any more is borrowed from the budget.
	firstOwnBuffer = 512
	maxOwnBuffer   = 4 << 10
	busyBuffer     = 128 << 10
	// framingRoom is more than any protocol puts around an event.
	framingRoom = 4 << 10
	// maxReadsPerTurn ends a turn that fills no batch, as in an endless line.
	maxReadsPerTurn = 256

	// quietTime without a byte tells a stopping node that a sender has finished.
	quietTime = 250 * time.Millisecond
	// maxOverfill is how much of a connection a stopping node puts in a full
	// lane: about what the two kernels can have buffered.
	maxOverfill = 8 << 20
)

// Next waits for the first byte of a message. Call it wherever all that was read
// has its reply queued: only here is a busy sender that resends told to go.
func (c *Conn) Next() (err error) {
	if c.Sender == Resends && c.isDue() {
		c.ended = errDismissed
		return c.ended
	}
	c.between = true
	for err == nil && c.start == len(c.buf) {
		err = c.readMore()
	}
	c.between = false
	return err
}

func (c *Conn) isDue() bool { return c.server.isStopping.Load() || c.visitor.IsOld() }

// readMore adds to the buffer, and ends the turn if nothing has arrived.
func (c *Conn) readMore() error {
	if c.ended != nil {
		return c.ended
	}
	wasFull := len(c.buf) == cap(c.buf)
	if c.progress += c.compact(); c.progress >= maxOwnBuffer {
		c.progress, c.stalled = 0, 0
	}
	if c.ended = c.readOrWait(wasFull); c.ended != nil && c.arrived {
		return nil // TLS can return its last bytes together with their end
	}
	return c.ended
}

func (c *Conn) readOrWait(wasFull bool) error {
	c.arrived = false
	if c.server.stopped.Err() != nil || c.overfill > maxOverfill {
		return errCutOff
	}
	if c.reads++; c.reads > maxReadsPerTurn {
		if err := c.Flush(); err != nil {
			return err
		}
	}
	if wasFull {
		c.grow()
	}
	if err := c.read(true); !errors.Is(err, errDrained) {
		return err
	}
	c.shrink()
	return c.wait()
}

// wait ends the turn, and returns nil once bytes have been read.
func (c *Conn) wait() error {
	settings, onQuiet := c.server.settings, c.OnQuiet
	pressed := c.borrowed || c.Urgent || c.scratchBorrowed
	if !pressed {
		c.stalled = 0
	}
	for silent := time.Duration(0); ; {
		if err := c.Flush(); err != nil {
			return err
		}
		if !pressed && onQuiet != nil && !c.Hold.StepAside() {
			onQuiet()
			onQuiet = nil
			continue
		}
		c.stopWatching()
		patience := settings.IdleTimeout.Std()
		switch {
		case pressed:
			patience = settings.ReadTimeout.Std() - c.stalled
		case onQuiet != nil:
			patience = min(patience, c.QuietAfter)
		case !c.idle.Load():
			patience -= silent
		}
		start := time.Now()
		mayClose := c.between && c.Sender == Resends
		if mayClose && !c.visitor.Leaves.IsZero() {
			patience = min(patience, c.visitor.Leaves.Sub(start))
		}
		_ = c.socket.SetReadDeadline(start.Add(patience))
		// This follows the deadline, which would otherwise undo an interrupt.
		if mayClose && c.isDue() {
			return errDismissed
		}
		ending := c.isEnding()
		if ending {
			if c.Sender == NeverResends || c.Sender == MayResend && c.between {
				c.dismiss()
			}
			_ = c.socket.SetReadDeadline(start.Add(quietTime))
		}
		err := c.read(false)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			// A starved goroutine can miss its deadline without having looked.
			if late := c.read(true); !errors.Is(late, errDrained) {
				err = late
			}
		}
		waited := time.Since(start)
		if silent += waited; pressed {
			c.stalled += waited
		}
		switch {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			c.idle.Store(false)
			return err
		case mayClose && c.isDue():
			return errDismissed
		case c.isEnding():
			if ending && waited >= quietTime {
				return errQuiet
			}
		case pressed:
			return errStalled
		case onQuiet != nil:
			onQuiet()
			onQuiet = nil
		case c.Sender == Resends:
			return errQuiet
		default:
			c.dismiss()
			c.idle.Store(true)
		}
	}
}

// read adds to the buffer, which must have room.
func (c *Conn) read(noWait bool) error {
	c.socket.noWait = noWait
	n, err := c.stream.Read(c.buf[len(c.buf):cap(c.buf)])
	if c.buf, c.arrived = c.buf[:len(c.buf)+n], n > 0; c.arrived {
		c.watch()
		if errors.Is(err, errDrained) {
			return nil
		}
	}
	return err
}

// grow is for a sender that filled the buffer.
func (c *Conn) grow() {
	if size := nextSize(len(c.buf), c.MaxEvent); size > cap(c.buf) {
		c.borrow(size)
		c.stalled = 0
	}
}

// nextSize is the size for a full buffer in which held bytes are still needed.
func nextSize(held, maxEvent int) int {
	switch longest := maxEvent + framingRoom; {
	case held <= busyBuffer/2:
		return busyBuffer
	case held < longest:
		return min(4*held, longest)
	default:
		return held + held/2
	}
}

// shrink is for a sender that has paused.
func (c *Conn) shrink() {
	if c.scratchBorrowed && len(c.Scratch) < maxOwnBuffer {
		own := append([]byte(nil), c.Scratch...)
		c.Hold.Free(c.Scratch)
		c.Scratch, c.scratchBorrowed = own, false
	}
	switch held := len(c.buf); {
	case !c.borrowed:
	case held < maxOwnBuffer:
		if held >= cap(c.own) {
			c.own = make([]byte, 0, maxOwnBuffer)
		}
		c.moveTo(c.own, false)
	case held < cap(c.buf)/8:
		c.borrow(2 * held)
	}
}

func (c *Conn) borrow(size int) {
	buf, _ := c.Hold.Buffer(size) // a patient hold never fails
	c.moveTo(buf, true)
}

func (c *Conn) moveTo(buf []byte, borrowed bool) {
	buf = append(buf, c.buf...)
	if c.borrowed {
		c.Hold.Free(c.buf)
	}
	c.buf, c.borrowed = buf, borrowed
}
