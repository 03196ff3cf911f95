// Package chaos sends events through real nodes while they, their disks, their bucket,
// their cluster and their destination fail at random. No acknowledged event may be lost
// or altered. It is a test so that it can use the servers that tests start.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/testkit"
	"spillway/internal/testkit/natscluster"
	"spillway/internal/testkit/s3server"
	"spillway/loadtest"
)

var (
	faults = flag.Int("faults", 40, "how many faults to inflict on each kind of group")
	rate   = flag.Float64("rate", 5000, "events a second")
	seed   = flag.Uint64("seed", 1, "chooses the faults")
)

func TestMain(m *testing.M) {
	s3server.Isolate()
	defer s3server.StopAll()
	m.Run()
}

// A fault begins when it is called, and ends when what it returns is.
type fault struct {
	name  string
	begin func() (end func())
}

func (n *node) faults() []fault {
	signal := func(s syscall.Signal) { require.NoError(n.t, n.Signal(s)) }
	return []fault{
		{"SIGKILL", func() func() { n.Kill(); return n.start }},
		{"SIGSTOP", func() func() { signal(syscall.SIGSTOP); return func() { signal(syscall.SIGCONT) } }},
		{"scale-in", func() func() {
			if n.Stop() == nil {
				require.NoError(n.t, os.RemoveAll(filepath.Join(n.disk, "data")))
			}
			return n.start
		}},
		{"reload", func() func() {
			n.reloads++
			n.configure()
			signal(syscall.SIGHUP)
			return func() {}
		}},
		{"full disk", func() func() {
			filler := filepath.Join(n.disk, "filler")
			require.ErrorIs(n.t, os.WriteFile(filler, make([]byte, 100<<20), 0o600), syscall.ENOSPC)
			return func() { require.NoError(n.t, os.Remove(filler)) }
		}},
	}
}

func bucketFaults(proxy *s3server.Proxy) (list []fault) {
	for _, f := range []struct {
		name string
		s3server.Fault
	}{
		{"bucket overloaded", s3server.SlowDown}, {"bucket's replies lost", s3server.LoseReply},
		{"bucket slow", func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
			time.Sleep(1500 * time.Millisecond)
			pass.ServeHTTP(w, r)
		}},
	} {
		list = append(list, fault{f.name, func() func() { proxy.Set(f.Fault); return func() { proxy.Set(nil) } }})
	}
	return list
}

// startCluster returns the nodes' setting, which leads through links that can be cut.
func startCluster(t *testing.T, random *rand.Rand) (setting string, list []fault) {
	// Were the servers to tell their real addresses, the nodes would go round the links.
	cluster := natscluster.New(t, `client_advertise: "127.0.0.1:1"`).StartAll()
	cluster.Client()
	var links []*link
	var urls []string
	for _, addr := range cluster.Addrs {
		links = append(links, newLink(t, addr))
		urls = append(urls, "'nats://"+links[len(links)-1].addr+"'")
	}
	return "nats: {urls: [" + strings.Join(urls, ", ") + "], redeliver_after: 2s, max_size: 1GB}", []fault{
		{"NATS server killed", func() func() {
			i := random.IntN(natscluster.Size)
			cluster.Servers[i].Kill()
			return func() { cluster.Start(i) }
		}},
		{"NATS server stopped", func() func() {
			server := cluster.Servers[random.IntN(natscluster.Size)]
			require.NoError(t, server.Signal(syscall.SIGSTOP))
			return func() { require.NoError(t, server.Signal(syscall.SIGCONT)) }
		}},
		{"NATS partitioned", func() func() {
			for _, l := range links {
				l.flowing.Lock()
			}
			return func() {
				for _, l := range links {
					if random.IntN(2) == 0 {
						l.reset()
					}
					l.flowing.Unlock()
				}
			}
		}},
	}
}

func TestNothingAcknowledgedIsLost(t *testing.T) {
	binary := testkit.Build(t.TempDir(), "spillway/cmd/spillway")
	for _, broker := range []string{"embedded", "cluster"} {
		t.Run(broker, func(t *testing.T) {
			t.Parallel()
			play(t, binary, broker == "cluster")
		})
	}
}

func play(t *testing.T, binary string, withCluster bool) {
	random := rand.New(rand.NewPCG(*seed, 0))
	tally, sinkAddr := loadtest.NewTally(loadtest.Events{Seed: *seed}), freeAddr(t)
	var sink *loadtest.Sink
	openSink := func() {
		var err error
		sink, err = loadtest.ListenHTTP(tally, sinkAddr)
		require.NoError(t, err)
	}
	openSink()
	defer func() { sink.Close() }()
	place := s3server.MinIO.Place(t)
	proxy := place.Proxy(t)
	proxy.Start()
	shared := "bucket: {" + place.Settings(proxy.URL) + ", upload_after: 300ms, adopt_after: 1s}\n"

	// Each part has one fault at a time, so several overlap.
	parts := [][]fault{{{"destination down", func() func() { sink.Close(); return openSink }}}, bucketFaults(proxy)}
	if withCluster {
		setting, list := startCluster(t, random)
		shared, parts = shared+setting, append(parts, list)
	}
	nodes := []*node{newNode(t, binary, sinkAddr, shared), newNode(t, binary, sinkAddr, shared)}
	parts = append(parts, nodes[0].faults(), nodes[1].faults())

	sending, stopSending := context.WithCancel(t.Context())
	defer stopSending()
	connected, sent := make(chan struct{}), make(chan error, 1)
	go func() {
		sent <- loadtest.Send(sending, tally, loadtest.Load{
			Target: "http://" + nodes[0].input, Others: []string{"http://" + nodes[1].input}, Connections: 8, Batch: int(min(*rate/100, 500)),
			Rate: *rate, Duration: 24 * time.Hour, Patience: time.Hour, Connected: func() { close(connected) },
		})
	}()
	<-connected

	inflicted, ends := map[string]int{}, make([]func(), len(parts))
	for count := 0; count < *faults; time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond) {
		i := random.IntN(len(parts))
		// Parts are well more often than not, or nothing would get through.
		if hurt := random.IntN(2) == 0; ends[i] != nil {
			ends[i]()
			ends[i] = nil
		} else if hurt {
			f := parts[i][random.IntN(len(parts[i]))]
			ends[i], count = f.begin(), count+1
			inflicted[f.name]++
		}
	}
	for _, end := range ends {
		if end != nil {
			end()
		}
	}
	before := tally.Counts().Acknowledged
	testkit.Eventually(t, "events are taken again", func() bool { return tally.Counts().Acknowledged > before })
	stopSending()
	require.ErrorIs(t, <-sent, context.Canceled)

	waited := tally.Wait(t.Context(), 2*testkit.Patience)
	report := tally.Report()
	t.Logf("seed %d: %v\n%+v", *seed, inflicted, report.Counts)
	require.NoError(t, report.Err(), "%s\n%s", nodes[0].Output(), nodes[1].Output())
	require.NoError(t, waited)
	require.Zero(t, report.Unknown)
	for _, n := range nodes {
		l, err := n.Admin.Ledger(t.Context(), "out")
		require.NoError(t, err)
		require.Equal(t, l.Accepted+l.TakenOver, l.Delivered+l.Queued+l.HandedOver, fmt.Sprintf("%+v", l))
	}
}
