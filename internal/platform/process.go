package platform

import "os/exec"

// Launch says how to start a child.
type Launch struct {
	// Channel, if it is set, is new. The child gets its far end.
	Channel *Channel
	// CPUs, if there are any, are the only ones that the child runs on.
	CPUs []int
	// Ended is set for a child that is not trusted to exit with its host. Close it once the child has been reaped.
	Ended <-chan struct{}
}

// Start starts command apart from this program's terminal, so that Ctrl-C reaches only the host.
// After command.Wait, call [Family.End].
func Start(command *exec.Cmd, launch Launch) (*Family, error) {
	family, err := newFamily(command)
	if err != nil {
		return nil, err
	}
	start := func() error { return family.start(launch) }
	if launch.Channel == nil {
		err = start()
	} else {
		err = launch.Channel.startWith(command, start)
	}
	if err != nil {
		family.End()
		return nil, err
	}
	return family, nil
}
