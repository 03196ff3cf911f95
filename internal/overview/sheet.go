package overview

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"spillway/internal/words"
)

// colour is a terminal's code. All have one length, so that columns stay aligned.
type colour string

const (
	plain  colour = "\x1b[00m"
	bold   colour = "\x1b[01m"
	red    colour = "\x1b[31m"
	green  colour = "\x1b[32m"
	yellow colour = "\x1b[33m"
)

// sheet collects lines. Whatever goes on it is made printable, since much of it is a
// destination's or a sender's own text.
type sheet struct {
	coloured bool
	now      time.Time // by the node's clock
	text     strings.Builder
	columns  *tabwriter.Writer
}

func newSheet(coloured bool, now time.Time) *sheet {
	s := &sheet{coloured: coloured, now: now}
	s.columns = tabwriter.NewWriter(&s.text, 0, 0, 2, ' ', 0)
	return s
}

// row is aligned with its neighbours, up to the next end.
func (s *sheet) row(c colour, cells ...string) {
	for i := range cells {
		cells[i] = words.Printable(cells[i])
	}
	line := strings.TrimRight(strings.Join(cells, "\t"), " ")
	if s.coloured {
		line = string(c) + line + string(plain)
	}
	fmt.Fprintln(s.columns, line)
}

func (s *sheet) end() { _ = s.columns.Flush() } // a Builder cannot fail

func (s *sheet) gap() {
	s.end()
	s.text.WriteByte('\n')
}

func (s *sheet) lines() []string {
	s.end()
	lines := strings.Split(strings.TrimRight(s.text.String(), "\n"), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

func number(n int64) string { return humanize.Comma(n) }

func size(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }

// rate shows a trickle as more than nothing.
func rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return fmt.Sprintf("%.1f", max(perSecond, 0.1))
	}
	return number(int64(math.Round(perSecond)))
}

func percent(ratio float64) string { return fmt.Sprintf("%.0f%%", 100*ratio) }

func (s *sheet) ago(t time.Time) string { return words.Seconds(max(s.now.Sub(t).Seconds(), 0)) }

// sparkline draws values against their highest.
func sparkline[T int64 | float32](values []T) string {
	bars := []rune("▁▂▃▄▅▆▇█")
	var line []rune
	for _, v := range values {
		level := 0.0
		if v > 0 {
			level = math.Ceil(float64(v) / float64(slices.Max(values)) * float64(len(bars)-1))
		}
		line = append(line, bars[int(level)])
	}
	return string(line)
}
