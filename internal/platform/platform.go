// Package platform is all that a host and its plugins need of the operating system: shared memory, a channel that hands
// it to a child, bells, the lifetime of processes, and this program's own file.
//
// The end of a file's name says whom it serves:
//
//	_linux     Linux's fast path: memfd, futexes and /proc
//	_portable  POSIX alone, for macOS; the build tag ireerun_portable selects it on Linux too
//	_posix     both of those
//	_windows   Windows
//	_other     all but the fast path
package platform

import (
	"errors"
	"io"
	"runtime"
)

// File is what a [Channel] carries: a file on disk, as an *os.File, or shared memory, or part of a bell.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Fd() uintptr
}

// ErrUnusable is in an error of [Channel.Receive] that is no hang-up, and that the user can mend. It comes with its tag.
var ErrUnusable = errors.New("the host's memory cannot be received")

// ChannelDescriptor is where a child finds its end of a [Channel], except on Windows.
const ChannelDescriptor = 3

// HugePage is the size of a huge page, and the alignment that mappings are asked to have.
const HugePage = 2 << 20

// The region is the part of the address space in which shared memory is mapped, and nothing else.
// [Map] asks for addresses in its first half. The second is for [MapAt].
const (
	RegionSize = 0x1000 << 32
	HalfRegion = RegionSize / 2
)

// RegionStart lies above the addresses among which Go's heap picks, and below the program and its libraries.
// On an arm64 Mac the heap may be anywhere, and a mapping that meets it is then put elsewhere, or refused by [MapAt].
func RegionStart() uint64 {
	if runtime.GOOS == "linux" && runtime.GOARCH == "arm64" {
		return 0x9000 << 32
	}
	return 0x4100 << 32
}

// LibraryFormat is IREE's name for the format of the libraries that this system's loader takes.
func LibraryFormat() string {
	switch runtime.GOOS {
	case "windows":
		return "dll"
	case "darwin":
		return "dylib"
	default:
		return "elf"
	}
}
