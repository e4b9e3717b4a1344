// Package sched orders work by timeline semaphores, carries failures along them, and proves which waits can never end.
// It knows nothing of modules or of the plugin protocol. docs/architecture.md defines its words.
//
// A [Call] makes operations. Each waits for some points and then signals others, and is work for a [Queue], a barrier,
// or a blocked caller. Work whose waits are all owed by submissions of its own queue is sent at once; any other
// operation stays here until its waits are reached.
//
// Everything that is linked by a fence is in one [Domain], which has the only lock.
package sched

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/internal/status"
)

// Scheduler is what the domains of one runtime share. No call takes its lock, once its domains are merged.
type Scheduler struct {
	closed atomic.Pointer[error]
	life   context.Context
	end    context.CancelFunc
	// hasLines is set once any device has several queues.
	hasLines atomic.Bool

	// mu is held while two domains merge, and is taken before their locks. It guards the fields below.
	mu            sync.Mutex
	deviceDomains map[*Domain]struct{}
	queueCount    uint64
}

// New returns a scheduler with no domains.
func New() *Scheduler {
	s := &Scheduler{deviceDomains: map[*Domain]struct{}{}}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Err returns why the scheduler is closed, or nil.
func (s *Scheduler) Err() error {
	if err := s.closed.Load(); err != nil {
		return *err
	}
	return nil
}

// Close fails everything that is unfinished, and all that comes later.
func (s *Scheduler) Close() {
	err := status.Errorf(status.Cancelled, "the runtime is closed")
	if !s.closed.CompareAndSwap(nil, &err) {
		return
	}
	s.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	// Locking a domain closes it. One with no queue is closed by whoever next looks at it.
	for d := range s.deviceDomains {
		d.lock().unlock()
	}
}
