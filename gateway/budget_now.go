package gateway

// TakeNow is Take for memory that fills whether or not the hold has it, so that
// waiting would bound nothing. It is for small amounts.
func (h *Hold) TakeNow(n int) error {
	b := h.budget
	if h.tryTake(int64(n), b.limit-b.lentToConnections()) != nil {
		return b.limitError(ErrBusy)
	}
	return nil
}

// StepAside is for a patient hold that keeps memory while it waits for its sender.
// If it is the one that may overdraw, others could wait on it for ever, so it passes
// that right on. It reports false if too much is in use for that: the caller must
// then give its memory back, or wait only for a limited time.
func (h *Hold) StepAside() bool {
	if h.bytes == 0 {
		return true
	}
	b := h.budget
	b.mu.Lock()
	if b.overdrawn != h {
		b.mu.Unlock()
		return true
	}
	// Half of the share of small holds stays theirs.
	fits := b.used <= b.limit-b.limit/smallShare/2-b.lentToConnections()
	if fits {
		b.overdrawn = nil
	}
	b.mu.Unlock()
	h.Give(0) // wakes those who wait
	return fits
}

// Keep counts a change in what the hold's connection keeps while it is quiet, as
// ConnectionCounter does for what all connections have.
func (h *Hold) Keep(change int) { h.budget.connections.Add(int64(change)) }

// ConnectionMemory is what open connections are counted as keeping, beside InFlight.
func (g *Gateway) ConnectionMemory() int64 { return g.budget.connections.Load() }
