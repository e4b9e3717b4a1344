package platform

import (
	"io"
	"os"
	"sync"

	"golang.org/x/sys/windows"
)

// object is a [File] that is no file on disk: a section, which is Windows' shared memory, or an event.
type object struct {
	// size is that of a section which this process has made, and otherwise 0.
	size int64

	// mu guards the fields below.
	mu     sync.RWMutex
	handle windows.Handle // 0 once closed.
	// view serves ReadAt and WriteAt. It is mapped on first use.
	view     []byte
	readOnly bool
}

func (o *object) Fd() uintptr {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return uintptr(o.handle)
}

func (o *object) ReadAt(data []byte, offset int64) (int, error) {
	n, err := o.access(offset, false, func(view []byte) int { return copy(data, view) })
	if err == nil && n < len(data) {
		err = io.EOF
	}
	return n, err
}

func (o *object) WriteAt(data []byte, offset int64) (int, error) {
	n, err := o.access(offset, true, func(view []byte) int { return copy(view, data) })
	if err == nil && n < len(data) {
		err = io.ErrShortWrite
	}
	return n, err
}

// access gives transfer the section's bytes from offset on.
func (o *object) access(offset int64, write bool, transfer func(view []byte) int) (int, error) {
	if err := o.ensureView(); err != nil {
		return 0, err
	}
	o.mu.RLock()
	defer o.mu.RUnlock()
	switch {
	case o.handle == 0:
		return 0, os.ErrClosed
	case offset < 0:
		return 0, os.ErrInvalid
	case write && o.readOnly:
		return 0, os.ErrPermission
	}
	return transfer(o.view[min(offset, int64(len(o.view))):]), nil
}

func (o *object) ensureView() (err error) {
	o.mu.RLock()
	mapped := o.view != nil
	o.mu.RUnlock()
	if mapped {
		return nil // Without waiting for the copies that are under way.
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.view == nil && o.handle != 0 && o.size > 0 {
		o.view, err = mapView(o.handle, o.size, !o.readOnly, 0)
	}
	return err
}

// freeze swaps the section's handle for one with which it can only be read.
func (o *object) freeze() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	self := windows.CurrentProcess()
	var narrow windows.Handle
	if err := windows.DuplicateHandle(self, o.handle, self, &narrow, windows.FILE_MAP_READ, false, 0); err != nil {
		return os.NewSyscallError("DuplicateHandle", err)
	}
	err := windows.CloseHandle(o.handle)
	o.handle = narrow
	o.readOnly = true
	Unmap(o.view)
	o.view = nil
	return err
}

func (o *object) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.handle == 0 {
		return os.ErrClosed
	}
	Unmap(o.view)
	err := windows.CloseHandle(o.handle)
	o.view = nil
	o.handle = 0
	return err
}

// copyHandle gives another process, or this one, a handle of its own with the same rights.
func copyHandle(handle, process windows.Handle) (copied windows.Handle, err error) {
	err = windows.DuplicateHandle(windows.CurrentProcess(), handle, process, &copied, 0, false, windows.DUPLICATE_SAME_ACCESS)
	return copied, os.NewSyscallError("DuplicateHandle", err)
}
