//go:build !windows && (!linux || ireerun_portable)

package native

import (
	"sync"
	"sync/atomic"
)

// counter is a number whose changes can be waited for.
type counter struct {
	atomic.Uint32
	// mu guards changed, and each change.
	mu      sync.Mutex
	changed sync.Cond
}

func (c *counter) awaitChange(from uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed.L == nil {
		c.changed.L = &c.mu
	}
	if c.Load() == from {
		c.changed.Wait()
	}
}

func (c *counter) raise() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Add(1)
	c.changed.Broadcast()
}
