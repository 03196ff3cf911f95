package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
	"spillway/loadtest"
)

// startSender runs a log daemon until the test ends.
func startSender(t *testing.T, program string, args ...string) {
	sender, err := loadtest.StartProcess(t.Context(), exec.Command(program, args...), nil, func(context.Context) bool { return true })
	require.NoError(t, err)
	t.Cleanup(sender.Kill)
}

func numberedLines(first, count int) string {
	var text strings.Builder
	for n := range count {
		fmt.Fprintf(&text, "line-%d-é\n", first+n)
	}
	return text.String()
}

func TestRsyslogLosesNothingOverRELPWhenTheNodeIsKilledOrStopped(t *testing.T) {
	t.Parallel()
	rsyslogd := testkit.Program(t, "rsyslogd")
	if modules, _ := filepath.Glob("/usr/lib*/*/rsyslog/omrelp.so"); len(modules) == 0 {
		testkit.Unavailable(t, "this test needs rsyslog-relp")
	}
	certificate := testkit.NewCertificate(t)
	secured := fmt.Sprintf(`tls="on" tls.caCert=%q tls.myCert=%[1]q tls.myPrivKey=%q tls.authMode="certvalid"`, certificate.CertFile, certificate.KeyFile)
	for name, way := range map[string]struct{ action, source string }{"plain": {}, "TLS": {secured, certificate.ServerYAML()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const part = 3000
			s := newSite(t)
			nodeConfig := usualAdmin + toFile + "sources:\n net:\n  type: relp\n  listen: $SYSLOG\n  " + way.source
			input, err := os.Create(filepath.Join(s.dir, "input.log"))
			require.NoError(t, err)
			defer input.Close()
			_, port, _ := net.SplitHostPort(s.syslog)
			node := s.start(nodeConfig)
			startSender(t, rsyslogd, "-n", "-i", filepath.Join(s.dir, "pid"), "-f", s.write("rsyslog.conf", fmt.Sprintf(`
global(workDirectory="$DIR" processInternalMessages="on")
module(load="imfile")
module(load="omrelp")
input(type="imfile" file="$DIR/input.log" tag="app:" facility="local1" severity="info" ruleset="forward")
ruleset(name="forward") {
  action(type="omrelp" target="127.0.0.1" port=%q template="RSYSLOG_SyslogProtocol23Format"
         action.resumeRetryCount="-1" action.resumeInterval="1" windowSize="2048" %s)
}
action(type="omfile" file="$DIR/rsyslog.log")`, port, way.action)))

			for round, end := range []func(){func() { node.Kill() }, func() { require.NoError(t, node.Stop()) }, nil} {
				_, err := input.WriteString(numberedLines(round*part, part))
				require.NoError(t, err)
				if end != nil {
					testkit.Eventually(t, "events are on their way", func() bool { return s.out().Accepted > 0 })
					end()
					node = s.start(nodeConfig)
				}
			}
			whole := regexp.MustCompile(`"app":"app","facility":"local1","severity":"info","message":"(line-\d+-é)"`)
			testkit.Eventually(t, "every line arrives", func() bool {
				arrived := map[string]bool{}
				for _, match := range whole.FindAllStringSubmatch(strings.Join(s.fileLines(1), "\n"), -1) {
					arrived[match[1]] = true
				}
				return len(arrived) == 3*part
			})
		})
	}
}
