//go:build !linux || !(amd64 || arm64)

package native

import "sync/atomic"

// Supported is whether this platform runs kernels. Here it does not, so no thread or library ever exists, and the
// functions without an error to return are never reached. See system_linux.go for the contracts.
const Supported = false

var switchStackAddress, runWorkgroupsAddress, importThunkAddress uintptr

type SharedObject struct{}

func Call(uintptr, ...uintptr) uintptr        { panic(ErrUnsupported) }
func Map(int) ([]byte, error)                 { return nil, ErrUnsupported }
func Protect([]byte, Access) error            { return ErrUnsupported }
func Unmap([]byte) error                      { return ErrUnsupported }
func mapStack(int, int) ([]byte, error)       { return nil, ErrUnsupported }
func AddressesLimited() bool                  { return false }
func Sleep(*atomic.Uint32, uint32, uint32)    { panic(ErrUnsupported) }
func Wake(*atomic.Uint32, uint32)             { panic(ErrUnsupported) }
func Yield()                                  { panic(ErrUnsupported) }
func Pause()                                  { panic(ErrUnsupported) }
func OpenFile(string) (*SharedObject, error)  { return nil, ErrUnsupported }
func OpenBytes([]byte) (*SharedObject, error) { return nil, ErrUnsupported }
func (*SharedObject) Symbol(string) uintptr   { return 0 }
func (*SharedObject) Close() error            { return ErrUnsupported }
func NewAllocator() (*Allocator, error)       { return nil, ErrUnsupported }

// Discard is never reached.
func Discard([]byte) error { return ErrUnsupported }
