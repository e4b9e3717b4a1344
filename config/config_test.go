package config_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/plugins"
)

func TestMain(m *testing.M) {
	plugins.Embed()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "IREERUN_") {
			os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

const small = `default_device = "small"
[devices.small]
driver = "local-task"
memory_limit = "64MiB"
[devices.small.options]
workers = 1
`

// isolate gives the test an empty working folder and an empty config folder, which it returns.
func isolate(t testing.TB) string {
	t.Chdir(t.TempDir())
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Setenv("AppData", filepath.Join(home, "AppData"))
	t.Setenv("XDG_CONFIG_HOME", "")
	folder, err := os.UserConfigDir()
	return filepath.Join(must(folder, err)(t), "ireerun")
}

// rooted returns a path from the root, which on Windows is that of a folder's drive.
func rooted(folder, path string) string {
	return filepath.VolumeName(folder) + filepath.FromSlash(path)
}

// asInPath joins paths as PATH does.
func asInPath(paths ...string) string { return strings.Join(paths, string(filepath.ListSeparator)) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return must(filepath.Abs(path))(t)
}

func load(t testing.TB, name, text string) (*config.Settings, error) {
	return config.Load(config.Sources{File: write(t, name, text), LogOutput: io.Discard})
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func valueOf(s *config.Settings, key string) config.Value {
	values := s.Values()
	if i := slices.IndexFunc(values, func(v config.Value) bool { return v.Key == key }); i >= 0 {
		return values[i]
	}
	return config.Value{}
}

func TestNoFileIsNeeded(t *testing.T) {
	isolate(t)
	s := must(config.Load(config.Sources{}))(t)
	equal(t, must(s.Runtime())(t).Devices, []core.DeviceConfig{{Driver: "local-task"}})
	equal(t, valueOf(s, "log.level"), config.Value{Key: "log.level", Value: "warn", Source: "default"})
	equal(t, s.Serve.HTTP, "127.0.0.1:8000")
}

func TestFormatsAndEncodingsAgree(t *testing.T) {
	isolate(t)
	encodings := map[string]func(string) string{
		"plain": func(s string) string { return s },
		"BOM":   func(s string) string { return "\ufeff" + s },
		"CRLF":  func(s string) string { return strings.ReplaceAll(s, "\n", " \r\n") },
		"UTF-16": func(s string) string {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s))(t)
		},
	}
	for name, text := range map[string]string{
		"ireerun.toml": small,
		"ireerun.yml":  "default_device: small\nlog:\ndevices:\n  small:\n    driver: local-task\n    memory_limit: 64 mib\n    options:\n      workers: 1\n",
		"ireerun.json": `{"default_device": ["small"], "devices": {"small": {"driver": "local-task", "memory_limit": 67108864, "options": {"workers": 1}}}}` + "\n",
	} {
		for encoding, encode := range encodings {
			t.Run(name+" "+encoding, func(t *testing.T) {
				t.Chdir(t.TempDir())
				write(t, name, encode(text))
				got := must(must(config.Load(config.Sources{}))(t).Runtime())(t).Devices[0]
				equal(t, []any{got.Name, got.Driver, got.MemoryLimit, got.Options},
					[]any{"small", "local-task", int64(64 << 20), map[string]string{"workers": "1"}})
			})
		}
	}
}

