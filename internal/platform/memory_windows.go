package platform

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32        = windows.NewLazySystemDLL("kernel32.dll")
	mapViewOfFileEx = kernel32.NewProc("MapViewOfFileEx")
)

// Open opens a file that is to be mapped. It may be renamed or removed meanwhile.
func Open(path string, writable bool) (*os.File, error) {
	access := uint32(windows.GENERIC_READ)
	flags := uint32(windows.FILE_FLAG_BACKUP_SEMANTICS) // A folder opens for reading, as on other systems.
	if writable {
		access |= windows.GENERIC_WRITE
		flags = windows.FILE_ATTRIBUTE_NORMAL
	}
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	// os.Open would keep others from renaming the file. Long paths work, since Go's runtime turns them on for the process.
	const sharing = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	handle, err := windows.CreateFile(name, access, sharing, nil, windows.OPEN_EXISTING, flags, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// Create returns a section of zeros that has no name. Windows promises all of its pages at once, so touching them never faults.
func Create(size int64) (File, error) {
	least := max(size, 1) // No section is empty.
	handle, err := windows.CreateFileMapping(windows.InvalidHandle, nil, windows.PAGE_READWRITE, uint32(least>>32), uint32(least), nil)
	if errors.Is(err, windows.ERROR_COMMITMENT_LIMIT) {
		return nil, errUsedUp
	}
	if err != nil {
		return nil, os.NewSyscallError("CreateFileMapping", err)
	}
	if !hasRoomToSpare() {
		_ = windows.CloseHandle(handle)
		return nil, errUsedUp
	}
	return &object{handle: handle, size: size}, nil
}

var errUsedUp = errors.New("the machine's memory and paging file are used up; close programs, or let the paging file grow")

// hasRoomToSpare reports whether Go's heap could still grow, since a process dies when it cannot. Only asking for the
// memory tells, as the paging file grows on demand.
func hasRoomToSpare() bool {
	const room = 128 << 20
	address, err := windows.VirtualAlloc(0, room, windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err == nil {
		_ = windows.VirtualFree(address, 0, windows.MEM_RELEASE)
	}
	return err == nil
}

func freeze(file File) error { return file.(*object).freeze() }

// Duplicate returns a second handle for file, which a [Channel] can send. A file on disk becomes a read-only section.
func Duplicate(file File) (File, error) {
	if onDisk, ok := file.(*os.File); ok {
		return sectionOf(onDisk)
	}
	handle, err := copyHandle(windows.Handle(file.Fd()), windows.CurrentProcess())
	if err != nil {
		return nil, err
	}
	return &object{handle: handle}, nil
}

func sectionOf(file *os.File) (File, error) {
	if info, err := file.Stat(); err == nil && info.Size() == 0 {
		return Create(0)
	}
	handle, err := windows.CreateFileMapping(windows.Handle(file.Fd()), nil, windows.PAGE_READONLY, 0, 0, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot map %s: %w", file.Name(), err)
	}
	return &object{handle: handle}, nil
}

// mapNear maps a section at the address if that is free, and otherwise anywhere.
func mapNear(file File, size int64, writable bool, address uint64) ([]byte, error) {
	section := windows.Handle(file.Fd())
	if data, err := mapView(section, size, writable, address); err == nil {
		return data, nil
	}
	return mapView(section, size, writable, 0)
}

func mapView(section windows.Handle, size int64, writable bool, address uint64) ([]byte, error) {
	access := uintptr(windows.FILE_MAP_READ)
	if writable {
		access |= windows.FILE_MAP_WRITE
	}
	start, _, err := mapViewOfFileEx.Call(uintptr(section), access, 0, 0, uintptr(size), uintptr(address))
	if start == 0 {
		return nil, os.NewSyscallError("MapViewOfFile", err)
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, start)), size), nil
}

// Unmap undoes Map.
func Unmap(data []byte) {
	if len(data) > 0 {
		_ = windows.UnmapViewOfFile(uintptr(addressOf(data))) // It fails only for a range that was never mapped.
	}
}

// MakeReadOnly takes write access from a mapping.
func MakeReadOnly(data []byte) error {
	var before uint32
	err := windows.VirtualProtect(uintptr(addressOf(data)), uintptr(len(data)), windows.PAGE_READONLY, &before)
	return os.NewSyscallError("VirtualProtect", err)
}
