package forwarder

import (
	"math/bits"
	"sync"

	"spillway/internal/broker"
	"spillway/internal/bufpool"
	"spillway/internal/frame"
)

// Workers borrow their buffers, so that memory follows the sends under way.
var (
	readers = sync.Pool{New: func() any { return new(frame.Reader) }}
	indexes = sync.Pool{New: func() any { return new(part) }}
)

// worker fills a batch with the frames that are waiting and sends it. It never
// waits for more, so batches are small when idle and full under load.
type worker struct {
	*Forwarder
	encode Encoder
	// growth is what encoding made of a byte of the last frame.
	growth float64
	frames []*broker.Delivery
	batch  *part
}

func (w *worker) run() {
	for w.gate.pass(w.stopping); w.stopping.Err() == nil; w.gate.pass(w.stopping) {
		d := w.waiting()
		if d == nil {
			select {
			case d = <-w.Ahead:
			case d = <-w.Deliveries:
			case <-w.stopping.Done():
				return
			}
		}
		size := w.bodySize(w.gather(d))
		w.reserve(size)
		w.batch = indexes.Get().(*part)
		w.batch.Body = bufpool.Get(size)
		for _, d := range w.frames {
			if err := w.add(d); err != nil {
				// The checksums held, so this is a fault in memory or in our code.
				w.Log.Error("cannot decode a frame; its events stay in the queue", "error", err)
			}
		}
		w.flush(len(w.batch.Body))
		bufpool.Put(w.batch.Body)
		w.batch.Body = nil
		indexes.Put(w.batch)
		w.allowance.release(size)
		clear(w.frames)
		w.batch, w.frames = nil, w.frames[:0]
	}
}

func (w *worker) waiting() *broker.Delivery {
	for _, deliveries := range []<-chan *broker.Delivery{w.Ahead, w.Deliveries} {
		select {
		case d := <-deliveries:
			return d
		default:
		}
	}
	return nil
}

// gather takes waiting frames while another like the last would fit the batch, and
// returns their likely size.
func (w *worker) gather(d *broker.Delivery) (size int) {
	for events := 0; d != nil; d = w.waiting() {
		w.frames = append(w.frames, d)
		size, events = size+w.likelySize(d), events+d.Events
		if size+w.likelySize(d) > int(w.limits.MaxSize) || events+d.Events > w.limits.MaxEvents {
			break
		}
	}
	return size
}

func (w *worker) likelySize(d *broker.Delivery) int { return int(float64(d.RawSize) * w.growth) }

// bodySize keeps to powers of two, so that few sizes linger in the pool.
func (w *worker) bodySize(size int) int {
	return 1 << bits.Len(uint(max(min(size+size/8, int(w.limits.MaxSize)), 16<<10)))
}

func (w *worker) add(d *broker.Delivery) error {
	if w.Tap != nil {
		w.Tap(frame.Body{Summary: d.Summary, Data: d.Bytes[frame.HeaderSize:]})
	}
	b := w.batch
	// A cluster repeats all of a frame if any of it is unconfirmed, so frames stay whole if they can.
	if size := w.likelySize(d); size <= int(w.limits.MaxSize) && d.Events <= w.limits.MaxEvents &&
		(len(b.Body)+size > int(w.limits.MaxSize) || len(b.items)+d.Events > w.limits.MaxEvents) {
		w.flush(len(b.Body))
	}
	reader := readers.Get().(*frame.Reader)
	defer putReader(reader, d)
	if err := reader.Open(d.Frame); err != nil {
		return err
	}
	var unfit condemned
	defer func() { w.deadLetter(unfit) }()
	encoded := 0
	for index := range d.Events {
		e, err := reader.Next()
		if err != nil {
			return err
		}
		start := len(b.Body)
		body, refusal := w.encode(b.Body, e)
		if refusal != nil {
			unfit.add(item{d, index}, refusal)
			continue
		}
		size := len(body) - start
		if b.Body = body; len(body) > int(w.limits.MaxSize) {
			w.flush(start)
		}
		b.items, b.Sizes, encoded = append(b.items, item{d, index}), append(b.Sizes, int32(size)), encoded+size
		if len(b.items) >= w.limits.MaxEvents || len(b.Body) >= int(w.limits.MaxSize) {
			w.flush(len(b.Body))
		}
	}
	w.growth = float64(encoded) / float64(d.RawSize)
	return nil
}

// putReader leaves one that has read a huge event to the collector.
func putReader(reader *frame.Reader, last *broker.Delivery) {
	if last.RawSize <= 2*frame.TargetSize {
		readers.Put(reader)
	}
}

// flush delivers the items, which take the first size bytes of the body.
func (w *worker) flush(size int) {
	b := w.batch
	if len(b.items) == 0 {
		return
	}
	rest := b.Body[size:]
	if w.deliver(fromQueue, part{Batch: Batch{b.Body[:size], b.Sizes}, items: b.items}).lent {
		*b = part{Batch: Batch{Body: append(bufpool.Get(w.bodySize(len(rest))), rest...)}}
		return
	}
	clear(b.items)
	b.items, b.Sizes, b.Body = b.items[:0], b.Sizes[:0], b.Body[:copy(b.Body, rest)]
}
