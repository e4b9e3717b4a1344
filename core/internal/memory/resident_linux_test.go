//go:build !ireerun_portable

package memory

import "syscall"

// resident asks the system how much of the heap's shared memory there really is.
func (d *testDevice) resident() (total int64) {
	for s := range d.heap.segments.All {
		var stat syscall.Stat_t
		d.check(syscall.Fstat(int(s.File.Fd()), &stat))
		total += stat.Blocks * 512
	}
	return total
}
