package vulkan

import (
	"errors"
	"os"
	"syscall"
	"unsafe"
)

// withSharedPage lends use a page of the kind of memory that the host shares with plugins.
func withSharedPage(use func(page []byte) error) error {
	size := os.Getpagesize()
	section, err := syscall.CreateFileMapping(syscall.InvalidHandle, nil, syscall.PAGE_READWRITE, 0, uint32(size), nil)
	if err != nil {
		return os.NewSyscallError("CreateFileMapping", err)
	}
	defer syscall.CloseHandle(section) //nolint:errcheck // The handle is valid.
	address, err := syscall.MapViewOfFile(section, syscall.FILE_MAP_WRITE, 0, 0, uintptr(size))
	if err != nil {
		return os.NewSyscallError("MapViewOfFile", err)
	}
	page := unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
	return errors.Join(use(page), syscall.UnmapViewOfFile(address))
}
