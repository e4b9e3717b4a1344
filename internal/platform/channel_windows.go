package platform

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/windows"
)

// channelVariable tells a child the handle of its end of the channel.
const channelVariable = "_IREERUN_CHANNEL"

// Channel carries files from a host to its plugin, each under a tag. The plugin exits when it closes.
//
// It is a pipe. The host makes a handle in the plugin's process, and then writes that handle's number.
type Channel struct {
	pipe *os.File
	// far is the plugin's end, until [Start] or [Channel.FarEnd] hands it over.
	far *os.File
	// peer is the plugin's process, or nil if that is this one.
	peer *os.Process
}

// parcel is one message.
type parcel struct{ Tag, Handle, Process uint64 }

// NewChannel returns the host's end of a channel.
func NewChannel() (*Channel, error) {
	far, pipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// A child that C code starts would otherwise keep the channel open.
	if err := windows.SetHandleInformation(windows.Handle(pipe.Fd()), windows.HANDLE_FLAG_INHERIT, 0); err != nil {
		return nil, errors.Join(err, pipe.Close(), far.Close())
	}
	return &Channel{pipe: pipe, far: far}, nil
}

// FarEnd returns the other end of a new channel, for a plugin in this process.
func (c *Channel) FarEnd() (*Channel, error) {
	end := &Channel{pipe: c.far}
	c.far = nil
	return end, nil
}

// InheritedChannel returns the end that this process was started with. Its own children do not get it.
func InheritedChannel() (*Channel, error) {
	handle, err := strconv.ParseUint(os.Getenv(channelVariable), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%s names no handle", channelVariable)
	}
	if err := windows.SetHandleInformation(windows.Handle(handle), windows.HANDLE_FLAG_INHERIT, 0); err != nil {
		return nil, fmt.Errorf("the handle that %s names: %w; %w", channelVariable, err, errLauncher)
	}
	return &Channel{pipe: os.NewFile(uintptr(handle), "channel")}, os.Unsetenv(channelVariable)
}

var errLauncher = errors.New("on Windows the host must start the plugin's own .exe, and not a script or a shim that starts it")

// startWith runs start, which starts command with the far end.
func (c *Channel) startWith(command *exec.Cmd, start func() error) error {
	defer c.far.Close()
	far := c.far.Fd() // Go makes the ends of a pipe inheritable, and lets a child inherit only those that are listed.
	command.SysProcAttr.AdditionalInheritedHandles = []syscall.Handle{syscall.Handle(far)}
	command.Env = append(command.Environ(), fmt.Sprintf("%s=%d", channelVariable, far))
	err := start()
	c.peer = command.Process
	return err
}

// Send passes a copy of a file that [Duplicate] has returned.
func (c *Channel) Send(tag uint64, file File) error {
	handle, pid, err := c.copyToPeer(windows.Handle(file.Fd()))
	if err != nil {
		return err
	}
	return binary.Write(c.pipe, binary.LittleEndian, parcel{tag, uint64(handle), uint64(pid)})
}

func (c *Channel) copyToPeer(handle windows.Handle) (copied windows.Handle, pid int, err error) {
	if c.peer == nil {
		copied, err = copyHandle(handle, windows.CurrentProcess())
		return copied, os.Getpid(), err
	}
	ended := c.peer.WithHandle(func(process uintptr) { copied, err = copyHandle(handle, windows.Handle(process)) })
	return copied, c.peer.Pid, errors.Join(ended, err)
}

// Receive returns what Send passed.
func (c *Channel) Receive() (uint64, File, error) {
	var p parcel
	if err := binary.Read(c.pipe, binary.LittleEndian, &p); err != nil {
		return 0, nil, err
	}
	if p.Process != uint64(os.Getpid()) {
		return p.Tag, nil, fmt.Errorf("%w: %w", ErrUnusable, errLauncher)
	}
	return p.Tag, &object{handle: windows.Handle(p.Handle)}, nil
}

// Close hangs up, and ends any Send or Receive. It may be called again.
func (c *Channel) Close() {
	go c.pipe.Close() // It waits for a write that it has just missed cancelling, which ends only with a stuck plugin.
	c.far.Close()
}
