// Package bufpool recycles byte slices in size classes an eighth of a doubling
// apart. Buffers are charged to a memory budget by their capacity, and the usual
// powers of two would waste up to half of it.
package bufpool

import (
	"math/bits"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	minSize  = 256
	stepBits = 3
	// Larger buffers are rare, and left to the collector so that they do not linger.
	maxPooled = 2 << 20
)

var (
	pools [(22 + 1) << stepBits]sync.Pool
	// headers recycles the pointers that keep sync.Pool from allocating.
	headers = sync.Pool{New: func() any { return new([]byte) }}
)

// Size is the capacity of the buffer that Get(n) returns.
func Size(n int) int {
	size, _ := class(n)
	return size
}

func class(n int) (size, index int) {
	n = max(n, minSize) - 1
	shift := bits.Len(uint(n)) - 1 - stepBits
	steps := n>>shift + 1
	return steps << shift, shift<<stepBits + steps
}

// Get returns an empty slice with room for at least n bytes.
func Get(n int) []byte {
	size, index := class(n)
	if size <= maxPooled {
		if header, ok := pools[index].Get().(*[]byte); ok {
			buf := *header
			*header = nil
			headers.Put(header)
			return buf
		}
	}
	return make([]byte, 0, size)
}

// Put recycles buf, which nothing may use afterwards.
func Put(buf []byte) {
	size, index := class(cap(buf))
	switch {
	case size != cap(buf):
	case size > maxPooled:
		// The budget counts it as free from now, so its pages must not wait for the collector.
		_ = unix.Madvise(buf[:size], unix.MADV_DONTNEED)
	default:
		header := headers.Get().(*[]byte)
		*header = buf[:0]
		pools[index].Put(header)
	}
}
