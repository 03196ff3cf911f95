package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"spillway/internal/control"
	"spillway/internal/words"
)

// quietInterval is how often progress is told where no bar can be drawn.
const quietInterval = 5 * time.Second

// screen shows one operation: its items on standard output, and the rest on
// standard error. It serves one goroutine.
type screen struct {
	doing string
	// onItem, if set, takes the items in place of standard output.
	onItem func(line []byte) error

	out                          *bufio.Writer
	outIsTerminal, errIsTerminal bool
	bar                          *progressbar.ProgressBar
	progress                     control.Progress
	toldAt                       time.Time
	printed, foundNoNode         bool
}

// newScreen takes a word such as "replaying".
func newScreen(doing string) *screen {
	return &screen{doing: doing, out: bufio.NewWriterSize(os.Stdout, 64<<10), outIsTerminal: isTerminal(os.Stdout), errIsTerminal: isTerminal(os.Stderr), toldAt: time.Now()}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Item implements control.Reporter.
func (s *screen) Item(line []byte) error {
	if s.onItem != nil {
		return s.onItem(line)
	}
	return s.print(line)
}

func (s *screen) print(line []byte) error {
	if s.outIsTerminal {
		s.clearBar()
		s.printed = true
		_, err := fmt.Println(words.Printable(string(line)))
		return err
	}
	_, _ = s.out.Write(line) // an error sticks
	return s.out.WriteByte('\n')
}

// Progress implements control.Reporter.
func (s *screen) Progress(p control.Progress) {
	s.progress = p
	switch {
	case s.printed: // a bar would get among the items
	case s.errIsTerminal:
		total := cmp.Or(p.Total, -1)
		if s.bar == nil {
			s.bar = newBar(s.doing, total)
		}
		done := p.Done
		if p.Total > 0 {
			s.bar.ChangeMax64(total)
			done = min(done, total-1) // a bar that has been full draws no more
		}
		_ = s.bar.Set64(done)
	case time.Since(s.toldAt) >= quietInterval:
		s.toldAt = time.Now()
		fmt.Fprintf(os.Stderr, "%s: %s\n", s.doing, s.soFar())
	}
}

func newBar(doing string, total int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(isTerminal(os.Stderr)),
		progressbar.OptionSetDescription(doing), progressbar.OptionShowCount(), progressbar.OptionShowIts(),
		progressbar.OptionSetItsString("events"), progressbar.OptionThrottle(50*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
}

func (s *screen) soFar() string {
	if s.progress.Total == 0 {
		return fmt.Sprintf("%d events", s.progress.Done)
	}
	return fmt.Sprintf("%d of %d events", s.progress.Done, s.progress.Total)
}

// Note implements control.Reporter.
func (s *screen) Note(text string) {
	s.clearBar()
	fmt.Fprintln(os.Stderr, words.Printable(text))
}

func (s *screen) clearBar() {
	if s.bar != nil && !s.printed {
		_ = s.bar.Clear()
	}
}

// end leaves the screen clean, and returns what to say of the operation's error.
func (s *screen) end(ctx context.Context, err error) error {
	s.clearBar()
	s.foundNoNode = ctx.Err() == nil && errors.Is(err, control.ErrNoNode)
	switch flushErr := s.out.Flush(); {
	case err == nil:
		return flushErr
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted after about %s", s.soFar())
	}
	return errors.New(words.Printable(strings.ReplaceAll(err.Error(), "\n", "; ")))
}
