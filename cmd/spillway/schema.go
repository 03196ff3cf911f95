package main

import (
	_ "embed"
	"os"
)

// configSchema is made by TestTheSchemaAndTheReferenceAreCurrent, since its descriptions come from the manual.
//
//go:embed spillway.schema.json
var configSchema []byte

type schemaCmd struct{}

func (schemaCmd) Run() error {
	_, err := os.Stdout.Write(configSchema)
	return err
}
