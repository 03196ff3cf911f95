//go:build !linux

package tcpin

// hasHungUp is not known here before all has been read.
func (*socket) hasHungUp() bool { return false }
