//go:build !(((linux || darwin) && (amd64 || arm64)) || (windows && amd64))

package native

// Supported is whether this platform runs kernels. Here it does not, so no thread or library ever exists, and the
// functions without an error to return are never reached. The other files have the contracts.
const Supported = false

var switchStackAddress, runWorkgroupsAddress uintptr

type SharedObject struct{}

func (Convention) Function(uintptr) uintptr   { return 0 }
func (Convention) ImportThunk() uintptr       { return 0 }
func (Convention) allocatorControl() uintptr  { return 0 }
func Call(uintptr, ...uintptr) uintptr        { panic(ErrUnsupported) }
func Map(int) ([]byte, error)                 { return nil, ErrUnsupported }
func Protect([]byte, Access) error            { return ErrUnsupported }
func Unmap([]byte) error                      { return ErrUnsupported }
func Discard([]byte) error                    { return ErrUnsupported }
func mapStack(int, int) ([]byte, error)       { return nil, ErrUnsupported }
func AddressesLimited() bool                  { return false }
func Pause()                                  { panic(ErrUnsupported) }
func OpenFile(string) (*SharedObject, error)  { return nil, ErrUnsupported }
func OpenBytes([]byte) (*SharedObject, error) { return nil, ErrUnsupported }
func (*SharedObject) Symbol(string) uintptr   { return 0 }
func (*SharedObject) Close() error            { return ErrUnsupported }
func heapFunction(string) (uintptr, error)    { return 0, ErrUnsupported }
