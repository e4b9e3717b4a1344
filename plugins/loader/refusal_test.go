//go:build linux && (amd64 || arm64)

package loader_test

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/ireerun/ireerun/core"
)

func TestAFileThatIsNoLibraryIsRefused(t *testing.T) {
	library := write(t, filepath.Join(t.TempDir(), libraryName), []byte("version https://git-lfs\n"))
	expectError(t, use(t.Context(), configFor(library)), core.ErrInvalidArgument, library, "not a shared library", "-shared -fPIC")

	config := configFor(library)
	config.Drivers = map[string]core.PluginConfig{"slate": {Path: filepath.Join(t.TempDir(), "absent.so")}}
	expectError(t, use(t.Context(), config), core.ErrNotFound, "absent.so: there is no such file")
}

func TestALibraryThatCannotBeLoadedIsRefused(t *testing.T) {
	source := func(text string) string { return write(t, filepath.Join(t.TempDir(), "source.c"), []byte(text)) }
	expect := func(library string, code error, text string) {
		t.Helper()
		config := configFor(library)
		config.Devices[0].Options = map[string]string{"memory": "1MiB"} // An unknown option must not hide the cause.
		expectError(t, use(t.Context(), config), code, library, text)
	}
	library := build(t, example)
	sound := read(t, library)

	write(t, library, sound[:len(sound)/2])
	expect(library, core.ErrInvalidArgument, "copy it again")

	const sectionTableAt, sectionCountAt, machineAt = 40, 60, 18
	stripped := append([]byte{}, sound[:4096]...)
	clear(stripped[sectionTableAt:][:8])
	clear(stripped[sectionCountAt:][:4])
	expect(write(t, library, stripped), core.ErrInvalidArgument, "cut short, at 4096 bytes")

	binary.LittleEndian.PutUint16(sound[machineAt:], uint16(elf.EM_RISCV))
	expect(write(t, library, sound), core.ErrIncompatible, "built for EM_RISCV")

	for _, kind := range []string{"-c", "-pie"} {
		compile(t, "cc", kind, "-fPIC", "-o", library, source("int main(void) { return 0; }"))
		expect(library, core.ErrInvalidArgument, "a program or an object file")
	}

	expect(build(t, source("int other;")), core.ErrInvalidArgument, "does not export ireerun_driver_entry")

	caller := source("int vendor(void); int call(void) { return vendor(); }")
	expect(build(t, example, caller), core.ErrUnavailable, "undefined symbol: vendor; link it with")

	vendor := filepath.Join(t.TempDir(), "libvendor.so")
	compile(t, "cc", "-shared", "-fPIC", "-o", vendor, source("int vendor(void) { return 0; }"))
	dependent := build(t, example, caller, "-L", filepath.Dir(vendor), "-lvendor")
	expect(dependent, core.ErrUnavailable, "a library that it needs is missing (libvendor.so")
	advised := configFor(dependent)
	advised.Devices[0].Env = []string{"LD_LIBRARY_PATH=" + filepath.Dir(vendor)}
	if err := use(t.Context(), advised); err != nil {
		t.Errorf("with LD_LIBRARY_PATH: %v", err)
	}
}

