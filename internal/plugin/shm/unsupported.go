//go:build !linux

package shm

import (
	"context"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/internal/status"
)

// Supported says why this platform cannot run plugins. Callers ask first, so the rest is never reached.
func Supported() error {
	return status.Errorf(status.Unimplemented, "ireerun opens devices only on Linux so far, and this is %s", runtime.GOOS)
}

func Create(int64) (*os.File, error)                           { return nil, Supported() }
func CreateConstant(context.Context, []byte) (*os.File, error) { return nil, Supported() }
func Map(*os.File, int64, bool) ([]byte, error)                { return nil, Supported() }
func MapAt(*os.File, int64, bool, uint64) ([]byte, error)      { return nil, Supported() }
func Remap([]byte, *os.File) error                             { return Supported() }
func ForbidWrites(*os.File) error                              { return Supported() }
func ReadOnly(*os.File) (*os.File, error)                      { return nil, Supported() }
func Unmap([]byte)                                             {}
func MakeReadOnly([]byte) error                                { return Supported() }
func Discard([]byte)                                           {}
func UseHugePages([]byte)                                      {}
func Sleep(*atomic.Uint32, uint32, time.Duration)              {}
func Yield()                                                   {}
func Wake(*atomic.Uint32)                                      {}
func SocketPair() (near, far *os.File, err error)              { return nil, nil, Supported() }
func SendFile(*net.UnixConn, uint64, *os.File) error           { return Supported() }
func ReceiveFile(*net.UnixConn) (uint64, *os.File, error)      { return 0, nil, Supported() }
func Duplicate(*os.File) (*os.File, error)                     { return nil, Supported() }
func StdoutToStderr() error                                    { return Supported() }
