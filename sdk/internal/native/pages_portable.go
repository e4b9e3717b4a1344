//go:build (darwin || (linux && ireerun_portable)) && (amd64 || arm64)

package native

import (
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

func reserveStack(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// Discard gives back pages, which then read as zeros.
func Discard(pages []byte) error {
	const flags = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_FIXED
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&pages[0]), uintptr(len(pages)), unix.PROT_READ|unix.PROT_WRITE, flags)
	return err
}

// syncInstructions makes the processor see code that has just been written, which macOS leaves to the program.
func syncInstructions(pages []byte) error {
	if runtime.GOOS != "darwin" {
		return nil
	}
	invalidate, err := purego.Dlsym(purego.RTLD_DEFAULT, "sys_icache_invalidate")
	if err == nil {
		Call(invalidate, Address(pages), uintptr(len(pages)))
	}
	return err
}
