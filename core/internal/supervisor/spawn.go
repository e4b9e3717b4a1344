package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"

	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// lastWordsTime bounds the wait for the end of stderr, which a plugin's own children may hold open.
	lastWordsTime = 30 * time.Millisecond
	// A socket's path may have 108 bytes, and go-plugin adds about 40 to that of the folder.
	longestTempDir = 60
)

// child is go-plugin's [runner.Runner]. Having our own lets us see the exit status, and see it at once.
type child struct {
	process   *Process
	logger    hclog.Logger
	command   *exec.Cmd
	cpus      []int
	stdout    *os.File
	socketDir string
	plugin    wire.Plugin
	started   chan struct{}
}

func (p *Process) spawn(ctx context.Context, spec Spec, far *os.File) error {
	path, err := spec.Entry.Executable()
	if err != nil {
		return err
	}
	c := &child{process: p, logger: spec.Logger, cpus: spec.CPUs, started: make(chan struct{})}
	c.command = &exec.Cmd{Path: path, Args: []string{spec.Entry.BinaryName()}, ExtraFiles: []*os.File{far}}
	p.kill = c.kill
	client := c.newClient(spec)
	stop := context.AfterFunc(ctx, func() { p.Kill("its start was given up") })
	err = c.connect(ctx, client)
	interrupted := !stop()
	// The one connection is made, so nothing is left on disk from here on, however the host ends.
	os.RemoveAll(c.socketDir)
	if p.PID == 0 {
		close(c.started)
		return status.Errorf(status.Unavailable, "%w", err)
	}
	p.helpers.Go(func() {
		<-p.done
		p.socket.Close()
		if c.plugin.Connection != nil {
			c.plugin.Connection.Close() // go-plugin would first try to reach the dead process.
		}
		client.Kill()
	})
	if err == nil && !interrupted {
		return nil
	}
	p.Kill("it is no plugin")
	p.Stop()
	return c.explain(ctx, err)
}

func (c *child) newClient(spec Spec) *plugin.Client {
	tempDir := os.TempDir()
	if info, err := os.Stat(tempDir); err != nil || !info.IsDir() || len(tempDir) > longestTempDir {
		tempDir = "/tmp"
	}
	return plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  wire.Handshake(),
		Plugins:          plugin.PluginSet{wire.PluginName: &c.plugin},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		GRPCDialOptions:  []grpc.DialOption{grpc.WithIdleTimeout(0), grpc.WithNoProxy()},
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: tempDir},
		Logger:           hclog.NewNullLogger(),
		SkipHostEnv:      true,
		StartTimeout:     24 * time.Hour, // The context decides.
		RunnerFunc: func(_ hclog.Logger, template *exec.Cmd, socketDir string) (runner.Runner, error) {
			c.socketDir = socketDir
			own := []string{"GOTRACEBACK=single"} // The form of crash report that stderr.go reads.
			if spec.Entry.Embedded != nil {
				own = append(own, discovery.ServeVariable+"="+spec.Entry.BinaryName())
			}
			// glibc would otherwise reserve 64 MiB of addresses for each thread. Of two values the later wins.
			c.command.Env = slices.Concat([]string{"MALLOC_ARENA_MAX=2"}, os.Environ(), spec.Env, own, template.Env)
			return c, nil
		},
	})
}

func (c *child) connect(ctx context.Context, client *plugin.Client) error {
	connection, err := client.Client()
	if err != nil {
		return err
	}
	dispensed, err := connection.Dispense(wire.PluginName)
	if err != nil {
		return err
	}
	c.process.control = dispensed.(wire.Control)
	return c.process.Call(ctx, wire.MethodDescribe, nil, &c.process.Description)
}

// explain puts go-plugin's account of a failed start in plain words.
func (c *child) explain(ctx context.Context, err error) error {
	exit := c.process.Exit()
	stderr := ""
	if exit.Stderr != "" {
		stderr = "\n  its stderr: " + strings.ReplaceAll(exit.Stderr, "\n", "\n    ")
	}
	if cause := status.FromContext(ctx); cause != nil {
		return status.Errorf(status.Unavailable, "%w%s", cause, stderr)
	}
	text := err.Error()
	if _, versions, ok := strings.Cut(text, "Plugin version: "); ok && !strings.Contains(text, "core API") {
		version, _, _ := strings.Cut(versions, ",")
		return status.Errorf(status.Incompatible, "%s speaks version %s of the plugin protocol, and this host only version %d; "+
			"upgrade ireerun, or rebuild the plugin on this release's SDK", c.command.Path, wire.Clip(version), wire.Version)
	}
	if line, ok := strings.CutPrefix(text, "Unrecognized remote plugin message: "); ok && !strings.HasPrefix(line, "\n") {
		line, _, _ = strings.Cut(line, "\n")
		return status.Errorf(status.Unavailable, "%s is no ireerun plugin, or prints before it calls sdk.Serve or Embed: "+
			"it wrote %.80q instead of the handshake%s", c.command.Path, line, stderr)
	}
	if exit.KilledBecause == "" || exit.Fault {
		return status.Errorf(status.Unavailable, "%s %v before it was ready; it must be a program that calls sdk.Serve or Embed%s",
			c.command.Path, exit, stderr)
	}
	return status.Errorf(status.Unavailable, "%s did not answer as an ireerun plugin: %s%s", c.command.Path, wire.Clip(text), stderr)
}

func (c *child) Start(context.Context) error {
	stdout, stdoutEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdoutEnd.Close()
	stderr, stderrEnd, err := os.Pipe()
	if err != nil {
		return errors.Join(err, stdout.Close())
	}
	defer stderrEnd.Close()
	c.command.Stdout = stdoutEnd
	c.command.Stderr = stderrEnd
	c.stdout = stdout
	if err := startApart(c.command, c.cpus); err != nil {
		return errors.Join(err, stdout.Close(), stderr.Close())
	}
	c.process.PID = c.command.Process.Pid
	close(c.started)
	c.process.helpers.Go(func() { c.reap(stderr) })
	return nil
}

func (c *child) reap(stderr *os.File) {
	var report stderrReport
	var reading sync.WaitGroup
	reading.Go(func() { report.read(stderr, c.logger) })
	_ = c.command.Wait() // The status is in ProcessState.
	killGroup(c.process.PID)
	_ = stderr.SetReadDeadline(time.Now().Add(lastWordsTime))
	reading.Wait()
	stderr.Close()
	c.stdout.Close()
	c.process.end(func(killReason string) Exit {
		return report.exit(fatalSignal(c.command.ProcessState), c.command.ProcessState.ExitCode(), killReason)
	})
}

func (c *child) kill() {
	<-c.started
	if c.command.Process != nil {
		_ = c.command.Process.Kill() // It fails only if the process has ended.
	}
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

func (c *child) Stdout() io.ReadCloser           { return c.stdout }
func (c *child) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (c *child) Name() string                    { return c.command.Path }
func (c *child) ID() string                      { return strconv.Itoa(c.process.PID) }
func (c *child) Diagnose(context.Context) string { return "" }

// PluginToHost keeps a plugin from sending the host anywhere but to its own socket.
func (c *child) PluginToHost(network, address string) (string, string, error) {
	if network != "unix" || !strings.HasPrefix(address, c.socketDir) {
		return "", "", errors.New("it does not listen in the folder that it was given")
	}
	return network, address, nil
}

func (c *child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
