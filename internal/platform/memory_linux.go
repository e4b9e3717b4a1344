//go:build !ireerun_portable

package platform

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Discards is whether [Discard] and [UseHugePages] do anything. If not, shared memory is held whole until it is closed.
const Discards = true

// Create returns a file of zeros that has no name and that nobody can resize, so touching a mapping of it never faults.
func Create(size int64) (File, error) {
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

func seal(file File, seals int) error {
	_, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, seals)
	return os.NewSyscallError("fcntl", err)
}

func freeze(file File) error { return seal(file, unix.F_SEAL_WRITE) }

// ForbidWrites keeps all from writing to a file of Create's, except through the mappings that they have already.
func ForbidWrites(file File) error { return seal(file, unix.F_SEAL_FUTURE_WRITE) }

// ReadOnly returns another descriptor for a file, with which it cannot be written or mapped to be.
func ReadOnly(file File) (File, error) {
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	if err == nil && flags&unix.O_ACCMODE == unix.O_RDONLY {
		return Duplicate(file)
	}
	reopened, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
	if err != nil {
		return nil, err
	}
	return reopened, nil
}

// Remap maps a file read-only in the place of data, which must be a whole mapping.
func Remap(data []byte, file File) error {
	_, err := mapWith(file, int64(len(data)), false, addressOf(data), unix.MAP_FIXED)
	return err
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
