// Package hostmemory says how much memory this process could use.
package hostmemory

import (
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Size returns the bytes that the machine has, or the cgroup's limit if that is lower.
func Size() int64 {
	available := uint64(math.MaxInt64)
	for _, provider := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if limit, err := provider(); err == nil {
			available = min(available, limit)
		}
	}
	return int64(available)
}
