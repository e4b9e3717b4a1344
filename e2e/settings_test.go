package e2e

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

const small = `default_device = "small"
[devices.small]
driver = "local-task"
memory_limit = "64MiB"
[devices.small.options]
workers = 1
`

func TestConfiguredDevice(t *testing.T) {
	parallel(t)
	file := "--config=" + writeFile(t, "devices.toml", []byte(small))
	const allocate = "--module=../oom_result.vmfb --output= "
	ireerun(t, allocate+"--input=134217728", file).expect(1, "RESOURCE_EXHAUSTED", "device small", "64 MiB")
	ireerun(t, allocate+"--input=1048576 --device=small", file).expect(0)
	ireerun(t, allocate+"--input=134217728 --set=devices.small.memory_limit=1GiB", file).expect(0)
	ireerun(t, "--dump_task_topologies", file).expect(0, "1 worker groups")
	ireerun(t, "--dump_task_topologies --task_topology_group_count=3", file).expect(0, "3 worker groups")
	ireerun(t, double4+"--device=smal", file).expect(1, `did you mean "small"?`)
}

func TestConfigSaysWhereSettingsCameFrom(t *testing.T) {
	parallel(t)
	type setting struct{ Key, Value, Source string }
	path := writeFile(t, "devices.toml", []byte(small))
	p := prepare(t, "ireerun", "config", "--json", "--log_level=error")
	p.Env = append(p.Env, "IREERUN_CONFIG="+path, "IREERUN_LOG_JSON=true", "IREERUN_LOG_LEVEL=debug")
	got := decode[struct{ Settings []setting }](p.finish()).Settings
	for _, want := range []setting{{"default_device", "small", path}, {"log.json", "true", "IREERUN_LOG_JSON"}, {"log.level", "error", "--log_level"}} {
		if !slices.Contains(got, want) {
			t.Errorf("%v lacks %v", got, want)
		}
	}
	ireerun(t, "--config", path, "config").expect(0, "devices.small.memory_limit", path)
}

// withBrokenDriver returns a folder in which the driver named broken is a program that is no plugin.
func withBrokenDriver(t *testing.T) string {
	folder := filepath.Join(binDir, t.Name()) // Windows could not remove the link while other tests run the program.
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := alias(filepath.Join(binDir, "ireerun"+exe), filepath.Join(folder, "ireerun-driver-broken"+exe)); err != nil && !errors.Is(err, fs.ErrExist) {
		t.Fatal(err)
	}
	return folder
}

func TestDevicesOutlivesABrokenPlugin(t *testing.T) {
	parallel(t)
	folder := withBrokenDriver(t)
	flags := []string{"--plugin_dir=" + folder, "--config=" + writeFile(t, "devices.toml", []byte(small+"[devices.bad]\ndriver = \"broken\"\n"))}
	type entry struct {
		Name, Reason string
		Available    bool
	}
	found := decode[map[string][]entry](ireerun(t, "devices --json", flags...))
	for group, want := range map[string]map[string]bool{
		"drivers": {"local-task": true, "broken": false}, "providers": {"stock": true}, "configured_devices": {"small": true, "bad": false},
	} {
		for name, available := range want {
			if !slices.ContainsFunc(found[group], func(e entry) bool { return e.Name == name && e.Available == available && available == (e.Reason == "") }) {
				t.Errorf("%s: %+v; want %s, available %t", group, found[group], name, available)
			}
		}
	}
	ireerun(t, "devices", flags...).expect(0, "Driver broken\n", "embedded-elf-x86_64", "Configured device small\n", "64 MiB at most")
}

func TestListingsAndABrokenDriver(t *testing.T) {
	parallel(t)
	folder := withBrokenDriver(t)
	flags := []string{"--plugin_dir=" + folder}
	ireerun(t, "--list_devices", flags...).expect(0, "local-task://\n", "note: broken lists no device: ", "--list_devices=broken says more")
	ireerun(t, "--list_devices=broken", flags...).expect(1, "did not start")
	if got := ireerun(t, "--list_devices=local-task", flags...).expect(0, "local-task://\n"); got.stderr != "" {
		t.Errorf("a CPU listing complains: %s", got.stderr)
	}
}

func TestConformance(t *testing.T) {
	parallel(t)
	ireerun(t, "conformance --device=local-sync").expect(0, "passed   fill/", " 0 failed")
	ireerun(t, "conformance --kernels=kernels.bin").expect(1, "--kernels=FORMAT=kernels.bin")
}
