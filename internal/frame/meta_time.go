package frame

import "time"

// AppendTime is AppendMeta for a Meta that has only a time. What AppendMeta makes of
// the other fields may follow it.
func AppendTime(dst []byte, t time.Time) []byte { return appendTime(dst, fieldTime, t) }
