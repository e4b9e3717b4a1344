package core

import "github.com/ireerun/ireerun/core/internal/memory"

// MemoryGroup makes devices share one memory limit, also across runtimes. The zero value is ready to use.
// The limit is that of the first to start, so give them all the same [DeviceConfig.MemoryLimit].
type MemoryGroup struct{ group memory.Group }

// Usage returns the bytes in use that count toward the limit, and the limit. Both are zero until a device has started.
func (g *MemoryGroup) Usage() (inUse, limit int64) {
	if g == nil {
		return 0, 0
	}
	return g.group.Usage()
}

func (g *MemoryGroup) inner() *memory.Group {
	if g == nil {
		return nil
	}
	return &g.group
}
