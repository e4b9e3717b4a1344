package core_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/systemtest"
)

// startBarePlugin starts a plugin as a host does, but leaves the connecting to the test. It returns the plugin's address.
func startBarePlugin(t *testing.T, secret wire.Secret) string {
	handshake := wire.Handshake()
	// The test's own context ends before the cleanup, in which the plugin is to exit by itself.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, must(os.Executable())(t))
	command.Env = append(os.Environ(), handshake.MagicCookieKey+"="+handshake.MagicCookieValue,
		discovery.ServeVariable+"=ireerun-driver-local-sync", wire.SecretVariable+"="+string(secret))
	stdout := must(command.StdoutPipe())(t)
	channel := must(platform.NewChannel())(t)
	family := must(platform.Start(command, platform.Launch{Channel: channel}))(t)
	t.Cleanup(func() {
		channel.Close()
		check(t, command.Wait())
		family.End()
	})
	return strings.Split(must(bufio.NewReader(stdout).ReadString('\n'))(t), "|")[3]
}

func TestTheControlPortAnswersOnlyItsHost(t *testing.T) {
	const opening = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00" // That of any gRPC client.
	secret := wire.NewSecret()
	address := startBarePlugin(t, secret)
	for password, admitted := range map[wire.Secret]bool{"": false, wire.NewSecret(): false, secret[:len(secret)/2]: true} {
		conn := must(net.Dial("tcp", address))(t)
		must(io.WriteString(conn, string(password)+opening))(t)
		if n, _ := conn.Read(make([]byte, 1)); (n > 0) != admitted {
			t.Errorf("with the password %q, the plugin sent %d bytes", password, n)
		}
		conn.Close()
	}
}

func TestAPluginIsFoundByItsExe(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "Prögram Files")
	check(t, os.Mkdir(folder, 0o700))
	program := filepath.Join(folder, "ireerun-driver-local-sync.EXE")
	check(t, os.WriteFile(program, must(os.ReadFile(must(os.Executable())(t)))(t), 0o700))
	check(t, os.WriteFile(filepath.Join(folder, "ireerun-driver-notes.txt"), nil, 0o600))
	found := discovery.Search{Dirs: []string{folder}}.List(discovery.Driver)
	var names bytes.Buffer
	for _, entry := range found {
		if entry.Path != "" {
			fmt.Fprint(&names, entry.Name, " ")
		}
	}
	if names.String() != "local-sync " {
		t.Errorf("found %q", &names)
	}
	rt := openWith(t, core.Config{
		PluginDirs: []string{folder},
		Devices:    []core.DeviceConfig{{Driver: "local-sync", Env: []string{discovery.ServeVariable + "=ireerun-driver-local-sync"}}},
	})
	wantCall(t, load(t, rt, digits), "classify", []int32{7}, seven)
}

// A frozen plugin cannot see that its channel has closed.
func TestTheJobEndsAFrozenPluginWithItsHost(t *testing.T) {
	host, pid := startDoomedHost(t, t.TempDir())
	check(t, systemtest.Freeze(pid))
	check(t, host.Process.Kill())
	_ = host.Wait()
	eventually(t, "the plugin ends", func() bool { return !systemtest.Running(pid) })
}

const shimVariable = "CORE_TEST_SHIM"

func init() { roles[shimVariable] = beShim }

// beShim starts a plugin as a package manager's shim does, with the handles that it was given itself.
func beShim() {
	channel, _ := strconv.Atoi(os.Getenv("_IREERUN_CHANNEL"))
	plugin := exec.Command(os.Args[0])
	plugin.Env = append(os.Environ(), discovery.ServeVariable+"=ireerun-driver-local-sync")
	plugin.SysProcAttr = &syscall.SysProcAttr{
		AdditionalInheritedHandles: []syscall.Handle{syscall.Handle(channel)},
		CreationFlags:              windows.DETACHED_PROCESS,
	}
	plugin.Stdout = os.Stdout
	plugin.Stderr = os.Stderr
	_ = plugin.Run()
	os.Exit(plugin.ProcessState.ExitCode())
}

func TestAPluginBehindAShimIsRefusedWithTheReason(t *testing.T) {
	_, err := core.Open(t.Context(), core.Config{
		Drivers: map[string]core.PluginConfig{"local-sync": {Path: must(os.Executable())(t)}},
		Devices: []core.DeviceConfig{{Driver: "local-sync", Env: []string{shimVariable + "=1"}}},
	})
	if err == nil || !strings.Contains(err.Error(), "the plugin's own .exe") {
		t.Errorf("got %v", err)
	}
}
