//go:build unix

package platform

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

// Channel carries files from a host to its plugin, each under a tag. The plugin exits when it closes.
type Channel struct {
	socket *net.UnixConn
	// far is the plugin's end, until [Start] or [Channel.FarEnd] hands it over.
	far *os.File
}

// NewChannel returns the host's end of a channel.
func NewChannel() (*Channel, error) {
	ends, err := socketPair()
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	far := os.NewFile(uintptr(ends[1]), "channel")
	c, err := channelOf(os.NewFile(uintptr(ends[0]), "channel"))
	if err != nil {
		far.Close()
		return nil, err
	}
	c.far = far
	return c, nil
}

// FarEnd returns the other end of a new channel, for a plugin in this process.
func (c *Channel) FarEnd() (*Channel, error) { return channelOf(c.far) }

// InheritedChannel returns the end that this process was started with.
func InheritedChannel() (*Channel, error) { return channelOf(os.NewFile(ChannelDescriptor, "channel")) }

// channelOf closes the file.
func channelOf(file *os.File) (*Channel, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, fmt.Errorf("descriptor %d is not a Unix socket", file.Fd())
	}
	return &Channel{socket: socket}, nil
}

// startWith runs start, which starts command with the far end.
func (c *Channel) startWith(command *exec.Cmd, start func() error) error {
	defer c.far.Close()
	command.ExtraFiles = []*os.File{c.far}
	return start()
}

// Send passes a copy of a file that [Duplicate] has returned.
func (c *Channel) Send(tag uint64, file File) error {
	for {
		_, _, err := c.socket.WriteMsgUnix(binary.LittleEndian.AppendUint64(nil, tag), unix.UnixRights(int(file.Fd())), nil)
		if !errors.Is(err, unix.EMSGSIZE) {
			return err
		}
		time.Sleep(time.Millisecond) // macOS says this, and does not wait, when the socket has no room for a descriptor.
	}
}

// Receive returns what Send passed. The file is nil if this process had no descriptor to spare for it.
func (c *Channel) Receive() (uint64, File, error) {
	tag := make([]byte, 8)
	control := make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := c.socket.ReadMsgUnix(tag, control)
	if errors.Is(err, unix.EMSGSIZE) || errors.Is(err, unix.EMFILE) { // macOS fails where Linux leaves the descriptor out.
		return 0, nil, fmt.Errorf("%w: there are too many open files; raise ulimit -n", ErrUnusable)
	}
	if err != nil {
		return 0, nil, err
	}
	if n != len(tag) {
		return 0, nil, io.EOF
	}
	var file File
	if messages, err := unix.ParseSocketControlMessage(control[:controlSize]); err == nil && len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			file = os.NewFile(uintptr(fds[0]), "shared memory")
		}
	}
	return binary.LittleEndian.Uint64(tag), file, nil
}

// Socket returns the channel's socket, which a sandbox must leave open.
func (c *Channel) Socket() *net.UnixConn { return c.socket }

// Close hangs up, and ends any Send or Receive. It may be called again.
func (c *Channel) Close() {
	c.socket.Close()
	c.far.Close()
}
