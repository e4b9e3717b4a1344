//go:build amd64

package native

import (
	"errors"

	"golang.org/x/sys/windows"
)

const (
	pageSize = 4 << 10 //nolint:unused // The assembly uses it.
	// overflowRoom is the top of a stack's guard. Windows runs a fault's handler on the stack that faulted, so a touch of
	// these pages makes them all usable, and raises a stack overflow. A frame that leaps them ends the process unreported.
	overflowRoom = 4 << 20
)

// Map returns zeroed, writable pages.
func Map(size int) ([]byte, error) { return allocate(size, windows.MEM_COMMIT, windows.PAGE_READWRITE) }

func allocate(size int, commit, protection uint32) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE|commit, protection)
	if err != nil {
		return nil, err
	}
	return View(address, size), nil
}

func commit(pages []byte, protection uint32) error {
	_, err := windows.VirtualAlloc(Address(pages), uintptr(len(pages)), windows.MEM_COMMIT, protection)
	return err
}

// Protect sets the access to whole pages.
func Protect(pages []byte, access Access) error {
	protection := uint32(windows.PAGE_NOACCESS)
	switch {
	case access&Execute != 0:
		protection = windows.PAGE_EXECUTE_READ
	case access&Write != 0:
		protection = windows.PAGE_READWRITE
	case access&Read != 0:
		protection = windows.PAGE_READONLY
	}
	var before uint32
	return windows.VirtualProtect(Address(pages), uintptr(len(pages)), protection, &before)
}

// Unmap releases what [Map] returned, or nothing if that is nil.
func Unmap(pages []byte) error {
	if pages == nil {
		return nil
	}
	return windows.VirtualFree(Address(pages), 0, windows.MEM_RELEASE)
}

// mapStack commits the whole stack, since kernels do not touch its pages in order, as one that grows needs.
func mapStack(size, guard int) ([]byte, error) {
	reportFaults()
	pages, err := allocate(guard+size, 0, windows.PAGE_NOACCESS)
	if err != nil {
		return nil, err
	}
	err = commit(pages[guard:], windows.PAGE_READWRITE)
	if err == nil {
		err = commit(pages[guard-overflowRoom:guard], windows.PAGE_READWRITE|windows.PAGE_GUARD)
	}
	if err != nil {
		return nil, errors.Join(err, Unmap(pages))
	}
	return pages, nil
}

// Discard gives back pages, which then read as zeros.
func Discard(pages []byte) error {
	if err := windows.VirtualFree(Address(pages), uintptr(len(pages)), windows.MEM_DECOMMIT); err != nil {
		return err
	}
	return commit(pages, windows.PAGE_READWRITE)
}

// AddressesLimited reports whether the process has a limit on its address space. Windows has none.
func AddressesLimited() bool { return false }
