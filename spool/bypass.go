package spool

// Destination is the name of the destination whose lane this is.
func (l *Lane) Destination() string { return l.destination }

// Bypass enters in a queue's ledger events that went straight to its dead letters,
// by a reservation there that was committed.
func (l *Lane) Bypass(letters Reservation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	came, went := &l.stats.Accepted, &l.stats.DeadLettered
	if letters.moved {
		came = &l.stats.TakenOver
	}
	if letters.discard {
		went = &l.stats.Dropped
	}
	*came += letters.events()
	*went += letters.events()
}
