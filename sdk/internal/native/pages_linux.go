//go:build !ireerun_portable && (amd64 || arm64)

package native

import "golang.org/x/sys/unix"

func reserveStack(size int) ([]byte, error) {
	const flags = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE | unix.MAP_STACK
	pages, err := unix.Mmap(-1, 0, size, unix.PROT_NONE, flags)
	if err == nil {
		_ = unix.Madvise(pages, unix.MADV_NOHUGEPAGE) // Only a saving: most kernels touch a few pages.
	}
	return pages, err
}

// Discard gives back pages, which then read as zeros.
func Discard(pages []byte) error { return unix.Madvise(pages, unix.MADV_DONTNEED) }

// syncInstructions has nothing to do. On arm64, Linux syncs the instruction cache of a page that turns executable.
func syncInstructions([]byte) error { return nil }
