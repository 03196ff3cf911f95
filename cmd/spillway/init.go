package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"spillway/internal/starter"
)

type initCmd struct {
	Source      []string `short:"s" default:"http" enum:"${sources}" placeholder:"TYPE" help:"One or more of: ${enum}. By default http."`
	Destination []string `short:"d" default:"stdout" enum:"${destinations}" placeholder:"TYPE" help:"One or more of: ${enum}. By default stdout."`
	Output      string   `short:"o" default:"spillway.yaml" placeholder:"FILE" help:"The file to write, or - for standard output. By default spillway.yaml."`
	Force       bool     `help:"Overwrite the file if it exists."`
}

// typeNames are the choices of initCmd.
var typeNames = kong.Vars{
	"sources":      strings.Join(slices.Sorted(maps.Keys(sourceTypes)), ", "),
	"destinations": strings.Join(slices.Sorted(maps.Keys(destinationTypes)), ", "),
}

func (c *initCmd) Run() error {
	config, err := starter.Config(c.Source, c.Destination)
	if err != nil {
		return err
	}
	if c.Output == "-" {
		_, err = os.Stdout.Write(config)
		return err
	}
	if err := starter.Save(c.Output, config, c.Force); err != nil {
		return err
	}
	next := "Edit it"
	if variables := starter.Variables(config); len(variables) > 0 {
		next += ", set " + strings.Join(variables, " and ") + " in the environment"
	}
	_, err = fmt.Printf("Wrote %s. %s, and try it with: spillway doctor -c %[1]s\n", c.Output, next)
	return err
}