func TestABreachOfTheHeaderIsRefused(t *testing.T) {
	const oneOption = "static ireerun_option o[2]; o[0] = o[1] = options[0]; out->options = o; "
	const oneQuery = `static ireerun_query q = {"a", "b", 1}; out->queries = &q; out->query_count = 1; `
	invalid := core.ErrInvalidArgument
	for _, c := range []struct {
		place, statement string
		code             error
		text             string
	}{
		{"ENTRY", "return NULL", core.ErrIncompatible, "returned NULL for version 1"},
		{"ENTRY", "return WILD", invalid, "points to memory that cannot be read"},
		{"ENTRY", "out->version = 2", core.ErrIncompatible, "needs version 2 of ireerun_driver.h, and this ireerun has version 1"},
		{"ENTRY", "out->version = 0", invalid, "ireerun_driver.version is 0"},
		{"ENTRY", "out->size -= 8", invalid, "ireerun_driver.size is 64, but the struct has 72 bytes"},
		{"ENTRY", `out->name = "chalk"`, invalid, "has the driver chalk, not slate; name the file libireerun-driver-chalk.so"},
		{"ENTRY", `out->name = "Slate 1"`, invalid, "only lower-case letters"},
		{"ENTRY", "out->name = NULL", invalid, "ireerun_driver.name is NULL or empty"},
		{"ENTRY", "out->summary = WILD", invalid, "ireerun_driver.summary points to memory that cannot be read"},
		{"ENTRY", "out->list = NULL", invalid, "ireerun_driver.list is NULL"},
		{"ENTRY", "out->open = NULL", invalid, "ireerun_driver.open is NULL"},
		{"ENTRY", "out->options = NULL", invalid, "options is NULL, but its count is 1"},
		{"ENTRY", "out->options = WILD", invalid, "options points to memory that cannot be read"},
		{"ENTRY", "out->option_count = -1", invalid, "option_count is 18446744073709551615"},
		{"ENTRY", oneOption + "o[0].kind = 6", invalid, "options[].kind is 6"},
		{"ENTRY", oneOption + "o[0].name = NULL", invalid, "options[].name is NULL"},
		{"ENTRY", oneOption + `o[0].name = "Memory.Size"`, invalid, "digits and underscores"},
		{"ENTRY", oneOption + "out->option_count = 2", invalid, `has "memory" twice`},
		{"OPEN", "out->name = NULL", invalid, "ireerun_device.name is NULL"},
		{"OPEN", "out->ids = NULL", invalid, "ireerun_device.ids is NULL or empty"},
		{"OPEN", "out->formats += 1", invalid, "ireerun_device.formats is NULL or empty"},
		{"OPEN", oneQuery + "q.key = NULL", invalid, "queries[].key is NULL"},
		{"OPEN", "out->concurrency = -1", invalid, "concurrency is 4294967295"},
		{"OPEN", "out->memory_bytes = -1", invalid, "memory_bytes is 18446744073709551615"},
		{"OPEN", "out->limits.binding_alignment = 24", invalid, "binding_alignment is 24, which is no power of two"},
		{"OPEN", "out->limits.binding_alignment = 512", invalid, "binding_alignment is 512, and can be at most 256"},
		{"OPEN", "out->load = NULL", invalid, "ireerun_device.load is NULL"},
		{"OPEN", "out->describe_export = NULL", invalid, "ireerun_device.describe_export is NULL"},
		{"OPEN", "out->execute = NULL", invalid, "ireerun_device.execute is NULL"},
		{"OPEN", "out->release = NULL", invalid, "release is NULL, but allocate needs it"},
		{"OPEN", "out->finish = execute", invalid, "start is NULL, but finish needs it"},
		{"OPEN", "out->pin = WILD", invalid, "unpin is NULL, but pin needs it"},
		{"OPEN", "out->import_block = WILD", invalid, "import_alignment is 0"},
		{"OPEN", "out->import_block = WILD; out->allocate = NULL; out->release = NULL", invalid, "allocate is NULL, but import_block"},
		{"OPEN", "return IREERUN_UNAVAILABLE", core.ErrUnavailable, "the driver's open failed, and gave no message"},
		{"OPEN", `return ireerun_fail(error, -1, "no chip")`, core.ErrInternal, "no chip (open returned -1, which is none of its codes"},
		{"LOAD", "out->export_count = -1", invalid, "export_count is 4294967295"},
		{"DESCRIBE_EXPORT", "out->name = WILD", invalid, "ireerun_export.name points to memory that cannot be read"},
		{"ALLOCATE", "*memory = NULL", core.ErrInternal, "gave a NULL handle"},
		{"EXECUTE", "return IREERUN_DECLINED", core.ErrInternal, "execute returned 256"},
		{"EXECUTE", "memset(error, 'x', sizeof *error); return IREERUN_OUT_OF_RANGE", core.ErrOutOfRange, "xxxx"},
	} {
		t.Run(c.text, func(t *testing.T) {
			library := buildAltered(t, alterations{c.place: c.statement})
			expectError(t, use(t.Context(), configFor(library)), c.code, c.text)
		})
	}
}

func TestABadListingIsRefused(t *testing.T) {
	for statement, want := range map[string]struct {
		code error
		text string
	}{
		"out->count = 0":   {core.ErrUnavailable, "lists no device"},
		"out->count = 257": {core.ErrInvalidArgument, "count is 257, and can be at most 256"},
		`return ireerun_fail(error, IREERUN_NOT_FOUND, "plug in %d", 1)`: {core.ErrNotFound, "plug in 1"},
	} {
		found := discover(t, configFor(buildAltered(t, alterations{"LIST": statement})))
		expectError(t, found.Err, want.code, want.text)
	}
}

func TestALibraryIsNeverLoadedIntoTheHost(t *testing.T) {
	witness := filepath.Join(t.TempDir(), "pid")
	library := buildAltered(t, alterations{
		"CONSTRUCTOR": fmt.Sprintf(`dprintf(creat(%q, 0600), "%%d", getpid())`, witness),
	})
	config := configFor(library)
	config.Devices[0].InProcess = true
	expectError(t, use(t.Context(), config), core.ErrInvalidArgument, "only an embedded plugin can run without isolation", library)
	if _, err := os.Stat(witness); err == nil {
		t.Fatal("the library was loaded although it was refused")
	}
	pids := open(t, configFor(library)).Status().PIDs
	if loadedBy := string(read(t, witness)); loadedBy != fmt.Sprint(pids[0]) || pids[0] == os.Getpid() {
		t.Errorf("process %s loaded the library; the plugin is %v and the host %d", loadedBy, pids, os.Getpid())
	}
}

func TestAPinIsThatOfTheLibrary(t *testing.T) {
	library := build(t, example)
	config := configFor(library)
	config.Drivers = map[string]core.PluginConfig{"slate": {SHA256: fmt.Sprintf("%x", sha256.Sum256(read(t, library)))}}
	if err := use(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	write(t, library, append(read(t, library), 0))
	expectError(t, use(t.Context(), config), core.ErrPermissionDenied, library+" has SHA-256")
}
