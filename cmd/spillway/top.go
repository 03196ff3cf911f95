package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"spillway/internal/admin"
	"spillway/internal/control"
	"spillway/internal/overview"
	"spillway/internal/wait"
	"spillway/internal/words"
)

const (
	// The alternate screen, with no cursor and with long lines cut off.
	enterFullScreen             = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveFullScreen             = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home, eraseLine, eraseBelow = "\x1b[H", "\x1b[2K", "\x1b[J"

	topInterval = time.Second
)

type topCmd struct {
	adminFlags `embed:""`
}

// look is one answer of the node, or the lack of one.
type look struct {
	lines []string
	at    time.Time
	err   error
}

func (c *topCmd) Run(ctx context.Context) error {
	if !isTerminal(os.Stdin) || !isTerminal(os.Stdout) {
		return errors.New("top needs a terminal; spillway status prints the same once")
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	shown := lookAt(ctx, client)
	if shown.err != nil {
		return shown.err
	}
	cooked, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return err
	}
	defer term.Restore(int(os.Stdin.Fd()), cooked) //nolint:errcheck // the terminal is gone
	fmt.Print(enterFullScreen)
	defer fmt.Print(leaveFullScreen)

	// These goroutines end with the process.
	looks, keys, resized := make(chan look), make(chan string), make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	go readKeys(keys)
	go func() {
		for wait.For(ctx, topInterval) {
			looks <- lookAt(ctx, client)
		}
	}()
	for first := 0; ; {
		_, height, _ := term.GetSize(int(os.Stdout.Fd()))
		page := max(height-1, 1)
		first = max(min(first, len(shown.lines)-page), 0)
		shown.draw(first, page)
		select {
		case latest := <-looks:
			if shown.err = latest.err; latest.err == nil {
				shown = latest
			}
		case key := <-keys:
			if key == "q" || key == "\x03" || key == "\x1b" {
				return nil
			}
			first += map[string]int{"j": 1, "\x1b[B": 1, "k": -1, "\x1b[A": -1, " ": page, "\x1b[6~": page, "b": -page, "\x1b[5~": -page}[key]
		case <-resized:
		case <-ctx.Done():
			return nil
		}
	}
}

func lookAt(ctx context.Context, client *control.Client) look {
	status, err := control.Get[admin.Status](ctx, client, "/api/status", nil)
	if err != nil {
		return look{err: err}
	}
	after := strconv.FormatInt(status.Time.Add(-overview.Trend).Unix(), 10)
	history, err := control.Get[admin.History](ctx, client, "/api/history", url.Values{"after": {after}})
	return look{overview.Lines(&status, overview.Options{Colour: wantsColour(), History: &history}), time.Now(), err}
}

func readKeys(keys chan<- string) {
	for buf := make([]byte, 16); ; {
		n, err := os.Stdin.Read(buf)
		if err != nil {
			keys <- "q"
			return
		}
		keys <- string(buf[:n])
	}
}

// draw keeps the last figures in sight while the node does not answer, and says how old they are.
func (l look) draw(first, page int) {
	last := min(first+page, len(l.lines))
	head := fmt.Sprintf("%s  q quits", l.at.Format(time.TimeOnly))
	if len(l.lines) > page {
		head += fmt.Sprintf(", arrows scroll (lines %d to %d of %d)", first+1, last, len(l.lines))
	}
	if l.err != nil {
		head = fmt.Sprintf("\x1b[7mSTALE for %s: %s\x1b[0m", words.Seconds(time.Since(l.at).Seconds()), words.Printable(l.err.Error()))
	}
	fmt.Print(home, eraseLine, strings.Join(append([]string{head}, l.lines[first:last]...), "\r\n"+eraseLine), eraseBelow)
}
