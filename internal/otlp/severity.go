package otlp

const severityPrefix = "SEVERITY_NUMBER_"

// severities has OTLP's names, and those of syslog and of the usual loggers.
var severities = map[string]uint64{
	"trace": 1, "debug": 5, "info": 9, "warn": 13, "error": 17, "fatal": 21,
	"informational": 9, "information": 9, "notice": 10, "warning": 13, "err": 17, "severe": 17,
	"crit": 18, "critical": 18, "alert": 19, "emerg": 21, "emergency": 21, "panic": 21,
}

// severityNumber returns the number of a name in any letter case, or 0.
func severityNumber(name []byte) uint64 {
	var lower [16]byte
	n := copy(lower[:], name)
	for i := range n {
		lower[i] |= 0x20
	}
	if n == 0 || lower[n-1] < '2' || lower[n-1] > '4' {
		return severities[string(lower[:n])]
	}
	if base := severities[string(lower[:n-1])]; base%4 == 1 {
		return base + uint64(lower[n-1]-'1')
	}
	return 0
}
