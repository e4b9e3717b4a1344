package platform

import (
	"context"
	"fmt"
	"sync/atomic"
	"unsafe"
)

// fillStep is how much is copied between two looks at the context.
const fillStep = 4 << 20

var regionUsed atomic.Uint64

// CreateConstant returns memory like Create's that holds data. Where the system allows, nobody can change it.
// The context ends the copying.
func CreateConstant(ctx context.Context, data []byte) (File, error) {
	file, err := Create(int64(len(data)))
	if err != nil {
		return nil, err
	}
	err = fill(ctx, file, data)
	if err == nil {
		err = freeze(file)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func fill(ctx context.Context, file File, data []byte) error {
	for from := 0; from < len(data); from += fillStep {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := file.WriteAt(data[from:min(from+fillStep, len(data))], int64(from)); err != nil {
			return err
		}
	}
	return nil
}

// Map maps the start of a file, shared.
//
// Mappings are asked for on huge pages, far from the heap and the stacks, and apart from each other. A kernel that runs
// off its buffers is then likely to fault, and at an address that the CPU can report, instead of overwriting something else.
func Map(file File, size int64, writable bool) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	stride := (uint64(size) + 2*HugePage) &^ (HugePage - 1)
	offset := regionUsed.Add(stride) - stride
	return mapNear(file, size, writable, RegionStart()+offset%HalfRegion)
}

// MapAt is Map at a given address, where nothing may be mapped yet.
func MapAt(file File, size int64, writable bool, address uint64) ([]byte, error) {
	data, err := mapNear(file, size, writable, address)
	if err == nil && addressOf(data) != address {
		Unmap(data)
		return nil, fmt.Errorf("the address %#x is taken, or beyond this machine's", address)
	}
	return data, err
}

func addressOf(data []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data)))) }
