package natives

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/fault"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/internal/status"
)

// costlyCopy is the size from which copying weights that could have been mapped is worth a warning.
const costlyCopy = 64 << 20

// copyKey names the copy of part of a parameter on one life of a device.
type copyKey struct {
	session        *device.Session
	file           *memory.File
	parameter      string
	offset, length int64
}

// Copies is the immutable parameters that initializers have had to copy, so that clones and resets can share them.
// The zero value is empty.
type Copies struct {
	// mu guards the fields below.
	mu sync.Mutex
	// ranges have been filled. Copies is an owner of each one's block.
	ranges map[copyKey]memory.Range
	// remaking is closed once the initializers that are making the copies again have ended. It is nil if none are.
	remaking chan struct{}
	// reported is set once the log has been told of unaligned weights.
	reported bool
}

// find returns a copy with a new reference to its block.
func (c *Copies) find(key copyKey) (memory.Range, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, ok := c.ranges[key]
	if ok {
		r.Block.Retain()
	}
	return r, ok
}

// AwaitTurn lets one set of initializers at a time run while the copies are lost, so that a crowd of clones that recover
// together makes them once. Call done when the initializers have ended.
func (c *Copies) AwaitTurn(ctx context.Context) (done func(), err error) {
	for {
		earlier, done := c.tryTurn()
		if earlier == nil {
			return done, nil
		}
		select {
		case <-earlier:
		case <-ctx.Done():
			return nil, fmt.Errorf("%w while waiting for a clone to copy the weights", status.FromContext(ctx))
		}
	}
}

// tryTurn returns either what to wait for or what ends the turn.
func (c *Copies) tryTurn() (earlier <-chan struct{}, done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.remaking != nil {
		return c.remaking, nil
	}
	if !c.anyLostLocked() {
		return nil, func() {}
	}
	c.remaking = make(chan struct{})
	return nil, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.remaking)
		c.remaking = nil
	}
}

func (c *Copies) anyLostLocked() bool {
	for key := range c.ranges {
		if key.session.Err() != nil {
			return true
		}
	}
	return false
}

// adopt takes over the references in made, and drops the copies that are lost.
func (c *Copies) adopt(made map[copyKey]memory.Range) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, r := range c.ranges {
		if key.session.Err() != nil {
			delete(c.ranges, key)
			r.Block.Release()
		}
	}
	if c.ranges == nil {
		c.ranges = map[copyKey]memory.Range{}
	}
	for key, r := range made {
		if _, known := c.ranges[key]; known {
			r.Block.Release()
		} else {
			c.ranges[key] = r
		}
	}
}

// Release lets go of the copies. No initializer may be running.
func (c *Copies) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.ranges {
		r.Block.Release()
	}
	c.ranges = nil
}

// reportUnaligned logs, once, the bytes that were copied only because of where they lie in their files.
func (c *Copies) reportUnaligned(logger hclog.Logger, sizes map[*memory.File]int64) {
	c.mu.Lock()
	reported := c.reported
	c.reported = true
	c.mu.Unlock()
	if reported || len(sizes) == 0 {
		return
	}
	var names []string
	var total int64
	for file, size := range sizes {
		names = append(names, file.Name)
		total += size
	}
	slices.Sort(names)
	level := hclog.Info
	if total >= costlyCopy {
		level = hclog.Warn
	}
	logger.Log(level, "weights are copied, not mapped, since they are not aligned to 64 bytes; "+
		"iree-convert-parameters makes an .irpa file that is", "copied", fault.Bytes(total), "files", strings.Join(names, " "))
}

// madeCopies is the parameters that one set of initializers has copied so far.
type madeCopies struct {
	// ranges has a reference to each one's block.
	ranges    map[copyKey]memory.Range
	unaligned map[*memory.File]int64
}

func newMadeCopies() madeCopies {
	return madeCopies{ranges: map[copyKey]memory.Range{}, unaligned: map[*memory.File]int64{}}
}

func (m madeCopies) add(key copyKey, r memory.Range) {
	if _, known := m.ranges[key]; !known {
		r.Block.Retain()
		m.ranges[key] = r
	}
}

// dropUnused lets go of the copies that the module has let go of, such as weights that an initializer only repacked, or of all.
func (m madeCopies) dropUnused(all bool) {
	for key, r := range m.ranges {
		if all || r.Block.Owners() == 1 {
			delete(m.ranges, key)
			r.Block.Release()
		}
	}
}
