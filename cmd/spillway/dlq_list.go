package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"spillway/internal/operate"
	"spillway/internal/words"
)

const (
	tableRows = 20
	cellWidth = 60
)

type dlqListCmd struct {
	letterArgs `embed:""`
	GroupBy    string  `enum:",reason,status,source" default:"" placeholder:"KEY" help:"Count them by reason, status or source."`
	Limit      *uint32 `short:"n" placeholder:"N" help:"Show the oldest N, or all with 0. A table shows 20 unless told."`
	JSON       bool    `help:"Print a line of JSON for each dead letter or group."`
	readFlags  `embed:""`
}

func (c *dlqListCmd) Run(ctx context.Context) error {
	request := operate.ListRequest{Selection: c.selection(), GroupBy: c.GroupBy}
	if c.Limit != nil {
		request.Limit = int64(*c.Limit)
	} else if !c.JSON {
		request.Limit = tableRows
	}
	screen, rows := newScreen("reading"), newTable()
	if !c.JSON {
		screen.onItem = func(line []byte) error {
			var r operate.Record
			err := json.Unmarshal(line, &r)
			rows.add("REFUSED\tREASON\tDETAIL\tEVENT", clock(r.Refused), r.Reason, brief(r.Detail), brief(string(r.Event)))
			return err
		}
	}
	listing, err := read(ctx, c.readFlags, operate.List, (*operate.Operator).List, request, screen)
	if err != nil {
		return err
	}
	if c.JSON {
		for _, g := range listing.Groups {
			line, _ := json.Marshal(g) // it has just been read from JSON
			_ = screen.print(line)     // an error sticks
		}
		return screen.end(ctx, unreached(listing.Result))
	}
	for _, g := range listing.Groups {
		rows.add("EVENTS\t"+strings.ToUpper(c.GroupBy)+"\tFIRST\tLAST\tFOR EXAMPLE", fmt.Sprint(g.Events), g.Key, clock(g.First), clock(g.Last), brief(g.Detail))
	}
	if err := rows.Flush(); err != nil {
		return err
	}
	if total := plural(listing.Events, "dead letter"); c.GroupBy == "" && rows.count < listing.Events {
		fmt.Printf("the oldest %d of %s; --group-by reason sums them up\n", rows.count, total)
	} else {
		fmt.Println(total)
	}
	return unreached(listing.Result)
}

// table has a header only if it has rows. Its cells cannot break it, or the terminal.
type table struct {
	*tabwriter.Writer
	count int64
}

func newTable() *table { return &table{Writer: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)} }

func (t *table) add(header string, cells ...string) {
	const alignedRows = 1000 // that are held in memory
	if t.count%alignedRows == 0 {
		_ = t.Flush() // the last one tells
		fmt.Fprintln(t, header)
	}
	for i, cell := range cells {
		cells[i] = words.Printable(cell)
	}
	t.count++
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

func clock(t time.Time) string { return t.Format(time.RFC3339) }

func brief(text string) string {
	if head := fmt.Sprintf("%.*s", cellWidth, text); len(head) < len(text) {
		return head + "…"
	}
	return text
}
