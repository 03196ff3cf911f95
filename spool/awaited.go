package spool

// usualRequest is the batch that shippers commonly send.
const usualRequest = 1 << 20

// Awaited reports whether writers depend on the lane's events being finished: one has just
// found no room, the next may well find none or, in bucket mode, the bucket cannot make theirs safe.
func (l *Lane) Awaited() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wanted() > 0 || l.demand()+usualRequest > l.rules().maxSize || len(l.unsafe) > 0 && !l.canUpload()
}
