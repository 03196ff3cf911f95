# Prints one JSON event a line. See docs/destinations.md.
type: stdout
