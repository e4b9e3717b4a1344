package supervisor

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// writerTime bounds the wait for a dead plugin's last words to be taken by the application's writers and logger.
const writerTime = time.Second

// child is go-plugin's runner.Runner. Having our own lets us see the exit status, and see it at once.
type child struct {
	process   *Process
	command   *exec.Cmd
	cpus      []int
	socketDir string
	plugin    wire.Plugin
	// secret is empty unless the control channel is TCP.
	secret wire.Secret

	stdout stdoutSink
	stderr stderrSink
	last   lastLines
	// handshake is all that go-plugin sees of the standard output.
	handshake *io.PipeReader

	// mu guards the fields below.
	mu sync.Mutex
	// running is nil before the start, and once the process id may be another's.
	running *platform.Family
	killed  bool
}

func newChild(p *Process, command *exec.Cmd, spec Spec) *child {
	c := &child{process: p, command: command, cpus: spec.CPUs}
	if wire.OverTCP {
		c.secret = wire.NewSecret()
	}
	common := printer{logger: spec.Output.Logger, last: &c.last}
	if spec.Sandbox {
		common.ration = new(ration)
	}
	c.stdout.printer = common
	c.stdout.printer.writer = spec.Output.Stdout
	c.stderr.printer = common
	c.stderr.printer.writer = spec.Output.Stderr
	c.handshake, c.stdout.handshake = io.Pipe()
	return c
}

func (c *child) Start(context.Context) error {
	stdout, stdoutEnd, err := newStream(&c.stdout)
	if err != nil {
		return err
	}
	defer stdoutEnd.Close()
	stderr, stderrEnd, err := newStream(&c.stderr)
	if err != nil {
		return errors.Join(err, stdout.pipe.Close())
	}
	defer stderrEnd.Close()
	c.command.Stdout = stdoutEnd
	c.command.Stderr = stderrEnd
	launch := platform.Launch{Channel: c.process.channel, CPUs: c.cpus}
	if c.process.Sandboxed() {
		launch.Ended = c.process.done
	}
	family, err := platform.Start(c.command, launch)
	if err != nil {
		return errors.Join(err, stdout.pipe.Close(), stderr.pipe.Close())
	}
	c.process.PID = c.command.Process.Pid
	c.process.streams = []*stream{stdout, stderr}
	c.setRunning(family)
	go c.reap(family, stdout, stderr)
	return nil
}

// setRunning also carries out a kill that came before the start.
func (c *child) setRunning(family *platform.Family) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = family
	c.killLocked()
}

func (c *child) kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.killed = true
	c.killLocked()
}

func (c *child) killLocked() {
	if c.killed && c.running != nil {
		c.running.Kill()
	}
}

// reap reads the streams until the process has ended, and then tells its [Process] how.
func (c *child) reap(family *platform.Family, stdout, stderr *stream) {
	ended := make(chan ending, 1)
	explained := make(chan Exit, 1)
	printed := make(chan struct{})
	drained := make(chan struct{})
	go func() {
		stderr.run()
		explained <- c.stderr.exit(<-ended)
		<-printed
		close(drained)
	}()
	go func() {
		stdout.run()
		c.stdout.endHandshake()
		close(printed)
	}()
	end := c.wait(family)
	ended <- end
	stdout.stop()
	stderr.stop()

	await(context.Background(), drained, writerTime)
	exit := end.exit()
	select {
	case exit = <-explained:
	default:
	}
	exit.Stderr = c.last.String()
	c.process.end(exit)
}

func (c *child) wait(family *platform.Family) ending {
	_ = c.command.Wait() // The status is in ProcessState, unless something else in this program has taken it.
	c.setRunning(nil)
	family.End()
	end := ending{killReason: c.process.reasonForKill()}
	if state := c.command.ProcessState; state != nil {
		end.known = true
		end.signal = platform.FatalSignal(state)
		end.status = state.ExitCode()
	} else {
		_ = c.command.Process.Release() // It cannot fail on Unix.
	}
	return end
}

// Kill is go-plugin's reaction to a bad handshake, which includes the silence of a process that is exiting.
// spawn does the killing, so that the process keeps its own exit status.
func (c *child) Kill(context.Context) error {
	c.process.await(lastWordsTime)
	return nil
}

func (c *child) Wait(context.Context) error {
	<-c.process.done
	return nil
}

func (c *child) Stdout() io.ReadCloser           { return c.handshake }
func (c *child) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (c *child) Name() string                    { return c.command.Path }
func (c *child) ID() string                      { return strconv.Itoa(c.process.PID) }
func (c *child) Diagnose(context.Context) string { return "" }

// PluginToHost keeps a plugin from sending the host anywhere but to a socket in its own folder, or to a loopback port.
func (c *child) PluginToHost(network, address string) (string, string, error) {
	if wire.OverTCP {
		if port, err := netip.ParseAddrPort(address); network != "tcp" || err != nil || !port.Addr().IsLoopback() {
			return "", "", errors.New("it does not listen on a loopback port")
		}
		return network, address, nil
	}
	folder, name := filepath.Split(address)
	if network != "unix" || folder != c.socketDir+string(filepath.Separator) {
		return "", "", errors.New("it does not listen in the folder that it was given")
	}
	if info, err := os.Lstat(address); err != nil || info.Mode().Type() != fs.ModeSocket {
		return "", "", errors.New("its handshake names " + strconv.Quote(name) + ", which is no socket")
	}
	return network, address, nil
}

func (c *child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
