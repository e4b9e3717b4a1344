// Package shm holds the operating system's part of sharing memory between processes: anonymous files, mappings,
// futexes, and a socket that carries descriptors. Only Linux has them so far.
package shm

import "runtime"

// HugePage is the size of a huge page, and the alignment that mappings are asked to have.
const HugePage = 2 << 20

// The region is the part of the address space in which shared memory is mapped, and nothing else.
// [Map] asks for addresses in its first half. The second is for [MapAt].
const (
	RegionSize = 0x1000 << 32
	HalfRegion = RegionSize / 2
)

// RegionStart lies above the addresses among which Go's heap picks, and below the program and its libraries.
func RegionStart() uint64 {
	if runtime.GOARCH == "arm64" {
		return 0x9000 << 32
	}
	return 0x4100 << 32
}
