package syslogsource

import (
	"bytes"

	"spillway/gateway/tcpin"
	"spillway/internal/event"
)

const (
	maxCountDigits = 9
	// frameSlack bounds what framing adds before a message: a BOM, a count and a
	// space. Half of it bounds what clean takes off.
	frameSlack = 16
	bom        = "\uFEFF"
)

// framer finds the messages in a TCP stream. Each may have an octet count, or
// end in LF, CRLF or NUL. The result does not depend on how reads are split.
type framer struct {
	maxEvent int

	searched  int  // bytes of the unfinished message that hold no terminator
	skipBytes int  // left of an oversized counted message
	skipLine  bool // in the rest of an oversized line
}

// isInLine reports whether the unfinished message, if any, awaits a terminator.
func (f *framer) isInLine() bool { return f.searched > 0 }

// message is what next found. Its data is empty for a blank line.
type message struct {
	data []byte
	cut  bool // its end is missing
}

// next returns the first message in buf and the bytes that it took, or 0 if
// more must be read; with atEnd it always takes some. buf must not be empty, and
// must start where the last call's used bytes end.
func (f *framer) next(buf []byte, atEnd bool) (m message, used int) {
	if f.skipBytes > 0 {
		used = min(f.skipBytes, len(buf))
		f.skipBytes -= used
		return message{}, used
	}
	if !f.skipLine && f.searched == 0 {
		count, start, decided := octetCount(buf)
		if !decided && !atEnd {
			return message{}, 0
		}
		if count > 0 {
			return f.counted(buf, start, count, atEnd)
		}
	}
	return f.line(buf, atEnd)
}

func (f *framer) counted(buf []byte, start, count int, atEnd bool) (message, int) {
	end := start + min(count, f.maxEvent+frameSlack/2)
	if end > len(buf) {
		if !atEnd {
			return message{}, 0
		}
		end = len(buf)
	}
	f.skipBytes = start + count - end
	return message{buf[start:end], f.skipBytes > 0}, end
}

func (f *framer) line(buf []byte, atEnd bool) (m message, used int) {
	longest := f.maxEvent + frameSlack/2
	end := indexTerminator(buf, f.searched)
	switch {
	case end >= 0:
		m, used = message{buf[:min(end, longest)], end > longest}, end+1
	case f.skipLine || atEnd || len(buf) > longest:
		m, used = message{buf[:min(len(buf), longest)], len(buf) > longest}, len(buf)
	default:
		f.searched = len(buf)
		return message{}, 0
	}
	if f.skipLine {
		m = message{}
	}
	f.searched, f.skipLine = 0, end < 0
	return m, used
}

// indexTerminator finds the first LF or NUL at or after from. It looks a piece at
// a time, so that a stream with only one of them is not searched to its end for
// the other at every message.
func indexTerminator(buf []byte, from int) int {
	const piece = 1024
	for ; from < len(buf); from += piece {
		part := buf[from:min(from+piece, len(buf))]
		end := bytes.IndexByte(part, '\n')
		if end >= 0 {
			part = part[:end]
		}
		if nul := bytes.IndexByte(part, 0); nul >= 0 {
			end = nul
		}
		if end >= 0 {
			return from + end
		}
	}
	return -1
}

// octetCount reads a count and where its message starts. Digits are a count only
// before a space and a <PRI>: a line may as well start with a date.
func octetCount(buf []byte) (count, start int, decided bool) {
	if !isDigit(buf[0]) && buf[0] != bom[0] {
		return 0, 0, true
	}
	i := 0
	for i < len(buf) && i < len(bom) && buf[i] == bom[i] {
		i++
	}
	for limit := i + maxCountDigits; i < len(buf) && i < limit && isDigit(buf[i]); i++ {
		count = count*10 + int(buf[i]-'0')
	}
	start = i + 1
	for _, want := range []byte(" <") {
		if i == len(buf) || buf[i] != want {
			return 0, 0, i < len(buf)
		}
		i++
	}
	priority := i
	for i < len(buf) && i < priority+3 && isDigit(buf[i]) {
		i++
	}
	if i == len(buf) || i == priority || buf[i] != '>' || count <= i-start {
		return 0, 0, i < len(buf)
	}
	return count, start, true
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// clean takes off what is not part of a message and cuts it to at most limit bytes.
func (m message) clean(limit int) message {
	m.data = bytes.TrimPrefix(m.data, []byte(bom))
	end := len(m.data)
	for end > 0 && (m.data[end-1] == '\n' || m.data[end-1] == '\r' || m.data[end-1] == 0) {
		end--
	}
	if end > limit {
		end, m.cut = len(tcpin.Cut(m.data, limit)), true
	}
	if m.data = m.data[:end]; end > 0 && m.data[0] <= ' ' && len(bytes.TrimSpace(m.data)) == 0 {
		return message{}
	}
	return m
}

// Clean returns a message as it is stored, which is empty if it is blank.
func Clean(data []byte, isCut bool, limit int) ([]byte, event.Flags) {
	m := message{data, isCut}.clean(limit)
	if m.cut {
		return m.data, event.Truncated
	}
	return m.data, 0
}
