package lane

import (
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/ireerun/ireerun/internal/platform"
)

var openFileMapping = windows.NewLazySystemDLL("kernel32.dll").NewProc("OpenFileMappingW")

// Control is the pipe on which Python sends orders. An opening one has a handle that Python has made for the lane's bell in
// this process, and the number in the name of its window.
type Control struct{ pipe *os.File }

// NewControl takes the host's standard input.
func NewControl(input *os.File) (*Control, error) { return &Control{pipe: input}, nil }

func (c *Control) read() (rawOrder, *os.File, error) {
	var data [orderSize]byte
	if _, err := io.ReadFull(c.pipe, data[:]); err != nil {
		return rawOrder{}, nil, err
	}
	order := parseOrder(&data)
	if order.what != orderOpen {
		return order, nil, nil
	}
	return order, os.NewFile(uintptr(order.bell), "bell"), nil
}

func (*Control) open(order rawOrder, bell *os.File) (*Lane, error) {
	window, err := mapWindow(fmt.Sprintf("ireerun-%d", order.window))
	if err != nil {
		_, _ = bell.Write(refusal(err))
		bell.Close()
		return nil, err
	}
	opened := &Lane{bell: bell, window: window}
	if err := opened.ring(bellMessage); err != nil {
		opened.Close()
		return nil, err
	}
	return opened, nil
}

func mapWindow(name string) ([]byte, error) {
	wide, err := windows.UTF16PtrFromString(name)
	if err != nil {
		return nil, err
	}
	handle, _, err := openFileMapping.Call(windows.FILE_MAP_WRITE, 0, uintptr(unsafe.Pointer(wide)))
	if handle == 0 {
		return nil, os.NewSyscallError("OpenFileMapping", err)
	}
	section := os.NewFile(handle, name)
	defer section.Close()
	return platform.Map(section, windowSize, true)
}
