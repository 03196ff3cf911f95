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