func TestEverySettingArrives(t *testing.T) {
	path := must(filepath.Abs("testdata/everything.toml"))(t)
	dir := filepath.Dir(path)
	in := func(name string) string { return filepath.Join(dir, name) }
	variable := "a.b"
	if runtime.GOOS == "windows" {
		variable = "A.B"
	}
	isolate(t)
	var log bytes.Buffer
	s := must(config.Load(config.Sources{File: path, LogOutput: &log}))(t)
	got := must(s.Runtime())(t)
	equal(t, got.PluginDirs, []string{in("plugins"), rooted(dir, "/opt/plugins"), filepath.Join(os.Getenv("HOME"), "bin")})
	equal(t, got.Drivers, map[string]core.PluginConfig{"npu": {Path: in("bin/npu"), SHA256: strings.Repeat("ab", 32)}})
	equal(t, got.Providers, map[string]core.PluginConfig{"fast": {Path: in("../fast")}})
	equal(t, got.Devices, []core.DeviceConfig{{
		Name: "gpu", Driver: "hip://1", MemoryLimit: 1_500_000_000, Options: map[string]string{"library_path": asInPath("lib", "/opt/rocm/lib")},
		Providers: []string{"fast", "stock"}, Env: slices.Sorted(slices.Values([]string{"HSA_XNACK=1", variable + "=x y"})), CPUs: []int{0, 1, 2, 6}, InProcess: true,
		StartTimeout: time.Minute, KillTimeout: 500 * time.Millisecond, Origin: path + ": devices.gpu", Dir: dir,
		Restart: core.RestartPolicy{Never: true, Backoff: time.Second, Attempts: 2, Cooldown: 90 * time.Second},
		Fallback: []core.DeviceConfig{{
			Name: "local-task", Driver: "local-task", Providers: []string{}, StartTimeout: 30 * time.Second, KillTimeout: 3 * time.Second,
			Restart: core.RestartPolicy{Backoff: 20 * time.Millisecond, Attempts: 8, Cooldown: 30 * time.Second},
			Origin:  path + ": devices.local-task",
		}, {Driver: "local-sync"}},
	}})
	equal(t, s.Serve, config.Serve{
		HTTP: ":80", TLSCert: in("cert.pem"), TLSKey: in("key.pem"), TokenFile: in("token"), ModelDir: in("models"),
		QueueDepth: 4, MaxRequestSize: 1 << 20, RequestTimeout: 2 * time.Second, DrainTimeout: time.Hour,
		MaxRequestMemory: 8 << 20, ClientTimeout: time.Second,
	})
	equal(t, s.Models, map[string]config.Model{"gpt-2.1": {
		Path: in("gpt2.vmfb"), Function: "step", Devices: []string{"gpu"}, Instances: 2,
		Parameters: []config.Parameters{{Scope: "model", Path: in("a.irpa")}, {Path: in("b.irpa")}},
	}})
	got.Logger.Trace("hidden")
	got.Logger.Debug("shown")
	var line map[string]any
	if err := json.Unmarshal(log.Bytes(), &line); err != nil || line["@message"] != "shown" {
		t.Errorf("the log is %q", &log)
	}
}

func TestSearchOrder(t *testing.T) {
	user := isolate(t)
	var sources config.Sources
	for _, place := range []func() string{
		func() string { return write(t, filepath.Join(user, "config.yaml"), "plugin_dirs: [trusted]") },
		func() string { return write(t, "ireerun.json", "") },
		func() string {
			t.Setenv("IREERUN_CONFIG", "a.toml")
			return write(t, "a.toml", `plugin_dirs = "trusted"`)
		},
		func() string { sources.File = "b.toml"; return write(t, "b.toml", "") },
	} {
		want := place()
		equal(t, must(config.Load(sources))(t).File, want)
	}
	_, err := config.Load(config.Sources{File: "missing.toml"})
	wantError(t, err, core.ErrNotFound, "missing.toml")
	t.Setenv("IREERUN_CONFIG", "")
	write(t, "ireerun.toml", "")
	_, err = config.Load(config.Sources{})
	wantError(t, err, core.ErrInvalidArgument, "ireerun.toml and ireerun.json")
}

func TestVariablesThenOverridesWin(t *testing.T) {
	isolate(t)
	path := write(t, "sub/a.toml", strings.ReplaceAll(small, "small", "My_cpu")+"[devices.NPU]")
	want := []config.Value{
		{Key: "devices.My_cpu.memory_limit", Value: "1GiB", Source: "IREERUN_DEVICES_MY_CPU_MEMORY_LIMIT"},
		{Key: "devices.My_cpu.env.MY_DRIVER", Value: "x", Source: "IREERUN_DEVICES_MY_CPU_ENV_MY_DRIVER"},
		{Key: "devices.local-sync.options.stack_size", Value: "1MiB", Source: "IREERUN_DEVICES__LOCAL_SYNC__OPTIONS__STACK_SIZE"},
		{Key: "devices.NPU.driver", Value: "hip", Source: "IREERUN_DEVICES_NPU_DRIVER"},
		{Key: "plugin_dirs", Value: asInPath("here", "/there"), Source: "IREERUN_PLUGIN_DIRS"},
	}
	for _, v := range want {
		t.Setenv(v.Source, v.Value)
	}
	t.Setenv("IREERUN_LOG_LEVEL", "error")
	t.Setenv("IREERUN_LOG_JSN", "1")
	flag := config.Value{Key: "log.level", Value: "info", Source: "--log_level"}
	var log bytes.Buffer
	s := must(config.Load(config.Sources{File: path, Overrides: []config.Value{flag}, LogOutput: &log}))(t)
	for _, v := range append(want, flag, config.Value{Key: "devices.My_cpu.options.workers", Value: "1", Source: path}) {
		equal(t, valueOf(s, v.Key), v)
	}
	equal(t, must(s.Runtime())(t).PluginDirs, []string{must(filepath.Abs("here"))(t), rooted(path, "/there")})
	if !strings.Contains(log.String(), "did you mean IREERUN_LOG_JSON?") {
		t.Errorf("the log is %q", &log)
	}
	t.Setenv("IREERUN_DEVICES_MY_CPU_OPTIONS_WORKERS", "many")
	_, err := config.Load(config.Sources{File: path})
	wantError(t, err, core.ErrInvalidArgument, "IREERUN_DEVICES_MY_CPU_OPTIONS_WORKERS: devices.My_cpu.options.workers", `"many"`)
	_, err = config.Load(config.Sources{Overrides: []config.Value{{Key: "log.levl", Source: "--set"}}})
	wantError(t, err, core.ErrInvalidArgument, "--set: log.levl", `"level"`)
}

