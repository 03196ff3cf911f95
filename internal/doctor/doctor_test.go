package doctor

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/gateway"
	"spillway/internal/config"
	"spillway/internal/probe"
	"spillway/internal/testkit"
	"spillway/internal/testkit/s3server"
	"spillway/spool"
	"spillway/spool/disk"
)

// secret is the credential in these tests, and part of each wrong one.
const secret = "hunter2-hunter2"

func TestMain(m *testing.M) {
	s3server.Isolate()
	defer s3server.StopAll()
	m.Run()
}

// examine returns the report as people read it, with runs of white space as one.
func examine(t *testing.T, checks ...Check) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, Run(t.Context(), testkit.Patience, checks).WriteText(&text))
	require.NotContains(t, text.String(), secret)
	t.Log(text.String())
	return strings.Join(strings.Fields(text.String()), " ")
}

func TestChecksRunSideBySideAndAHungOneIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung, began := make(chan struct{}), time.Now()
		defer close(hung)
		slow := Check{"slow", func(context.Context) []probe.Finding {
			time.Sleep(9 * time.Second)
			return []probe.Finding{probe.OK("done")}
		}}
		report := Run(t.Context(), 10*time.Second, []Check{slow, {"hung", func(context.Context) []probe.Finding { <-hung; return nil }}, slow, slow})
		require.Equal(t, 10*time.Second+grace, time.Since(began))
		require.False(t, report.OK)
		require.EqualValues(t, 3, report.Count(probe.Passed))
		require.Equal(t, "hung", report.Findings[1].Key)
		require.Equal(t, probe.Failed, report.Findings[1].Result)
	})
}

func TestOthersTextStaysText(t *testing.T) {
	report := Run(t.Context(), time.Minute, []Check{{"a", func(context.Context) []probe.Finding {
		return probe.About("\x1b[2J", probe.Warn("one\nok two", "mend"), probe.Skip("why"))
	}}})
	var text strings.Builder
	require.NoError(t, report.WriteText(&text))
	require.True(t, report.OK)
	require.Equal(t, `a
  WARNING      \u001b[2J: one\u000aok two
               fix: mend
  not checked  \u001b[2J: why

0 ok, 1 warning, 0 failed, 1 not checked
`, text.String())
}

func TestTheDiskIsHeldToTheQueues(t *testing.T) {
	dir := t.TempDir()
	try := func(dataDir string, minFree config.Size, queue string) string {
		lanes := testkit.Settings[spool.Settings](t, "dead_letters: {max_size: 1MB}\nqueue: {max_size: "+queue+"}")
		return examine(t, Check{"data_dir", Disk{filepath.Join(dir, dataDir), minFree, map[string]spool.Settings{"out": *lanes}}.Probe})
	}
	require.Regexp(t, `can be created ok \S+ \S+ is free; .* may grow by 3.0 MB .* a sync takes`, try("new/data", 1, "2MB"))
	require.Regexp(t, `WARNING \S+ \S+ is free; .* lower queue.max_size`, try("new/data", 1, "1EB"))
	require.Regexp(t, `FAILED \S+ \S+ is free; .* lower min_free_disk`, try("new/data", 1<<60, "2MB"))
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)

	require.NoError(t, os.MkdirAll(dir+"/lanes/out/queue", 0o700))
	require.NoError(t, os.WriteFile(dir+"/lanes/out/queue/segment", make([]byte, 1e6), 0o600))
	require.Contains(t, try("", 1, "2MB"), "may grow by 2.0 MB")
	require.Regexp(t, "FAILED .* not a directory", try("lanes/out/queue/segment", 1, "2MB"))

	require.Equal(t, probe.Passed, judgeSyncs([]time.Duration{time.Second, time.Millisecond, time.Millisecond}).Result)
	require.Equal(t, probe.Warned, judgeSyncs([]time.Duration{time.Second, time.Millisecond, time.Second}).Result)
}

func TestAPortInUseIsAFaultUnlessANodeRuns(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	d, port := Disk{Dir: t.TempDir()}, Port{"sources.a", gateway.Sockets{Address: config.Listen(listener.Addr().String()), TCP: true}}
	require.Regexp(t, "FAILED .* another program listens there", examine(t, Ports([]Port{port}, d.InUse())...))

	lock, err := disk.OS{}.Lock(filepath.Join(d.Dir, "lock"))
	require.NoError(t, err)
	require.Regexp(t, "not checked .* by the node .* FAILED .* sources.a listens there too", examine(t, Ports([]Port{port, port}, d.InUse())...))
	require.NoError(t, lock.Close())
	require.False(t, d.InUse())
}

func TestOurCertificatesAreHeldToTheirDates(t *testing.T) {
	const day = 24 * time.Hour
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	file := func(from time.Duration, until ...time.Duration) string {
		var content []byte
		for _, left := range until {
			template := &x509.Certificate{NotBefore: time.Now().Add(from), NotAfter: time.Now().Add(left)}
			der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
			require.NoError(t, err)
			content = append(content, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
		}
		path := filepath.Join(t.TempDir(), "cert.pem")
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return path
	}
	for want, tls := range map[string]config.TLS{
		"ok cert: the certificate is valid":             {Cert: file(-day, 6*day)},
		"WARNING cert: the certificate expires in 10 d": {Cert: file(-300*day, 10*day+time.Hour)},
		"FAILED cert: the certificate expired":          {Cert: file(-300*day, 90*day, -day)},
		"FAILED cert: the certificate is not valid":     {Cert: file(day, 90*day)},
		"ok ca: the certificate is valid":               {CA: file(-300*day, -day, 90*day)},
		"FAILED client_ca: the certificate expired":     {ClientCA: file(-300*day, -day)},
	} {
		require.Contains(t, examine(t, Certificates("tls", &tls)), want)
	}
}
