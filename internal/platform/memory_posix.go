//go:build unix

package platform

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Open opens a file that is to be mapped. It may be renamed or removed meanwhile.
func Open(path string, writable bool) (*os.File, error) {
	if writable {
		return os.OpenFile(path, os.O_RDWR, 0)
	}
	return os.Open(path)
}

// Duplicate returns a second descriptor for file, which a [Channel] can send.
func Duplicate(file File) (File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return os.NewFile(uintptr(fd), "shared memory"), nil
}

// mapNear maps a file at the address if that is free, and otherwise anywhere.
func mapNear(file File, size int64, writable bool, address uint64) ([]byte, error) {
	return mapWith(file, size, writable, address, 0)
}

func mapWith(file File, size int64, writable bool, address uint64, flags int) ([]byte, error) {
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
