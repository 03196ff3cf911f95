package chaos

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
	"spillway/loadtest"
)

// node is a real process on a small file system of its own.
type node struct {
	*loadtest.Node
	t       *testing.T
	input   string
	disk    string
	options loadtest.NodeOptions
	config  func(variant int) string
	reloads int
}

func freeAddr(t *testing.T) string {
	addr, err := loadtest.FreeAddr()
	require.NoError(t, err)
	return addr
}

// smallDisk is mounted where only a process of ours sees it, and is reached through that process.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	unshare := testkit.Program(t, "unshare")
	if err := exec.Command(unshare, "-rm", "true").Run(); err != nil {
		testkit.Unavailable(t, "this test needs a mount namespace")
	}
	holder := exec.Command(unshare, "-rm", "sh", "-c", `mount -t tmpfs -o size=96m none "$0" && touch "$0/mounted" && exec sleep infinity`, dir)
	var disk string
	process, err := loadtest.StartProcess(t.Context(), holder, nil, func(context.Context) bool {
		disk = fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, dir)
		_, err := os.Stat(disk + "/mounted")
		return err == nil
	})
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	return disk
}

func newNode(t *testing.T, binary, sink, shared string) *node {
	n := &node{t: t, input: freeAddr(t), disk: smallDisk(t)}
	n.options = loadtest.NodeOptions{Binary: binary, ConfigFile: filepath.Join(t.TempDir(), "spillway.yaml"), Admin: freeAddr(t)}
	n.config = func(variant int) string {
		return fmt.Sprintf(`
data_dir: %s/data
min_free_disk: 2MB
admin: {listen: %s}
shutdown: {timeout: 3s}
sources: {in: {type: http, listen: %s}}
destinations:
  out: {type: http, endpoints: [{url: "http://%s/%d"}], queue: {max_size: %dMB, order: %s}}
%s`, n.disk, n.options.Admin, n.input, sink, variant, 8<<(variant%3), []string{"fifo", "live_first"}[variant%2], shared)
	}
	n.configure()
	n.start()
	return n
}

func (n *node) configure() {
	require.NoError(n.t, os.WriteFile(n.options.ConfigFile, []byte(n.config(n.reloads)), 0o600))
}

func (n *node) start() {
	var err error
	n.Node, err = loadtest.StartNode(n.t.Context(), n.options)
	require.NoError(n.t, err)
	n.t.Cleanup(n.Kill)
}

// link passes connections on to a server, until it is cut.
type link struct {
	addr string
	// flowing is held by whoever cuts the link, so that bytes vanish as in a partition.
	flowing sync.RWMutex
	open    sync.Map
}

func newLink(t *testing.T, server string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &link{addr: listener.Addr().String()}
	t.Cleanup(func() { listener.Close(); l.reset() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", server); err != nil {
				near.Close()
			} else {
				go l.pass(near, far)
				go l.pass(far, near)
			}
		}
	}()
	return l
}

func (l *link) pass(to, from net.Conn) {
	l.open.Store(to, nil)
	defer l.open.Delete(to)
	defer to.Close()
	_, _ = io.Copy(gated{to, &l.flowing}, from)
}

func (l *link) reset() {
	for conn := range l.open.Range {
		conn.(net.Conn).Close()
	}
}

type gated struct {
	to      io.Writer
	flowing *sync.RWMutex
}

func (g gated) Write(p []byte) (int, error) {
	g.flowing.RLock()
	g.flowing.RUnlock() //nolint:staticcheck // only to wait
	return g.to.Write(p)
}
