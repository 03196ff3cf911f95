package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"spillway/internal/admin"
	"spillway/internal/control"
	"spillway/internal/overview"
	"spillway/internal/words"
)

type statusCmd struct {
	JSON       bool `help:"Print the reply of /api/status."`
	Check      bool `help:"Exit with 1 if the node has a critical problem."`
	adminFlags `embed:""`
}

func (c *statusCmd) Run(ctx context.Context) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	reply, err := control.Get[json.RawMessage](ctx, client, "/api/status", nil)
	if err != nil {
		return err
	}
	var status admin.Status
	if err := json.Unmarshal(reply, &status); err != nil {
		return fmt.Errorf("the reply of %s: %w", client, err)
	}
	lines := overview.Lines(&status, overview.Options{Colour: wantsColour()})
	if c.JSON {
		lines = strings.Split(string(reply), "\n")
		for i := range lines {
			lines[i] = words.Printable(lines[i])
		}
	}
	if _, err := fmt.Println(strings.Join(lines, "\n")); err != nil {
		return err
	}
	for _, p := range status.Problems {
		if c.Check && p.Critical {
			return errors.New(words.Printable(p.Summary))
		}
	}
	return nil
}

func wantsColour() bool { return isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" }