func TestFoundFileCannotStartPrograms(t *testing.T) {
	isolate(t)
	for _, line := range []string{
		`plugin_dirs = ["."]`, `drivers.local-task.path = "evil"`, `providers.stock.path = "evil"`,
		`devices.local-task.env.LD_PRELOAD = "./evil.so"`, `devices.local-task.options.executable_plugins = "evil.so"`,
		`devices.hip.options.library_path = 1`, `devices.vendor.options.anything = true`, `devices.local-task.isolation = " NONE"`,
		`devices.a.driver = "vendor://./evil.so"`, `devices.a.fallback = ["hip", "vendor://evil"]`, `default_device = "vendor://host:1"`,
		`models.a.path = "evil.vmfb"`, `serve.model_dir = "."`, `serve.http = ":80"`, `serve.token_file = "known"`,
	} {
		t.Run(line, func(t *testing.T) {
			must(load(t, "ireerun.toml", line))(t)
			_, err := config.Load(config.Sources{})
			wantError(t, err, core.ErrInvalidArgument, strings.Fields(line)[0], "--config")
		})
	}
	write(t, "ireerun.toml", `devices.a.driver = "../evil"`)
	_, err := config.Load(config.Sources{})
	wantError(t, err, core.ErrInvalidArgument, "neither a name")
	write(t, "ireerun.toml", `devices.a = {driver = "cuda://GPU-0a1b2c3d-ffff", fallback = "hip://1"}`)
	must(config.Load(config.Sources{}))(t)
}

func TestADriveIsRefusedWhereThereIsNone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has drives")
	}
	isolate(t)
	_, err := load(t, "a.toml", `plugin_dirs = ['C:\tools']`)
	wantError(t, err, core.ErrInvalidArgument, "a.toml", "Windows drive")
}

func TestMistakesAreExplained(t *testing.T) {
	isolate(t)
	for _, c := range [][3]string{
		{"a.toml", `default_devise = "a"`, `default_devise: unknown key; did you mean "default_device"`},
		{"a.toml", "[device.a]\ndriver = 'hip'", `device: unknown key; did you mean "devices"`},
		{"a.toml", `devices.a.memory_limt = 1`, `devices.a.memory_limt: unknown key; did you mean "memory_limit"`},
		{"a.toml", `devices.a.workers = 1`, "[devices.a.options]"},
		{"a.toml", `devices.a.default_device = "a"`, "did you mean default_device?"},
		{"a.toml", `log_level = "info"`, "did you mean log.level?"},
		{"a.toml", `devices.local-task.options.wokers = 1`, `did you mean "workers"`},
		{"a.toml", `devices.a.memory_limit = "1,5GB"`, "is not a size"},
		{"a.toml", `devices.a.memory_limit = 0`, "above 0"},
		{"a.toml", `devices.a.kill_timeout = 5`, "with a unit"},
		{"a.toml", `devices.a.cpus = "0-99999999999"`, "0-3,6"},
		{"a.toml", `devices.a.isolation = "nome"`, `did you mean "none"`},
		{"a.toml", `devices.a.driver = ["hip", "cuda"]`, "one value"},
		{"a.toml", `devices.a.restart = "never"`, "it holds never"},
		{"a.toml", "[[devices]]", "table of names"},
		{"a.toml", `drivers.a.sha256 = "abc"`, "64 hex digits"},
		{"a.toml", `serve.http = 8000`, "127.0.0.1:8000"},
		{"a.toml", "\n" + `plugin_dirs = ["C:\Users"]`, "forward slashes"},
		{"a.toml", `plugin_dirs = ["my\tools"]`, "forward slashes"},
		{"a.toml", "\ndefault_device = “a”", "curly quotes"},
		{"a.toml", "plugin_dirs = ['caf\xe9']", "as UTF-8"},
		{"a.toml", "\n\nlog.level = info", "line 3"},
		{"a.json", "{\n\"log\": {},\n}", "line 3"},
		{"a.json", `{"plugin_dirs": ["a\plugins"]}`, "forward slashes"},
		{"a.json", "[]", "one object"},
		{"a.yaml", `plugin_dirs: "C:\Users"`, "forward slashes"},
		{"a.yaml", "log:\n  level: {a: 1}", "log.level: a table or a list"},
		{"a.yaml", "log:\n\tlevel: info", "not tabs"},
		{"a.toml", `default_device = ""`, "names no device"},
		{"a.ini", "", ".toml"},
		{"a.toml", strings.Repeat("#", 1<<20), "256 KiB"},
		{"a.toml", "log = " + strings.Repeat("[", 200_000), "nest"},
		{"a.json", strings.Repeat("[", 200_000), "depth"},
		{"a.yaml", strings.Repeat("[", 200_000), "depth"},
		{"a.toml", strings.Repeat("a.", 100_000) + "a = 1", "unknown key"},
	} {
		t.Run(c[1][:min(len(c[1]), 40)], func(t *testing.T) {
			_, err := load(t, c[0], c[1])
			wantError(t, err, core.ErrInvalidArgument, c[0], c[2])
		})
	}
}

