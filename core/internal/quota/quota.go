// Package quota bounds the host memory that an untrusted module holds through its natives.
package quota

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
	"weak"

	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/internal/status"
)

// Quota counts bytes. It is safe for many goroutines. A nil Quota counts nothing, and has no limit.
//
// Counting never fails, so that it can be done under any lock. The limit is enforced by Check, between natives.
type Quota struct {
	limit int64
	used  atomic.Int64
	// collecting is held while the collector runs, so that a crowd of calls runs it once.
	collecting sync.Mutex

	// mu guards the fields below. It is taken last.
	mu      sync.Mutex
	objects []object
	// sweepAt is the length at which objects is next rid of those that are gone.
	sweepAt int
}

// object is something with no count of references, whose end only Go's collector can tell.
type object struct {
	pointer weak.Pointer[byte]
	size    int64
}

// New returns a quota of limit bytes.
func New(limit int64) *Quota { return &Quota{limit: limit} }

// Add counts size more bytes.
func (q *Quota) Add(size int64) {
	if q != nil {
		q.used.Add(size)
	}
}

// Refund undoes Add or Take.
func (q *Quota) Refund(size int64) { q.Add(-size) }

// Take is Add and Check, for bytes that are about to be allocated. If it fails, it counts nothing.
func (q *Quota) Take(size int64) error {
	if q == nil {
		return nil
	}
	if size > q.limit {
		return q.exceeded(size)
	}
	q.Add(size)
	err := q.Check()
	if err != nil {
		q.Refund(size)
	}
	return err
}

// AddUntilCollected counts size more bytes for as long as the allocation that owner points into is reachable.
func AddUntilCollected[T any](q *Quota, owner *T, size int64) {
	if q != nil {
		q.watch((*byte)(unsafe.Pointer(owner)), size)
	}
}

func (q *Quota) watch(owner *byte, size int64) {
	const weakPointerSize = 96
	size += weakPointerSize
	q.Add(size)
	pointer := weak.Make(owner)
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.objects) >= q.sweepAt {
		q.sweepLocked()
	}
	q.objects = append(q.objects, object{pointer, size})
}

func (q *Quota) sweepLocked() {
	const fewestBetweenSweeps = 1024
	q.objects = slices.DeleteFunc(q.objects, func(o object) bool {
		gone := o.pointer.Value() == nil
		if gone {
			q.Refund(o.size)
		}
		return gone
	})
	q.sweepAt = 2*len(q.objects) + fewestBetweenSweeps
}

// Full reports whether the count is a quarter past the limit. That slack is for garbage: without it, a module that
// stays just below the limit could make the collector run for each object.
func (q *Quota) Full() bool { return q != nil && q.used.Load() > q.limit+q.limit/4 }

// Check fails if the quota is Full, and still past the limit once garbage has been collected.
// The caller must hold no lock.
func (q *Quota) Check() error {
	if !q.Full() {
		return nil
	}
	return q.collect()
}

func (q *Quota) collect() error {
	q.collecting.Lock()
	defer q.collecting.Unlock()
	if !q.Full() {
		return nil
	}
	runtime.GC()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sweepLocked()
	if used := q.used.Load(); used > q.limit {
		return q.exceeded(used)
	}
	return nil
}

func (q *Quota) exceeded(size int64) error {
	return status.Errorf(status.ResourceExhausted,
		"the module needs %s of the host's memory for command buffers, executables, fences, views, queued work and copies, "+
			"and the limit in a sandbox is %s", fault.Bytes(size), fault.Bytes(q.limit))
}
