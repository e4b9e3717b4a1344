//go:build amd64 || arm64

package native

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/internal/plugin/codefile"
	"github.com/ireerun/ireerun/sdk/dylib"
)

// Supported is whether this platform runs kernels.
const Supported = true

// The addresses of the C functions that the assembly defines.
var switchStackAddress, runWorkgroupsAddress, importThunkAddress, allocatorControlAddress uintptr

// Call runs a C function on the operating system thread's own stack.
//
//go:uintptrescapes
func Call(function uintptr, arguments ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, arguments...)
	return result
}

// Map returns zeroed, writable pages.
func Map(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// Protect sets the access to whole pages. On arm64, Linux syncs the instruction cache of a page that turns executable.
func Protect(pages []byte, access Access) error { return unix.Mprotect(pages, int(access)) }

// Unmap releases what [Map] returned, or nothing if that is nil.
func Unmap(pages []byte) error {
	if pages == nil {
		return nil
	}
	return unix.Munmap(pages)
}

func mapStack(size, guard int) ([]byte, error) {
	const flags = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE | unix.MAP_STACK
	pages, err := unix.Mmap(-1, 0, guard+size, unix.PROT_NONE, flags)
	if err != nil {
		return nil, err
	}
	if err := Protect(pages[guard:], Read|Write); err != nil {
		return nil, errors.Join(err, Unmap(pages))
	}
	_ = unix.Madvise(pages, unix.MADV_NOHUGEPAGE) // Only a saving: most kernels touch a few pages.
	return pages, nil
}

// Discard gives back pages, which then read as zeros.
func Discard(pages []byte) error { return unix.Madvise(pages, unix.MADV_DONTNEED) }

// AddressesLimited reports whether the process has a limit on its address space, as from ulimit -v.
func AddressesLimited() bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur != unix.RLIM_INFINITY
}

// The futex operations that take a bit set, within one process.
const futexWait, futexWake = 128 | 9, 128 | 10

// Sleep blocks, if word still holds the value, until a [Wake] that shares a bit with groups. It may also return early.
func Sleep(word *atomic.Uint32, value, groups uint32) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value), 0, 0, uintptr(groups))
}

// Wake ends the [Sleep] of every thread in the groups.
func Wake(word *atomic.Uint32, groups uint32) {
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32, 0, 0, uintptr(groups))
}

// Yield offers the core to another thread.
func Yield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Pause tells the processor that the caller is spinning.
func Pause()

// SharedObject is a library that the system's loader has loaded.
type SharedObject struct{ library dylib.Library }

// runtimeLibraries are those that stock IREE's tools are linked with, besides the C library. The compiler's system
// libraries, and many executable plugins, use their symbols without listing them as dependencies.
var runtimeLibraries = []string{"libm.so.6", "libdl.so.2", "libstdc++.so.6", "libgcc_s.so.1", "libpthread.so.0"}

// shareRuntimeLibraries makes their symbols visible to every library that is loaded later. It returns those that the
// system lacks, which matters only to code that needs them.
var shareRuntimeLibraries = sync.OnceValue(func() (missing []string) {
	for _, name := range runtimeLibraries {
		if _, err := purego.Dlopen(name, purego.RTLD_LAZY|purego.RTLD_GLOBAL); err != nil {
			missing = append(missing, name)
		}
	}
	return missing
})

// explainUndefined rewrites the GNU loader's error for a symbol that nothing defines. It returns any other as it is.
func explainUndefined(err error, missingLibraries []string) error {
	_, symbol, isUndefined := strings.Cut(err.Error(), "undefined symbol: ")
	if !isUndefined {
		return err
	}
	fix := "link it with a library that has the symbol"
	if len(missingLibraries) > 0 {
		fix = "install " + strings.Join(missingLibraries, " and ") + ", or " + fix
	}
	return fmt.Errorf("it needs the symbol %q, which the system's C, C++ and math libraries do not define; %s", symbol, fix)
}

// OpenFile loads the library at a path, or with a name that the system's loader can find.
// It resolves every symbol at once, since one that fails later ends the process.
func OpenFile(path string) (*SharedObject, error) {
	missingLibraries := shareRuntimeLibraries()
	library, err := dylib.Open(path)
	if err != nil {
		return nil, explainUndefined(err, missingLibraries)
	}
	return &SharedObject{library: library}, nil
}

// OpenBytes loads a library from memory. No file system sees it.
func OpenBytes(data []byte) (*SharedObject, error) {
	if file := codefile.Of(data); file != nil {
		return OpenFile(freshPath(file))
	}
	descriptor, err := unix.MemfdCreate("ireerun-executable", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	file := os.NewFile(uintptr(descriptor), "executable")
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		return nil, err
	}
	return OpenFile(freshPath(file))
}

var pathCount atomic.Uint64

// freshPath returns a path of an open file that it has never returned before. The loader knows libraries by path, and
// a descriptor's number comes again. So the path spells a count, in steps that lead nowhere.
func freshPath(file *os.File) string {
	steps := strings.NewReplacer("0", "/", "1", "./").Replace(strconv.FormatUint(pathCount.Add(1), 2))
	return fmt.Sprintf("/proc/self/fd/%s%d", steps, file.Fd())
}

// Symbol returns the address of a symbol, or 0.
func (o *SharedObject) Symbol(name string) uintptr { return uintptr(o.library.Function(name)) }

// Close unloads the library.
func (o *SharedObject) Close() error { return purego.Dlclose(uintptr(o.library)) }

// NewAllocator returns an allocator over the C library's heap.
func NewAllocator() (*Allocator, error) {
	var functions heap
	for name, address := range map[string]*uintptr{"calloc": &functions.calloc, "realloc": &functions.realloc, "free": &functions.free} {
		var err error
		*address, err = purego.Dlsym(purego.RTLD_DEFAULT, name)
		if err != nil {
			return nil, err
		}
	}
	return &Allocator{heap: &functions, control: allocatorControlAddress}, nil
}
