package executor

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// closeTime is how long a device may take to close. An endless kernel must not keep an orphan alive.
const closeTime = 300 * time.Millisecond

// Main turns this process into a plugin for driver. It never returns. With a nil sandbox it cannot be confined.
func Main(driver hal.Driver, sandbox Sandbox) {
	if driver == nil {
		fmt.Fprintln(os.Stderr, "sdk.Serve was given a nil driver")
		os.Exit(1)
	}
	MainLoading(discovery.KeyOf(driver), func() (hal.Driver, error) { return driver, nil }, sandbox)
}

// MainLoading is Main for a driver that has yet to be loaded. The process exits with its host even if load never
// returns. If load fails, its error answers every request.
func MainLoading(key discovery.Key, load func() (hal.Driver, error), sandbox Sandbox) {
	handshake := wire.Handshake()
	if os.Getenv(handshake.MagicCookieKey) != handshake.MagicCookieValue {
		fmt.Fprintf(os.Stderr, "This is the ireerun %v, which ireerun starts by itself.\n"+
			"Put it on PATH or in a plugin folder as %s, and see `ireerun devices`.\n", key, key.FileName())
		os.Exit(1)
	}
	channel, err := platform.InheritedChannel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot reach the host:", err)
		os.Exit(1)
	}
	platform.NameProcess("ireerun-plugin")
	newServer := serverMaker()

	logger := hclog.New(&hclog.LoggerOptions{Output: os.Stderr, JSONFormat: true, Level: hclog.Warn})
	s := New(nil, logger, channel)
	s.ownProcess = true
	s.sandbox = sandbox
	go func() {
		<-s.files.closed
		if !s.confined.Load() {
			// If the host was killed during the start, nobody else will remove the socket's folder.
			os.RemoveAll(os.Getenv(plugin.EnvUnixSocketDir))
		}
		time.AfterFunc(closeTime, func() { os.Exit(0) })
		s.Run()
		os.Exit(0)
	}()

	var loadErr error
	s.driver, loadErr = load()

	// go-plugin reroutes these through gRPC, where the last words of a dying process are lost.
	stdout, stderr := os.Stdout, os.Stderr
	reclaimOutput := sync.OnceFunc(func() {
		os.Stdout = stdout
		os.Stderr = stderr
	})
	serve := func(ctx context.Context, method string, request []byte) ([]byte, error) {
		reclaimOutput()
		if loadErr != nil {
			return wire.EncodeReply(nil, loadErr)
		}
		return s.Handle(ctx, method, request)
	}
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake, Plugins: plugin.PluginSet{wire.PluginName: &wire.Plugin{Serve: serve}},
		GRPCServer: newServer, Logger: logger,
	})
	os.Exit(1)
}

// serverMaker returns what makes the control server. It takes any secret out of the environment, before the driver can
// pass that on to a child.
func serverMaker() func([]grpc.ServerOption) *grpc.Server {
	if !wire.OverTCP {
		return plugin.DefaultGRPCServer
	}
	secret := wire.Secret(os.Getenv(wire.SecretVariable))
	os.Unsetenv(wire.SecretVariable)
	return func(options []grpc.ServerOption) *grpc.Server {
		return grpc.NewServer(append(options, grpc.Creds(secret.Credentials()))...)
	}
}
