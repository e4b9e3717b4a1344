//go:build linux

package core_test

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
)

// inOwnProcess reports whether the test is alone in its process. If not, it runs it so.
func inOwnProcess(t *testing.T) bool {
	const variable = "CORE_TEST_ALONE"
	if os.Getenv(variable) != "" {
		return true
	}
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	command.Env = append(os.Environ(), variable+"=1")
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func surviveCrashes(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-task", KillTimeout: 30 * time.Millisecond})
	m := load(t, rt, fenced)
	_, err := m.Call(t.Context(), "lookup", table, []int64{1, farIndex})
	wantError(t, err, core.ErrDeviceLost, "SIGSEGV", "this call caused")
	wantError(t, errorOf(m.Call(within(t, 200*time.Millisecond), "search", 0)), core.ErrDeadlineExceeded)
	wantCall(t, m, "search", []int32{3}, 27)
	killDriver(t, rt.Devices()[0])
	wantCall(t, m, "search", []int32{3}, 27)
}

func TestHostThatIgnoresSIGCHLD(t *testing.T) {
	if inOwnProcess(t) {
		signal.Ignore(syscall.SIGCHLD)
		surviveCrashes(t)
	}
}

func TestHostThatReapsEveryChild(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	ctx := t.Context()
	go func() {
		for ctx.Err() == nil {
			if _, err := syscall.Wait4(-1, nil, 0, nil); err != nil {
				time.Sleep(time.Millisecond)
			}
		}
	}()
	surviveCrashes(t)
}

func TestPluginsStartInOddSurroundings(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, nil, 0o600))
	piped := must(os.MkdirTemp("", "a|b"))(t)
	defer os.Remove(piped)
	for _, pair := range []string{
		"PLUGIN_CLIENT_CERT=x", "PLUGIN_MULTIPLEX_GRPC=true", "PLUGIN_UNIX_SOCKET_GROUP=no-such-group",
		"PLUGIN_UNIX_SOCKET_DIR=/absent", "PLUGIN_PROTOCOL_VERSIONS=7", "GOTRACEBACK=crash",
		"TMPDIR=/proc", "TMPDIR=/absent", "TMPDIR=.", "TMPDIR=/tmp/", "TMPDIR=" + file, "TMPDIR=" + piped, "TMPDIR=/tmp" + strings.Repeat("/.", 50),
	} {
		t.Run(pair, func(t *testing.T) {
			name, value, _ := strings.Cut(pair, "=")
			if name == "TMPDIR" {
				systemtest.NeedFastPath(t, "shared memory outside the temporary folder")
			}
			t.Setenv(name, value)
			wantCall(t, load(t, open(t), digits), "classify", []int32{7}, seven)
		})
	}
}

func TestPluginThatOffersTLSIsRefused(t *testing.T) {
	wrapper := script(t, t.TempDir(), "wrapper", "PLUGIN_CLIENT_CERT=x _IREERUN_SERVE=ireerun-driver-local-sync exec "+must(os.Executable())(t))
	_, err := core.Open(t.Context(), core.Config{
		Devices: []core.DeviceConfig{{Driver: "wrapped"}},
		Drivers: map[string]core.PluginConfig{"wrapped": {Path: wrapper}},
	})
	wantError(t, err, core.ErrUnavailable, "did not start")
}
