package natives

import (
	"unsafe"

	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// This file keeps the natives of a sandboxed runtime within the quota of their set of globals.

const (
	sandboxQuota = 512 << 20
	// maxJoined bounds the points that one join merges in a sandbox, and with them the time of a step that waits for it.
	maxJoined = 1 << 16
	// nativesPerLook is how often the context is looked at. The interpreter does so less often, and an untrusted module
	// can make each native slow.
	nativesPerLook = 8
)

// These estimate from above what each thing takes on the host.
const (
	// bufferSize includes the block and the span that a buffer may be the only owner of.
	bufferSize = 512
	viewSize   = 128
	// pointSize includes the point's places in the scheduler's lists of stored fences.
	pointSize = 32
	// spanSize includes a span's place in a list, or among the sources of a scatter.
	spanSize = 256
)

// runBounded runs a native of a sandboxed runtime. It is on the path of every warm call.
func (h *Host) runBounded(run handler, args, results []vm.Value) error {
	err := run(h, args, results)
	for i := range results {
		if results[i].Ref != nil {
			h.count(results[i].Ref)
		}
	}
	if h.borrowed != 0 {
		h.Quota.Refund(h.borrowed)
		h.borrowed = 0
	}
	if err != nil {
		return err
	}
	h.nativeCount++
	if h.nativeCount%nativesPerLook == 0 && h.thread.Context.Err() != nil {
		return status.FromContext(h.thread.Context)
	}
	if h.Quota.Full() {
		return h.Quota.Check()
	}
	return nil
}

// borrow counts bytes that the running native is about to allocate, until it returns.
func (h *Host) borrow(size int64) error {
	if h.Quota == nil {
		return nil
	}
	if err := h.Quota.Take(size); err != nil {
		return err
	}
	h.borrowed += size
	return nil
}

// count charges for a native's result. Recordings, executables and fences are counted where they are made.
func (h *Host) count(ref vm.Ref) {
	switch ref := ref.(type) {
	case *Buffer:
		ref.countIn(h.Quota)
	case *View:
		ref.quota = h.Quota
		h.Quota.Add(ref.size())
		ref.Buffer.countIn(h.Quota)
	case *memoryFile:
		quota.AddUntilCollected(h.Quota, ref, int64(unsafe.Sizeof(*ref)))
	}
}

// countIn charges for a buffer that is new. One with other owners is counted already, or is the application's.
func (b *Buffer) countIn(q *quota.Quota) {
	if b.refs.Load() == 1 {
		b.quota = q
		q.Add(bufferSize)
	}
}

func (v *View) size() int64 { return viewSize + 8*int64(cap(v.Shape)) }

// takeCounted is takeSpare for an item that the module may keep.
func takeCounted[T any](h *Host, spare []T, used *int) *T {
	isNew := *used == len(spare)
	item := takeSpare(spare, used)
	if isNew {
		quota.AddUntilCollected(h.Quota, item, int64(unsafe.Sizeof(*item)))
	}
	return item
}

// Abandon is for a host whose call has ended, and that is not reused since its fences or work may outlive the call.
func (h *Host) Abandon() {
	h.thread = nil
	h.Misses = nil
	quota.AddUntilCollected(h.Quota, h, int64(unsafe.Sizeof(*h)))
}
