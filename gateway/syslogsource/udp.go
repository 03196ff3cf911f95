package syslogsource

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/time/rate"

	"spillway/gateway"
	"spillway/gateway/tcpin"
	"spillway/internal/access"
	"spillway/internal/config"
	"spillway/internal/event"
)

const (
	datagramsPerRead = 32
	maxDatagram      = 64 << 10
	dropCheckEvery   = time.Second
	// quietTime without a datagram tells a stopping node that the socket is empty.
	quietTime = 20 * time.Millisecond
)

// udpServer reads on one goroutine and commits on another, so that the socket is
// emptied while the disk syncs. That makes two batches at most.
type udpServer struct {
	*source
	socket   *net.UDPConn
	stopping atomic.Bool
	running  sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	next    *gateway.Batch // what the reader has gathered, if anything
	done    bool           // the reader has returned
}

func (src *source) listenUDP() error {
	conn, err := net.ListenPacket("udp", src.addr)
	if err != nil {
		return err
	}
	s := &udpServer{source: src, socket: conn.(*net.UDPConn)}
	s.changed.L = &s.mu
	if granted := setReceiveBuffer(s.socket, int(src.ReceiveBuffer)); granted < int(src.ReceiveBuffer) {
		src.intake.Log.Info("the kernel limits the UDP receive_buffer, so bursts may be dropped; raise net.core.rmem_max",
			"wanted", src.ReceiveBuffer, "granted", config.Size(granted))
	}
	src.addr, src.halves = conn.LocalAddr().String(), append(src.halves, s)
	finished := make(chan struct{})
	s.running.Go(func() { s.read(); close(finished) })
	s.running.Go(s.commit)
	s.running.Go(func() { s.watchDrops(finished) })
	return nil
}

func (s *udpServer) read() {
	// ReadBatch is recvmmsg, and serves IPv6 as well.
	reader := ipv4.NewPacketConn(s.socket)
	datagrams := make([]ipv4.Message, datagramsPerRead)
	for i := range datagrams {
		datagrams[i].Buffers = [][]byte{make([]byte, maxDatagram)}
	}
	for {
		draining := s.stopping.Load()
		if draining {
			_ = s.socket.SetReadDeadline(time.Now().Add(quietTime))
		}
		n, err := reader.ReadBatch(datagrams, 0)
		if errors.Is(err, net.ErrClosed) || draining && errors.Is(err, os.ErrDeadlineExceeded) && !tcpin.IsReadable(s.socket) {
			break
		}
		s.gather(datagrams[:max(n, 0)])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done = true
	s.changed.Broadcast()
}

// gather makes one event of each datagram, whatever line breaks it holds.
func (s *udpServer) gather(datagrams []ipv4.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var previous netip.Addr
	for _, datagram := range datagrams {
		from, _ := datagram.Addr.(*net.UDPAddr)
		sender := from.AddrPort().Addr()
		if sender != previous && !s.Allows(sender) {
			s.intake.Refused(gateway.Unauthorized, sender.Unmap().String(), access.ErrNotAllowed)
			continue
		}
		for s.next != nil && s.next.Size() >= s.batchSize {
			s.changed.Broadcast()
			s.changed.Wait()
		}
		if s.next == nil {
			s.next, previous = s.intake.NewBatch(gateway.NewUnchargedHold()), netip.Addr{}
		}
		if sender != previous {
			previous = sender
			s.next.From(previous, s.ZoneOf(previous))
		}
		if data, flags := Clean(datagram.Buffers[0][:datagram.N], false, s.maxEvent); len(data) > 0 {
			if flags == event.Truncated {
				s.intake.Truncated.Add(1)
			}
			_ = s.next.Add(event.Syslog, flags, data) // a patient hold never fails
		}
	}
	s.changed.Broadcast()
}

func (s *udpServer) commit() {
	for {
		s.mu.Lock()
		for s.next == nil && !s.done {
			s.changed.Wait()
		}
		batch := s.next
		s.next = nil
		s.changed.Broadcast()
		s.mu.Unlock()
		if batch == nil {
			return
		}
		batch.CommitOrDrop()
		batch.Release()
	}
}

// watchDrops reports what the kernel dropped, and closes the socket once finished is.
func (s *udpServer) watchDrops(finished <-chan struct{}) {
	defer s.socket.Close()
	ticker := time.NewTicker(dropCheckEvery)
	defer ticker.Stop()
	warning := rate.Sometimes{Interval: 30 * time.Second}
	for seen, last := uint32(0), false; !last; {
		select {
		case <-ticker.C:
		case <-finished:
			last = true
		}
		if drops, ok := kernelDrops(s.socket); ok && drops != seen {
			total := s.intake.KernelDrops.Add(int64(drops - seen))
			seen = drops
			warning.Do(func() {
				s.intake.Log.Warn("the kernel dropped UDP datagrams; raise receive_buffer, or send over TCP", "so_far", total)
			})
		}
	}
}

// Shutdown reads what the kernel has buffered, until the socket is quiet or ctx ends.
func (s *udpServer) Shutdown(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { s.socket.Close() })()
	s.stopping.Store(true)
	_ = s.socket.SetReadDeadline(time.Now().Add(quietTime))
	s.running.Wait()
}