func TestDevicesByName(t *testing.T) {
	isolate(t)
	s := must(load(t, "a.toml", small+"[devices.bare]\n[devices.npu]\ndriver = 'absent'\nfallback = 'small'\n[devices.typo]\ndriver = 'local-tsk'"))(t)
	var got []string
	for _, d := range must(s.Runtime("small", "small", "hip://1", "npu"))(t).Devices {
		got = append(got, d.Name+"="+d.Driver)
	}
	equal(t, got, []string{"small=local-task", "small#2=local-task", "=hip://1", "npu=absent"})
	must(s.Runtime())(t).Devices[0].Options["workers"] = "9"
	equal(t, must(s.Runtime())(t).Devices[0].Options["workers"], "1")
	for name, want := range map[string]string{
		"smal": `did you mean "small"`, "bare": "a.toml: devices.bare sets no driver", "typo": "a.toml: devices.typo.driver",
	} {
		_, err := s.Runtime(name)
		wantError(t, err, core.ErrNotFound, want)
	}
}

// FuzzLoad also checks that no found file, however it is spelled, yields a way to start a program.
func FuzzLoad(f *testing.F) {
	f.Add(uint8(0), small)
	f.Add(uint8(0), string(must(os.ReadFile("testdata/everything.toml"))(f)))
	f.Add(uint8(1), "devices:\n  0: &a {driver: hip, cpus: [1], fallback: '1'}\n  1: *a\n  hip:\n")
	f.Add(uint8(2), `{"devices": {"a\u0000env\u0000X": {"driver": "hip"}, "a.env": {"options": {"spin": null}}}}`)
	f.Fuzz(func(t *testing.T, format uint8, text string) {
		user := t.TempDir()
		t.Setenv("XDG_CONFIG_HOME", user)
		t.Chdir(user)
		write(t, "ireerun"+[]string{".toml", ".yaml", ".json"}[format%3], text)
		s, err := config.Load(config.Sources{})
		if err != nil {
			wantError(t, err, core.ErrInvalidArgument, "ireerun.")
			return
		}
		for _, name := range s.DeviceNames() {
			c, _ := s.Runtime(name)
			for _, d := range c.Devices {
				if len(c.PluginDirs)+len(d.Env)+len(s.Models) > 0 || d.InProcess || c.Drivers[d.Driver].Path != "" || d.Options["executable_plugins"] != "" {
					t.Fatalf("a found file gave %+v", c)
				}
			}
		}
	})
}

func TestProtectionsArrive(t *testing.T) {
	t.Chdir(t.TempDir())
	isolate(t)
	write(t, "ireerun.toml", "[devices.local-task]\nisolation = \" Sandbox\"\nzero_memory = true\nguard_buffers = \"yes\"\n")
	got := must(must(config.Load(config.Sources{}))(t).Runtime())(t).Devices[0]
	equal(t, []bool{got.Sandbox, got.ZeroMemory, got.GuardBuffers, got.InProcess}, []bool{true, true, true, false})
}
