package shm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// fillStep is how much is copied between two looks at the context.
const fillStep = 4 << 20

var regionUsed atomic.Uint64

// Supported returns nil on a platform that can run plugins.
func Supported() error { return nil }

// Create returns a file of zeros that has no name and that nobody can resize, so touching a mapping of it never faults.
func Create(size int64) (*os.File, error) {
	fd, err := unix.MemfdCreate("ireerun", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	err = file.Truncate(size)
	if err == nil {
		err = seal(file, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// CreateConstant returns a file like Create's that holds data and that nobody can change. The context ends the copying.
func CreateConstant(ctx context.Context, data []byte) (*os.File, error) {
	file, err := Create(int64(len(data)))
	if err != nil {
		return nil, err
	}
	err = fill(ctx, file, data)
	if err == nil {
		err = seal(file, unix.F_SEAL_WRITE)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func fill(ctx context.Context, file *os.File, data []byte) error {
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

func seal(file *os.File, seals int) error {
	_, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, seals)
	return os.NewSyscallError("fcntl", err)
}

// ForbidWrites keeps all from writing to a file of Create's, except through the mappings that they have already.
func ForbidWrites(file *os.File) error { return seal(file, unix.F_SEAL_FUTURE_WRITE) }

// ReadOnly returns another descriptor for a file, with which it cannot be written or mapped to be.
func ReadOnly(file *os.File) (*os.File, error) {
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	if err == nil && flags&unix.O_ACCMODE == unix.O_RDONLY {
		return Duplicate(file)
	}
	return os.Open(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
}

// Map maps the start of a file, shared.
//
// Mappings are asked for on huge pages, far from the heap and the stacks, and apart from each other. A kernel that runs
// off its buffers is then likely to fault, and at an address that the CPU can report, instead of overwriting something else.
func Map(file *os.File, size int64, writable bool) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	stride := (uint64(size) + 2*HugePage) &^ (HugePage - 1)
	offset := regionUsed.Add(stride) - stride
	return mapNear(file, size, writable, RegionStart()+offset%HalfRegion, 0)
}

// MapAt is Map at a given address, where nothing may be mapped yet.
func MapAt(file *os.File, size int64, writable bool, address uint64) ([]byte, error) {
	data, err := mapNear(file, size, writable, address, 0)
	if err == nil && addressOf(data) != address {
		Unmap(data)
		return nil, fmt.Errorf("the address %#x is taken, or beyond this machine's", address)
	}
	return data, err
}

// Remap maps a file read-only in the place of data, which must be a whole mapping.
func Remap(data []byte, file *os.File) error {
	_, err := mapNear(file, int64(len(data)), false, addressOf(data), unix.MAP_FIXED)
	return err
}

func addressOf(data []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data)))) }

func mapNear(file *os.File, size int64, writable bool, address uint64, flags int) ([]byte, error) {
	protection := unix.PROT_READ
	if writable {
		protection |= unix.PROT_WRITE
	}
	start, err := unix.MmapPtr(int(file.Fd()), 0, unsafe.Add(nil, address), uintptr(size), protection, unix.MAP_SHARED|flags)
	if err != nil {
		return nil, explainMap(err)
	}
	return unsafe.Slice((*byte)(start), size), nil
}

func explainMap(errno error) error {
	err := os.NewSyscallError("mmap", errno)
	var limit unix.Rlimit
	if errors.Is(errno, unix.ENOMEM) && unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
		return fmt.Errorf("%w; the process may have only %d MiB of addresses, so raise ulimit -v", err, limit.Cur>>20)
	}
	return err
}

// Unmap undoes Map.
func Unmap(data []byte) {
	if len(data) > 0 {
		_ = unix.MunmapPtr(unsafe.Pointer(&data[0]), uintptr(len(data))) // It fails only for a range that was never mapped.
	}
}

// MakeReadOnly takes write access from a mapping.
func MakeReadOnly(data []byte) error {
	return os.NewSyscallError("mprotect", unix.Mprotect(data, unix.PROT_READ))
}

// Discard gives whole pages of a writable mapping back to the system, in every process. They then read as zeros.
func Discard(data []byte) { _ = unix.Madvise(data, unix.MADV_REMOVE) }

// UseHugePages backs whole huge pages of a writable mapping with huge pages, if the system has any to give.
// That is faster both to fill and to use. It works even where shared memory gets none by default.
func UseHugePages(data []byte) {
	for offset := 0; offset < len(data); offset += HugePage {
		// The kernel collapses only a range that already has a page.
		if unix.Madvise(data[offset:offset+os.Getpagesize()], unix.MADV_POPULATE_WRITE) != nil {
			return
		}
		if unix.Madvise(data[offset:offset+HugePage], unix.MADV_COLLAPSE) != nil {
			return
		}
	}
}
