//go:build unix

package lane

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/internal/platform"
)

// Control is the socket on which Python sends orders, each opening one with the lane's bell.
type Control struct{ socket *net.UnixConn }

// NewControl takes the host's standard input.
func NewControl(input *os.File) (*Control, error) {
	conn, err := net.FileConn(input)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, fmt.Errorf("%s is not a Unix socket", input.Name())
	}
	return &Control{socket: socket}, nil
}

// read also returns the file that came with the order, if there was one and this process had a descriptor to spare.
func (c *Control) read() (rawOrder, *os.File, error) {
	var data [orderSize]byte
	rights := make([]byte, unix.CmsgSpace(4))
	size, rightsSize, _, _, err := c.socket.ReadMsgUnix(data[:], rights)
	if err == nil {
		_, err = io.ReadFull(c.socket, data[size:])
	}
	if err != nil {
		return rawOrder{}, nil, err
	}
	return parseOrder(&data), bellOf(rights[:rightsSize]), nil
}

func bellOf(rights []byte) *os.File {
	messages, err := unix.ParseSocketControlMessage(rights)
	if err != nil || len(messages) != 1 {
		return nil
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(descriptors) != 1 {
		return nil
	}
	// A thread that blocks in read wakes sooner than a goroutine that waits in Go's poller.
	_ = unix.SetNonblock(descriptors[0], false)
	return os.NewFile(uintptr(descriptors[0]), "bell")
}

// open makes the window, and sends it on the bell.
func (*Control) open(_ rawOrder, bell *os.File) (*Lane, error) {
	if bell == nil {
		return nil, errors.New("no bell has come") // Python sees that the bell is closed.
	}
	window, err := shareWindow(bell)
	if err != nil {
		_, _ = bell.Write(refusal(err))
		bell.Close()
		return nil, err
	}
	return &Lane{bell: bell, window: window}, nil
}

func shareWindow(bell *os.File) ([]byte, error) {
	memory, err := platform.Create(windowSize)
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	window, err := platform.Map(memory, windowSize, true)
	if err != nil {
		return nil, err
	}
	if err := unix.Sendmsg(int(bell.Fd()), []byte{bellMessage}, unix.UnixRights(int(memory.Fd())), nil, 0); err != nil {
		platform.Unmap(window)
		return nil, os.NewSyscallError("sendmsg", err)
	}
	return window, nil
}
