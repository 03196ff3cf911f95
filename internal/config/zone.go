package config

import (
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zone files
)

// Zone is the IANA name of a time zone. Empty is UTC.
type Zone string

// UnmarshalText reads a zone.
func (z *Zone) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "UTC") {
		*z = ""
		return nil
	}
	// "Local" would mean the zone of whichever machine sends the event on.
	if _, err := time.LoadLocation(string(text)); err != nil || string(text) == "Local" {
		return errors.New("must be an IANA time zone, such as UTC or Europe/Berlin")
	}
	*z = Zone(text)
	return nil
}
