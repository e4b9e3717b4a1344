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

// sockets are a bell. On a single socket, Linux would also wake a waiting side whenever the other reads its byte.
type sockets struct{ in, out *os.File }

func (s *sockets) Read(data []byte) (int, error)  { return s.in.Read(data) }
func (s *sockets) Write(data []byte) (int, error) { return s.out.Write(data) }
func (s *sockets) Close() error                   { return errors.Join(s.in.Close(), s.out.Close()) }

// read also returns the bell that came with the order, if there was one and this process had the descriptors to spare.
func (c *Control) read() (rawOrder, *sockets, error) {
	var data [orderSize]byte
	rights := make([]byte, unix.CmsgSpace(2*4))
	size, rightsSize, _, _, err := c.socket.ReadMsgUnix(data[:], rights)
	if err == nil {
		_, err = io.ReadFull(c.socket, data[size:])
	}
	if err != nil {
		return rawOrder{}, nil, err
	}
	return parseOrder(&data), bellOf(rights[:rightsSize]), nil
}

func bellOf(rights []byte) *sockets {
	messages, err := unix.ParseSocketControlMessage(rights)
	if err != nil || len(messages) != 1 {
		return nil
	}
	descriptors, _ := unix.ParseUnixRights(&messages[0])
	if len(descriptors) != 2 {
		for _, descriptor := range descriptors {
			unix.Close(descriptor)
		}
		return nil
	}
	return &sockets{in: blocking(descriptors[0]), out: blocking(descriptors[1])}
}

// blocking returns a file whose reader waits in the system, and so wakes sooner than through Go's poller.
func blocking(descriptor int) *os.File {
	_ = unix.SetNonblock(descriptor, false)
	return os.NewFile(uintptr(descriptor), "bell")
}

// open makes the window, and sends it on the bell.
func (*Control) open(_ rawOrder, bell *sockets) (*Lane, error) {
	if bell == nil {
		return nil, errors.New("no bell has come") // Python sees that the bell is closed.
	}
	window, err := shareWindow(bell.out)
	if err != nil {
		_, _ = bell.Write(refusal(err))
		bell.Close()
		return nil, err
	}
	return &Lane{bell: bell, window: window}, nil
}

func shareWindow(socket *os.File) ([]byte, error) {
	memory, err := platform.Create(windowSize)
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	window, err := platform.Map(memory, windowSize, true)
	if err != nil {
		return nil, err
	}
	if err := unix.Sendmsg(int(socket.Fd()), []byte{bellMessage}, unix.UnixRights(int(memory.Fd())), nil, 0); err != nil {
		platform.Unmap(window)
		return nil, os.NewSyscallError("sendmsg", err)
	}
	return window, nil
}
