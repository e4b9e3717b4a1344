//go:build (linux || darwin) && (amd64 || arm64)

package native

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Map returns zeroed, writable pages.
func Map(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// Protect sets the access to whole pages.
func Protect(pages []byte, access Access) error {
	err := unix.Mprotect(pages, int(access))
	if err == nil && access&Execute != 0 {
		err = syncInstructions(pages)
	}
	return err
}

// Unmap releases what [Map] returned, or nothing if that is nil.
func Unmap(pages []byte) error {
	if pages == nil {
		return nil
	}
	return unix.Munmap(pages)
}

func mapStack(size, guard int) ([]byte, error) {
	pages, err := reserveStack(guard + size)
	if err != nil {
		return nil, err
	}
	if err := Protect(pages[guard:], Read|Write); err != nil {
		return nil, errors.Join(err, Unmap(pages))
	}
	return pages, nil
}

// AddressesLimited reports whether the process has a limit on its address space, as from ulimit -v.
func AddressesLimited() bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur != unix.RLIM_INFINITY
}
