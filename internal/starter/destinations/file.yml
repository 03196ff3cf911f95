# Appends one JSON event a line. See docs/destinations.md.
type: file

# It can be rotated with no signal.
path: events.ndjson
