package core_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
	"github.com/ireerun/ireerun/internal/testdriver"
)

func script(t *testing.T, dir, name, body string) string {
	systemtest.NeedPOSIX(t, "shell to stand in for a plugin")
	path := filepath.Join(dir, name)
	check(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	return path
}

// handshaking returns a script that makes a link to nowhere in its socket's folder, and claims to listen at address.
func handshaking(t *testing.T, dir, name, address string) string {
	return script(t, dir, name, `ln -s absent "$PLUGIN_UNIX_SOCKET_DIR/link"; echo "1|1|unix|`+address+`|grpc|"; exec sleep 60`)
}

func TestPluginsThatCannotStartGetPlainErrors(t *testing.T) {
	dir := t.TempDir()
	for name, c := range map[string]struct {
		plugin   core.PluginConfig
		fragment string
	}{
		"missing": {core.PluginConfig{Path: dir + "/absent"}, "no such file"},
		"exits":   {core.PluginConfig{Path: script(t, dir, "exits", "echo no licence >&2; exit 3")}, "exited with status 3 before it was ready"},
		"chatty":  {core.PluginConfig{Path: script(t, dir, "chatty", "echo hello; exec sleep 60")}, "within 700ms\n  it printed: hello"},
		"endless": {core.PluginConfig{Path: script(t, dir, "endless", "exec yes")}, "printed no handshake"},
		"beside":  {core.PluginConfig{Path: handshaking(t, dir, "beside", "${PLUGIN_UNIX_SOCKET_DIR}2/socket")}, "does not listen in the folder"},
		"above":   {core.PluginConfig{Path: handshaking(t, dir, "above", "$PLUGIN_UNIX_SOCKET_DIR/../socket")}, "does not listen in the folder"},
		"linked":  {core.PluginConfig{Path: handshaking(t, dir, "linked", "$PLUGIN_UNIX_SOCKET_DIR/link")}, "which is no socket"},
		"silent":  {core.PluginConfig{Path: script(t, dir, "silent", "exec sleep 60")}, "no answer within 700ms"},
		"newer":   {core.PluginConfig{Path: script(t, dir, "newer", "echo '1|9|unix|x|grpc|'; exec sleep 60")}, "version 9 of the plugin protocol"},
		"pinned":  {core.PluginConfig{Path: script(t, dir, "pinned", "touch "+dir+"/ran"), SHA256: strings.Repeat("0", 64)}, "is pinned to 0000"},
	} {
		timeout := time.Minute
		if strings.Contains(c.fragment, "700ms") { // No other case may race its timeout.
			timeout = 700 * time.Millisecond
		}
		_, err := core.Open(t.Context(), core.Config{
			Devices: []core.DeviceConfig{{Driver: name, StartTimeout: timeout}},
			Drivers: map[string]core.PluginConfig{name: c.plugin},
		})
		if err == nil || !strings.Contains(err.Error(), c.fragment) {
			t.Errorf("%s: got %v, want %q", name, err, c.fragment)
		}
	}
	if _, err := os.Stat(dir + "/ran"); err == nil {
		t.Error("a binary ran despite its pin")
	}
}

func TestBadSettingsNameTheNearestChoice(t *testing.T) {
	try := func(device core.DeviceConfig) error {
		return errorOf(core.Open(t.Context(), core.Config{Devices: []core.DeviceConfig{device}}))
	}
	wantError(t, try(core.DeviceConfig{Driver: "local-tsk"}), core.ErrNotFound, `did you mean "local-task"`)
	wantError(t, try(core.DeviceConfig{Driver: "local-task", Origin: "a.toml", Options: map[string]string{"wrokers": "1"}}),
		core.ErrInvalidArgument, "a.toml", `did you mean "workers"`)
	wantError(t, try(core.DeviceConfig{Driver: "local-task", Options: map[string]string{"workers": "many"}}), core.ErrInvalidArgument, `"many" is not`)
	wantError(t, try(core.DeviceConfig{Driver: "local-task", MemoryLimit: -1}), core.ErrInvalidArgument, "negative")
}

func TestFallbackSaysWhy(t *testing.T) {
	var log bytes.Buffer
	var mu sync.Mutex
	broken := core.DeviceConfig{Driver: testdriver.Name, Options: map[string]string{"fault": "fail", "step": "1"}, Fallback: []core.DeviceConfig{localSync}}
	rt := must(core.Open(t.Context(), core.Config{
		Devices: []core.DeviceConfig{broken}, Logger: hclog.New(&hclog.LoggerOptions{Output: &log, Mutex: &mu, Level: hclog.Debug}),
	}))(t)
	status := rt.Devices()[0].Status()
	check(t, rt.Close())
	if status.Driver != "local-sync" || !strings.Contains(status.FellBack.Error(), "injected failure") {
		t.Errorf("got %+v", status)
	}
	// The second is the plugin's own entry.
	if text := log.String(); !strings.Contains(text, "falling back") || !strings.Contains(text, "local-sync: device open") {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestFailedStartsBackOffUpToACap(t *testing.T) {
	dir := t.TempDir()
	rt := must(core.Open(t.Context(), core.Config{
		Lazy:    true,
		Devices: []core.DeviceConfig{{Driver: "broken", Restart: core.RestartPolicy{Attempts: 3, Backoff: time.Millisecond, Cooldown: time.Hour}}},
		Drivers: map[string]core.PluginConfig{"broken": {Path: script(t, dir, "broken", "echo >>"+dir+"/starts; echo no licence >&2; exit 1")}},
	}))(t)
	defer rt.Close()
	device := rt.Devices()[0]
	for range 10 {
		wantError(t, device.Start(t.Context()), core.ErrUnavailable, "no licence")
	}
	wantError(t, device.Start(t.Context()), core.ErrUnavailable, "down after 3 failures")
	wantError(t, device.Reset(t.Context()), core.ErrUnavailable, "exited with status 1")
	if starts := len(must(os.ReadFile(dir + "/starts"))(t)); starts != 4 {
		t.Errorf("it was started %d times", starts)
	}
}

func TestDeviceThatNeverRestartsWaitsForReset(t *testing.T) {
	rt := open(t, core.DeviceConfig{Driver: "local-sync", Restart: core.RestartPolicy{Never: true}})
	m, device := load(t, rt, digits), rt.Devices()[0]
	killDriver(t, device)
	wantError(t, errorOf(m.Call(t.Context(), "classify", seven)), core.ErrUnavailable, "never to restart", systemtest.Killed)
	if state := device.Status().State; state != core.DeviceDown {
		t.Errorf("it is %s", state)
	}
	check(t, device.Reset(t.Context()))
	wantCall(t, m, "classify", []int32{7}, seven)
}

func TestResetForgetsAFailedStartThatNobodySaw(t *testing.T) {
	options := map[string]string{"fault": "fail", "step": "1", "marker": filepath.Join(t.TempDir(), "marker")}
	rt := must(core.Open(t.Context(), core.Config{Lazy: true, Devices: []core.DeviceConfig{{Driver: testdriver.Name, Options: options}}}))(t)
	defer rt.Close()
	eventually(t, "the start fails", func() bool { return rt.Devices()[0].Status().State == core.DeviceLost })
	check(t, rt.Devices()[0].Reset(t.Context()))
}
