// Package mutation proves that the tests can fail. It takes out each sync, checksum and
// rule of order in turn, in an overlay that leaves the files alone, and expects a test to
// notice. That takes minutes, so it needs -mutate; without, it only checks that the list is up to date.
package mutation

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var mutate = flag.Bool("mutate", false, "run the tests against each mutation")

const root = "../.."

// A mutation replaces the one place in file that reads rule. The tests of the file's own package are to notice, unless others are named.
type mutation struct{ name, file, rule, without, testedBy string }

var mutations = []mutation{
	{"a segment's sync", "spool/writer.go", "err := w.file.Sync(); err != nil", "err := error(nil); err != nil", ""},
	{"a failed sync is told", "spool/writer.go", "err := w.file.Sync(); err != nil", "err := w.file.Sync(); false", ""},
	{"a new segment's name", "spool/writer.go", "return w.spool.FS.SyncDir(w.dir)", "return nil", ""},
	{"no append after a failure", "spool/writer.go", "w.abandon(commit.err)", "w.buffered = nil", ""},
	{"a new directory's name", "spool/disk/disk.go", "err = on.SyncDir(parent)", "err = nil", "spool"},
	{"a whole file's sync", "spool/spool.go", "err = f.Sync()", "err = nil", ""},
	{"the checkpoint's name", "spool/checkpoint.go", "return l.spool.FS.SyncDir(l.dir)", "return nil", ""},
	{"the name of bytes set aside", "spool/damage.go", "err := l.spool.FS.SyncDir(dir); err != nil", "err := error(nil); err != nil", ""},
	{"a shelf's name", "spool/shelving.go", "err = l.spool.FS.SyncDir(l.dir)", "err = nil", ""},
	{"a recovered segment's sync", "spool/recover.go", "if file.Sync() == nil {", "if true {", ""},
	{"stubs go before keys", "spool/keeper.go", "_ = t.spool.FS.SyncDir(l.dir)", "", ""},
	{"stubs go before a hand-over", "spool/handover.go", "_ = l.spool.FS.SyncDir(l.dir)", "", ""},
	{"a pause's name", "internal/operate/valve.go", "return v.fs.SyncDir(dir)", "return nil", ""},

	{"a frame's header checksum", "internal/frame/frame.go", " || le.Uint32(b[48:]) != Checksum(b[:48])", "", ""},
	{"a frame's body checksum", "internal/frame/frame.go", " || Checksum(b[HeaderSize:]) != h.bodyChecksum", "", ""},
	{"a record's stamp", "spool/record.go", "return frame.Checksum(input[:])", "return 0", ""},
	{"the checkpoint's checksum", "spool/checkpoint.go", " || le.Uint32(content[end:]) != frame.Checksum(content[:end])", "", ""},
	{"a shelf's checksum", "spool/shelf.go", " || le.Uint32(content[end:]) != frame.Checksum(content[:end])", "", ""},

	{"a sender waits for the sync", "spool/reserve.go", "\t\t<-c.done\n", "", "gateway"},
	{"bucket mode waits for the upload", "spool/safety.go", "if !c.isSafe() {", "if false {", ""},
	{"all lanes have room before any is written", "gateway/commit.go", "if refusal != nil {", "if refusal != nil && len(rooms) == 0 {", ""},
	{"a file is freed only once copied", "spool/overflow.go", "if s.local && s.copy.confirmed {", "if s.local && s.sealed {", ""},
	{"a failed upload is no copy", "spool/uploader.go", "return err == nil, err", "return true, err", ""},
	{"a segment goes only when finished", "spool/lane.go", "if s.sealed && s.unfinished() == 0 {", "if s.sealed && s.taken.count == s.events {", ""},
	{"a hand-over lets go only of copies", "spool/handover.go", "if s.copy.confirmed && !s.copy.missing {", "if !s.copy.missing {", ""},
	{"a hand-over lists the bucket first", "spool/handover.go", "verified = t.verify(uploading) && ", "verified = ", ""},
	{"dead letters are copied before a key goes", "spool/keeper.go", "if len(waiting) == 0 {", "if true {", ""},
	{"a missing key proves nothing", "spool/reconcile.go", "if explained {", "if explained || true {", ""},
	{"the embedded broker is no safe place", "internal/relay/publish.go", "case r.stream.Durable():", "default:", ""},
	{"a failed publish releases nothing", "internal/relay/publish.go", "again, failure = append(again, p), err", "p.finish(spool.HandedOver)", ""},
	{"a dead letter is durable first", "internal/deadletter/deadletter.go", "err = room.Commit().WaitSafe(ctx, math.MaxInt64)", "_, _ = room.Commit(), math.MaxInt64", "forwarder"},
	{"an owed confirmation is awaited", "forwarder/deliver.go", "settle(err == nil)", "settle(true)", ""},
}

func TestEachMutationIsNoticed(t *testing.T) {
	for _, m := range mutations {
		t.Run(m.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join(root, m.file))
			require.NoError(t, err)
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), m.rule), "the list is out of date")
			if !*mutate {
				return
			}
			mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			require.NoError(t, os.WriteFile(mutant, []byte(strings.Replace(string(source), m.rule, m.without, 1)), 0o600))
			replacements, err := json.Marshal(map[string]map[string]string{"Replace": {path: mutant}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replacements, 0o600))

			if m.testedBy == "" {
				m.testedBy = filepath.Dir(m.file)
			}
			test := exec.CommandContext(t.Context(), "go", append([]string{"test", "-vet=off", "-failfast", "-timeout=3m"}, strings.Fields("./"+m.testedBy)...)...)
			// In the environment, the overlay also reaches the programs that tests build.
			test.Dir, test.Env = root, append(os.Environ(), "GOFLAGS=-overlay="+overlay)
			said, _ := test.CombinedOutput()
			noticed := regexp.MustCompile(`--- FAIL: \S+|panic: .*`).Find(said)
			require.NotNil(t, noticed, "no test failed:\n%s", said)
			t.Logf("%s", noticed)
		})
	}
}
