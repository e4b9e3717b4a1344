//go:build unix

package vulkan

import (
	"errors"
	"os"
	"syscall"
)

// withSharedPage lends use a page of the kind of memory that the host shares with plugins.
func withSharedPage(use func(page []byte) error) error {
	page, err := syscall.Mmap(-1, 0, os.Getpagesize(), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED|syscall.MAP_ANON)
	if err != nil {
		return err
	}
	return errors.Join(use(page), syscall.Munmap(page))
}
