package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/status"
)

// A socket's path may have 108 bytes, and go-plugin adds about 40 to that of the folder.
const longestTempDir = 60

// goPluginVariables would make a plugin expect another kind of connection. A host that is itself a plugin has them.
var goPluginVariables = []string{"PLUGIN_CLIENT_CERT", "PLUGIN_MULTIPLEX_GRPC", plugin.EnvUnixSocketGroup}

func (p *Process) spawn(ctx context.Context, spec Spec) error {
	path, err := spec.Entry.Executable()
	if err != nil {
		return err
	}
	command := &exec.Cmd{Path: path, Args: []string{spec.Entry.BinaryName()}, Env: environment(spec)}
	if runtime.GOOS == "windows" {
		command.Args[0] = path // For a script, Windows would run whatever the first word names.
	}
	c := newChild(p, command, spec)
	p.kill = c.kill
	stop := context.AfterFunc(ctx, func() { p.Kill("its start was given up") })
	// A process that lingers keeps its pipe open, and go-plugin would wait on that.
	p.helpers.Go(func() {
		<-p.done
		c.handshake.Close()
	})
	client, err := c.startIn(socketParents())
	if err == nil {
		err = c.connect(ctx, client)
	}
	interrupted := !stop()
	// The one connection is made, so nothing is left on disk from here on, however the host ends.
	os.RemoveAll(c.socketDir)
	if p.PID == 0 {
		p.end(Exit{})
		return status.Errorf(status.Unavailable, "%w", err)
	}
	p.helpers.Go(func() {
		<-p.done
		p.channel.Close()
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
	return c.explain(ctx, spec.Entry, err)
}

// environment returns a plugin's variables, but for those that go-plugin adds. Of two values the later wins.
func environment(spec Spec) []string {
	defaults := []string{"MALLOC_ARENA_MAX=2"} // glibc would otherwise reserve 64 MiB of addresses for each thread.
	own := []string{"GOTRACEBACK=single"}      // The form of crash report that a goReport reads.
	own = append(own, spec.Entry.Variables()...)
	inherited := os.Environ()
	if spec.Sandbox {
		inherited = []string{"MALLOC_ARENA_MAX=1"} // To shrink any other arena, glibc reads a file.
		own = append(own, wire.SandboxVariable+"=1")
	}
	return slices.DeleteFunc(slices.Concat(defaults, inherited, spec.Env, own), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(goPluginVariables, name)
	})
}

// socketParents returns where to try to make the socket's folder. A read-only container still has /dev/shm.
func socketParents() []string {
	if wire.OverTCP {
		return []string{os.TempDir(), os.Getenv("LOCALAPPDATA")} // go-plugin makes the folder all the same.
	}
	var parents []string
	for _, dir := range []string{os.TempDir(), "/tmp", os.Getenv("XDG_RUNTIME_DIR"), "/dev/shm", "/var/tmp"} {
		fitsHandshake := filepath.IsAbs(dir) && len(dir) <= longestTempDir && !strings.ContainsAny(dir, "|\n")
		dir = filepath.Clean(dir)
		if fitsHandshake && !slices.Contains(parents, dir) {
			parents = append(parents, dir)
		}
	}
	return parents
}

// startIn starts the process, with its socket's folder in the first of parents that can be written.
func (c *child) startIn(parents []string) (*plugin.Client, error) {
	var failures []error
	for _, parent := range parents {
		client := c.newClient(parent)
		_, err := client.Start()
		if c.socketDir != "" {
			return client, err
		}
		failures = append(failures, err)
	}
	if wire.OverTCP {
		return nil, fmt.Errorf("there is no temporary folder; set TMP to one that can be written:\n%w", errors.Join(failures...))
	}
	return nil, fmt.Errorf("there is no folder for its socket; set TMPDIR to one that can be written, with a path of at most %d bytes:\n%w",
		longestTempDir, errors.Join(failures...))
}

func (c *child) newClient(socketParent string) *plugin.Client {
	options := []grpc.DialOption{grpc.WithIdleTimeout(0), grpc.WithNoProxy()}
	if c.process.Sandboxed() {
		options = append(options, grpc.WithStreamInterceptor(refuseStream), grpc.WithMaxHeaderListSize(wire.MaxMessage))
	}
	if wire.OverTCP {
		options = append(options, grpc.WithTransportCredentials(c.secret.Credentials()))
	}
	return plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  wire.Handshake(),
		Plugins:          plugin.PluginSet{wire.PluginName: &c.plugin},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		GRPCDialOptions:  options,
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: socketParent},
		Logger:           hclog.NewNullLogger(),
		SkipHostEnv:      true,
		StartTimeout:     24 * time.Hour, // The context decides.
		RunnerFunc: func(_ hclog.Logger, template *exec.Cmd, socketDir string) (runner.Runner, error) {
			c.socketDir = socketDir
			c.command.Env = append(c.command.Env, template.Env...)
			if wire.OverTCP {
				// go-plugin would take the first free port from 10000 up, which a server may want later.
				c.command.Env = append(c.command.Env, "PLUGIN_MIN_PORT=0", "PLUGIN_MAX_PORT=0", wire.SecretVariable+"="+string(c.secret))
			}
			return c, nil
		},
	})
}

// refuseStream turns off go-plugin's own streams, which we do not use. Each message of its broker's starts a goroutine.
func refuseStream(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, grpc.Streamer, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, grpcstatus.Error(codes.Unimplemented, "a confined plugin has no streams")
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
func (c *child) explain(ctx context.Context, entry discovery.Entry, err error) error {
	exit := c.process.Exit()
	printed := ""
	if exit.Stderr != "" {
		printed = "\n  it printed: " + strings.ReplaceAll(exit.Stderr, "\n", "\n    ")
	}
	if cause := status.FromContext(ctx); cause != nil {
		return status.Errorf(status.Unavailable, "%w%s", cause, printed)
	}
	if entry.IsLibrary() && isReply(err) {
		return fmt.Errorf("%w%s", err, printed) // The loader has said why.
	}
	if entry.IsLibrary() && exit.KilledBecause == "" {
		return status.Errorf(status.Unavailable, "%s %v while it was being loaded%s", entry.Path, exit, printed)
	}
	text := err.Error()
	if _, versions, ok := strings.Cut(text, "Plugin version: "); ok && !strings.Contains(text, "core API") {
		version, _, _ := strings.Cut(versions, ",")
		return status.Errorf(status.Incompatible, "%s speaks version %s of the plugin protocol, and this host only version %d; "+
			"upgrade ireerun, or rebuild the plugin on this release's SDK", c.command.Path, wire.Clip(version), wire.Version)
	}
	const advice = "it must be a program that calls sdk.Serve or Embed"
	switch {
	case exit.KilledBecause == "":
		return status.Errorf(status.Unavailable, "%s %v before it was ready; %s%s", c.command.Path, exit, advice, printed)
	case strings.HasPrefix(text, "Unrecognized remote plugin message"):
		return status.Errorf(status.Unavailable, "%s printed no handshake; %s%s", c.command.Path, advice, printed)
	default:
		return status.Errorf(status.Unavailable, "%s did not answer as an ireerun plugin: %s%s", c.command.Path, wire.Clip(text), printed)
	}
}

// isReply reports whether the error of a start is the plugin's own answer.
func isReply(err error) bool {
	_, hasCode := errors.AsType[status.Coder](err)
	_, died := errors.AsType[*Died](err)
	return hasCode && !died
}
