package core_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/testdriver"
)

func TestDiscoverIsNotHeldUpByABrokenPlugin(t *testing.T) {
	dir := t.TempDir()
	script(t, dir, "ireerun-driver-broken", "exit 1")
	found := map[string]core.Plugin{}
	for _, plugin := range core.Discover(t.Context(), core.Config{PluginDirs: []string{dir}}) {
		found[plugin.Name] = plugin
	}
	if task := found["local-task"]; task.Err != nil || len(task.Default.Formats) == 0 || !found["stock"].Provider {
		t.Errorf("got %+v", found)
	}
	wantError(t, found["broken"].Err, core.ErrUnavailable, "exited with status 1")
}

func pluginNamed(t *testing.T, plugins []core.Plugin, name string) core.Plugin {
	t.Helper()
	i := slices.IndexFunc(plugins, func(plugin core.Plugin) bool { return plugin.Name == name })
	if i < 0 {
		t.Fatalf("%s is not among %+v", name, plugins)
	}
	return plugins[i]
}

func TestAListingWaitsAsLongAsAStartWould(t *testing.T) {
	dir := t.TempDir()
	script(t, dir, "ireerun-driver-slow", "exec sleep 60")
	config := core.Config{PluginDirs: []string{dir}, Devices: []core.DeviceConfig{{Driver: "slow://1", StartTimeout: 200 * time.Millisecond}}}
	slow := pluginNamed(t, core.ListDevices(t.Context(), config, "slow"), "slow")
	wantError(t, slow.Err, core.ErrUnavailable, "no answer within 200ms", "raise the start_timeout")
}

func TestListingsAskNoMoreThanTheyNeed(t *testing.T) {
	dir := t.TempDir()
	opened := filepath.Join(dir, "opened")
	started := filepath.Join(dir, "started")
	script(t, dir, "ireerun-driver-other", "touch "+started)
	options := map[string]string{"fault": "fail", "step": "1", "marker": opened}
	config := core.Config{PluginDirs: []string{dir}, Devices: []core.DeviceConfig{{Driver: testdriver.Name, Options: options}}}
	exists := func(path string) bool { return errorOf(os.Stat(path)) == nil }

	listed := core.ListDevices(t.Context(), config, testdriver.Name, "absent")
	if len(listed) != 1 || listed[0].Err != nil || len(listed[0].Devices) != 1 || exists(started) {
		t.Errorf("ListDevices gives %+v, and started another driver: %t", listed, exists(started))
	}
	if driver := pluginNamed(t, core.ListDrivers(t.Context(), config), testdriver.Name); len(driver.Info.Options) == 0 || driver.Devices != nil {
		t.Errorf("ListDrivers gives %+v", driver)
	}
	if exists(opened) {
		t.Error("a listing opened the device")
	}
	core.Discover(t.Context(), config)
	if !exists(opened) || !exists(started) {
		t.Error("Discover left no marks, so their absence above proves nothing")
	}
}
