// Package sourcetest holds every source to the same promises, on the real program:
// Contract for what is acknowledged, and Speed for what it costs. For a source
// inside the test's process, see testkit.StartSource.
package sourcetest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
	"spillway/loadtest"
)

// Protocol is a source and a client for it.
type Protocol struct {
	// Source is the source's settings but for listen, as in "type: beats, max_event_size: 1MB".
	Source string
	// Dial is called again after any error, from several goroutines at once.
	Dial func(ctx context.Context, addr string) (Client, error)
}

// Client is one connection to a source.
type Client interface {
	// Send returns nil only if all the events were acknowledged. Each is a JSON
	// object on one line. Once ctx ends it should return soon, and Close is called.
	Send(ctx context.Context, events [][]byte) error
	Close() error
}

// node is the program with one source, and a destination that sink stands for.
type node struct {
	*loadtest.Node
	t       testing.TB
	addr    string
	options loadtest.NodeOptions
}

func build(t testing.TB) string { return testkit.Build(t.TempDir(), "spillway/cmd/spillway") }

func newNode(t testing.TB, binary, source, queue string, sink http.HandlerFunc) *node {
	server := httptest.NewServer(sink)
	t.Cleanup(server.Close)
	dir := t.TempDir()
	n := &node{t: t, addr: freeAddr(t)}
	n.options = loadtest.NodeOptions{Binary: binary, ConfigFile: filepath.Join(dir, "spillway.yaml"), Admin: freeAddr(t)}
	config := fmt.Sprintf(`
data_dir: %s/data
min_free_disk: 1MB
admin: {listen: %s}
sources: {in: {listen: %s, %s}}
destinations: {out: {type: http, compression: none, endpoints: [{url: '%s'}], queue: {%s}}}
`, dir, n.options.Admin, n.addr, source, server.URL, queue)
	require.NoError(t, os.WriteFile(n.options.ConfigFile, []byte(config), 0o600))
	return n
}

func freeAddr(t testing.TB) string {
	addr, err := loadtest.FreeAddr()
	require.NoError(t, err)
	return addr
}

func (n *node) start() {
	started, err := loadtest.StartNode(n.t.Context(), n.options)
	require.NoError(n.t, err)
	n.Node = started
	n.t.Cleanup(started.Kill)
}

func (n *node) ledger() loadtest.Ledger {
	ledger, err := n.Admin.Ledger(n.t.Context(), "out")
	require.NoError(n.t, err)
	return ledger
}

// converse dials, and has next's batches acknowledged until it returns none or something fails.
func (p Protocol) converse(ctx context.Context, addr string, next func() [][]byte, acknowledged func([][]byte)) error {
	client, err := p.Dial(ctx, addr)
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	for events := next(); len(events) > 0 && ctx.Err() == nil; events = next() {
		if err := client.Send(ctx, events); err != nil {
			return err
		}
		acknowledged(events)
	}
	return nil
}
