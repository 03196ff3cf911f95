package sourcetest

import "testing"

func TestTheHTTPSourceKeepsWhatItAcknowledges(t *testing.T) { Contract(t, HTTP) }

// The same source twice shows how much of a share is noise.
func BenchmarkHTTPAgainstItself(b *testing.B) { Speed(b, HTTP) }
