package main

import (
	"fmt"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
)

func TestSyslogNGForwardsAFile(t *testing.T) {
	t.Parallel()
	program := testkit.Program(t, "syslog-ng")
	certificate := testkit.NewCertificate(t)
	secured := fmt.Sprintf(`transport("tls") tls(ca-file(%q) cert-file(%[1]q) key-file(%q))`, certificate.CertFile, certificate.KeyFile)
	for name, way := range map[string]struct{ driver, options, source string }{
		"BSD lines":    {"network", `transport("tcp")`, ""},
		"octet counts": {"syslog", `transport("tcp")`, ""},
		"UDP":          {"syslog", `transport("udp")`, ""},
		"TLS":          {"syslog", secured, certificate.ServerYAML()},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.start(usualAdmin + toFile + "sources:\n net:\n  type: syslog\n  listen: $SYSLOG\n  " + way.source)
			input := numberedLines(0, 100) // few enough for any UDP buffer
			s.write("input.log", input)
			_, port, _ := net.SplitHostPort(s.syslog)
			config := s.write("syslog-ng.conf", fmt.Sprintf(`@version: 3.38
log {
  source { file("$DIR/input.log" flags(no-parse) program-override("app") default-facility(local1) default-priority(info)); };
  destination { %s("127.0.0.1" port(%s) %s); };
  flags(flow-control);
};`, way.driver, port, way.options))
			startSender(t, program, "-F", "--no-caps", "-f", config,
				"-R", filepath.Join(s.dir, "persist"), "-p", filepath.Join(s.dir, "pid"), "-c", filepath.Join(s.dir, "ctl"))

			var want []syslogEvent
			for _, line := range lines(input) {
				want = append(want, syslogEvent{"app", "local1", "info", line})
			}
			require.Equal(t, want, parseSyslog(t, s.fileLines(len(want))))
		})
	}
}
