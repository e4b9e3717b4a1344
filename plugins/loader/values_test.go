//go:build linux && (amd64 || arm64)

package loader_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/rawdevice"
)

func discover(t *testing.T, config core.Config) core.Plugin {
	t.Helper()
	plugins := core.Discover(t.Context(), config)
	i := slices.IndexFunc(plugins, func(p core.Plugin) bool { return p.Name == "slate" })
	if i < 0 {
		t.Fatalf("slate is not among %+v", plugins)
	}
	return plugins[i]
}

func expectEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestWhatALibrarySaysOfItselfReachesTheHost(t *testing.T) {
	library := buildAltered(t, alterations{
		"ENTRY": "out->size += 16", // As if it had been built with a later header.
		"LIST":  `out->count = 2; strcpy(out->items[1].path, "1"); strcpy(out->items[1].name, "Second")`,
		"OPEN": `static const ireerun_query queries[] = {{"chip", "rows", 3}, {"chip", "age", -4}, {"bus", "width", 5}};
			out->queries = queries;
			out->query_count = 3;
			out->architecture = "s1";
			out->concurrency = 6;
			out->limits = (ireerun_limits){{1, 2, 3}, {4, 5, 6}, {7, 8, 9}, 10, 11, 12, 16, 13}`,
	})
	found := discover(t, configFor(library))
	if found.Err != nil {
		t.Fatal(found.Err)
	}
	expectEqual(t, found.Path, library)
	expectEqual(t, found.Info, hal.DriverInfo{
		Name:    "slate",
		Version: "1.0.0",
		Summary: "An example in C that simulates an accelerator",
		Options: []hal.Option{{Name: "memory", Kind: hal.SizeOption, Default: "256MiB", Help: "how much memory the chip has"}},
	})
	expectEqual(t, found.Devices, []hal.Listing{{Path: "0", Name: "Slate 1 (simulated)"}, {Path: "1", Name: "Second"}})
	expectEqual(t, *found.Default, hal.DeviceInfo{
		Name:         "Slate 1 (simulated)",
		Architecture: "s1",
		IDs:          []string{"slate"},
		Formats:      []string{format},
		Queries:      map[string]map[string]int64{"chip": {"rows": 3, "age": -4}, "bus": {"width": 5}},
		Concurrency:  6,
		MemoryBytes:  256 << 20,
		Limits: hal.Limits{
			Grid:             [3]uint32{1, 2, 3},
			Block:            [3]uint32{4, 5, 6},
			GridThreads:      [3]uint64{7, 8, 9},
			BlockThreads:     10,
			Constants:        11,
			Bindings:         12,
			BindingAlignment: 16,
			SharedMemory:     13,
		},
	})
}

func TestExportsReachTheHost(t *testing.T) {
	library := buildAltered(t, alterations{
		"LOAD":            `out->name = "program"`,
		"DESCRIBE_EXPORT": "out->block[1] = 4; out->shared_memory = 5",
	})
	session, err := rawdevice.Open(t.Context(), open(t, configFor(library)))
	if err != nil {
		t.Fatal(err)
	}
	code, err := session.Load(t.Context(), hal.Source{Format: format, Data: []byte("scale_add\n")})
	if err != nil {
		t.Fatal(err)
	}
	defer code.Close()
	export := hal.Export{Name: "scale_add", Constants: 2, Bindings: 3, Block: [3]uint32{0, 4, 0}, SharedMemory: 5}
	expectEqual(t, code.Info(), hal.ExecutableInfo{Name: "program", Exports: []hal.Export{export}})
}

func TestSettingsAndSourcesReachTheLibrary(t *testing.T) {
	library := buildAltered(t, alterations{
		"ENTRY": `static const ireerun_option all[] = {
				{"memory", IREERUN_OPTION_SIZE, "1GiB", NULL},
				{"label", IREERUN_OPTION_TEXT, NULL, NULL},
				{"cores", IREERUN_OPTION_INTEGER, NULL, NULL},
				{"trace", IREERUN_OPTION_BOOL, NULL, NULL},
				{"spin", IREERUN_OPTION_DURATION, "1s", NULL},
				{"firmware", IREERUN_OPTION_PATHS, "a:b", NULL}};
			out->options = all;
			out->option_count = 6`,
		"OPEN": `for (int i = 0; i < 6; i++) fprintf(stderr, "[%s]", settings->options[i]);
			fprintf(stderr, " path %s zero %u sandboxed %d\n", settings->path, settings->zero_memory, (int)settings->sandboxed)`,
		"LOAD": `fprintf(stderr, "%s with %u constants, ending in %u\n", source->format, source->constant_count, source->constants[1])`,
	})
	var printed plugintest.Transcript
	config := configFor(library)
	config.Stderr = &printed
	config.Devices[0] = core.DeviceConfig{
		Driver:     "slate://0",
		Options:    map[string]string{"trace": "yes", "spin": "2ms"},
		Dir:        "/opt",
		ZeroMemory: true,
	}
	if err := use(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	expectEqual(t, printed.String(), "[1073741824][][0][true][2000000][/opt/a:/opt/b] path 0 zero 1 sandboxed 0\n"+
		"slate-text-v1 with 2 constants, ending in 8\n")
}
