//go:build !linux || ireerun_portable

package memory

// resident is how much of the heap's shared memory the system may be holding, which is every segment whole.
func (d *testDevice) resident() (total int64) {
	for s := range d.heap.segments.All {
		total += s.Size
	}
	return total
}
