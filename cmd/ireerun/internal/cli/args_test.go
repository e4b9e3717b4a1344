package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/ireerun/ireerun/core"
)

func prepared(args ...string) (line string, err error) {
	a := &app{stderr: io.Discard}
	args, err = a.prepareArgs(a.rootCommand(), args)
	return strings.Join(args, "|"), err
}

func writeFlags(t testing.TB, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestPrepareArgs(t *testing.T) {
	for given, want := range map[string]string{
		"--module=m":                          "run|--module=m",
		"m.vmfb|--input|-1|--output|-":        "run|m.vmfb|--input=-1|--output=-",
		"--print_statistics|--function|check": "run|--print_statistics|--function=check",
		"--config|c.toml|--list_devices=":     "run|--config=c.toml|--list_devices",
		"--config|c.toml|devices":             "--config|c.toml|devices",
		"run| --function = \"f\" |--output=":  "run|--function=f|--output=",
		"benchmark|--novel=1|--batch-size|2":  "benchmark|--batch-size=2",
		"--help":                              "--help",
		"__complete|--module=m|--function|":   "__complete|run|--module=m|--function|",
		"run|--|--odd.vmfb":                   "run|--|--odd.vmfb",
		"--function|--input=1":                "--function needs a value",
		"--batch_size=2":                      "it belongs to ireerun benchmark",
		"--flagfile=absent":                   "open absent",
	} {
		got, err := prepared(strings.Split(given, "|")...)
		if err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v; want %s", given, got, err, want)
		}
	}
}

func TestFlagFilesAsPeopleSaveThem(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFlags(t, "inner", "--input=2xf32=1 2")
	const clean = "# A comment\n--module=./é.vmfb\n\n// Another\n--flagfile=inner\n--print_statistics\n"
	windows := strings.ReplaceAll(clean, "\n", " \r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + windows)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, text := range []string{
		clean, "\uFEFF" + windows, string(wide), strings.ReplaceAll(clean, "\n", "\r\t"), strings.ReplaceAll(clean, "=", " "),
		strings.ReplaceAll(clean, "./é.vmfb", `".\é.vmfb"`),
	} {
		writeFlags(t, "flags", text)
		got, err := prepared("--flagfile", "flags", "--input=3")
		if want := "run|--module=./é.vmfb|--input=2xf32=1 2|--print_statistics|--input=3"; filepath.ToSlash(got) != want || err != nil {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}

func TestBadFlagFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"\n--modulle=m":    "flags:2: unknown flag --modulle (did you mean --module?)",
		"iree-run-module":  "flags:1: expected --flag=value",
		"--flagfile=flags": "more than 256 flag files are named; does flags name itself?",
		"-\x00-\x00m\x00":  "the flag file flags is not text",
	} {
		writeFlags(t, "flags", text)
		if _, err := prepared("--flagfile=flags"); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzFlagLines(f *testing.F) {
	f.Add("--module m\r\n# c\n--input = \"1\"\n--print_statistics")
	f.Add("--\n-- =\n--input\u00a0'")
	command, _, _ := (&app{}).rootCommand().Find([]string{"run"})
	f.Fuzz(func(t *testing.T, text string) {
		e := expander{command: command, files: maxFlagFiles} // So that no file is opened.
		if e.addLines("flags", text) != nil {
			return
		}
		for _, arg := range e.args {
			if name, _, _ := splitFlag(arg); command.Flag(name) == nil {
				t.Errorf("%q is no flag", arg)
			}
		}
	})
}

func TestDriverFlagsReachOnlyTheirDrivers(t *testing.T) {
	var stderr bytes.Buffer
	a := &app{stderr: &stderr}
	flags := a.runCommand().Flags()
	err := flags.Parse(strings.Fields("--task_topology_cpu_ids=2,0-1 --task_topology_group_count=5 --task_worker_stack_size=1024 " +
		"--executable_plugin=embedded:/a.so --hip_default_index=3 --cuda_dylib_path=/lib"))
	if err != nil {
		t.Fatal(err)
	}
	shared := map[string]string{"workers": "1"}
	devices := []core.DeviceConfig{{Driver: "hip", Fallback: []core.DeviceConfig{{Driver: localTask, Options: shared}}}, {Driver: "hip://0"}}
	if err := a.applyDriverFlags(flags, devices); err != nil {
		t.Fatal(err)
	}
	task := devices[0].Fallback[0]
	got := fmt.Sprintln(devices[0].Driver, devices[1].Driver, task.CPUs, task.Options, shared)
	plugin, _ := filepath.Abs("/a.so")
	if want := "hip://3 hip://0 [0 1 2] map[executable_plugins:embedded:" + plugin + " stack_size:16777216 workers:5] map[workers:1]\n"; got != want {
		t.Errorf("got %s", got)
	}
	if want := ": note: --cuda_dylib_path has no effect: no device uses cuda\n"; stderr.String() != want {
		t.Errorf("got the notices %q", &stderr)
	}
}

func TestVulkanFlagsSetItsOptions(t *testing.T) {
	a := &app{stderr: new(bytes.Buffer)}
	flags := a.runCommand().Flags()
	err := flags.Parse(strings.Fields("--vulkan_validation_layers --vulkan_robust_buffer_access=false --vulkan_libvulkan_search_path=/lib"))
	if err != nil {
		t.Fatal(err)
	}
	devices := []core.DeviceConfig{{Driver: "vulkan://1"}}
	if err := a.applyDriverFlags(flags, devices); err != nil {
		t.Fatal(err)
	}
	folder, _ := filepath.Abs("/lib")
	if got := fmt.Sprint(devices[0].Options); got != "map[library_path:"+folder+" robust_buffer_access:false validation:true]" {
		t.Errorf("got %s", got)
	}
}

func TestAnEmptyPathIsNotTheWorkingFolder(t *testing.T) {
	device := core.DeviceConfig{Options: map[string]string{}}
	if err := setPaths("library_path")(&device, []string{""}); err != nil || device.Options["library_path"] != "" {
		t.Errorf("got %q, %v", device.Options["library_path"], err)
	}
}
