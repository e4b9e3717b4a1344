//go:build linux && (amd64 || arm64)

package loader_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core"
)

// sandboxed returns settings that confine the library, or skips the test if this system cannot.
func sandboxed(t *testing.T, library string) core.Config {
	t.Helper()
	config := configFor(library)
	config.Devices[0].Sandbox = true
	runtime, err := core.Open(t.Context(), config)
	if err == nil {
		runtime.Close()
	} else if strings.Contains(err.Error(), "there can be no sandbox here") {
		t.Skip(err)
	}
	return config
}

func TestASandboxAllowsOnlyTheNeedsThatAreDeclared(t *testing.T) {
	folder := t.TempDir()
	readable := write(t, filepath.Join(folder, "readable"), nil)
	writable := write(t, filepath.Join(folder, "writable"), nil)
	loadable := write(t, filepath.Join(folder, "loadable"), nil)
	statements := alterations{
		"LOAD": fmt.Sprintf(`if (open(%q, O_RDONLY) < 0) return ireerun_fail(error, IREERUN_INTERNAL, "cannot load")`, loadable),
		"EXECUTE": fmt.Sprintf(`getpgid(0);
			if (open(%[1]q, O_RDONLY) < 0 || open(%[2]q, O_WRONLY) < 0) return ireerun_fail(error, IREERUN_INTERNAL, "too strict");
			if (open(%[1]q, O_WRONLY) >= 0) return ireerun_fail(error, IREERUN_INTERNAL, "too lax")`, readable, writable),
		"NEEDS": fmt.Sprintf(`static const char *read[] = {%q, NULL}, *write[] = {%q, NULL}, *libraries[] = {%q, NULL};
			out->read = read;
			out->write = write;
			out->libraries = libraries;`, readable, writable, loadable),
	}
	err := use(t.Context(), sandboxed(t, buildAltered(t, statements)))
	expectError(t, err, core.ErrForbidden, "made the system call getpgid", "dispatch mark")

	statements["NEEDS"] += `static const char *calls[] = {"getpgid", NULL}; out->calls = calls`
	if err := use(t.Context(), sandboxed(t, buildAltered(t, statements))); err != nil {
		t.Error(err)
	}
}

func TestASandboxIsRefusedWithoutSoundNeeds(t *testing.T) {
	silent := buildAltered(t, alterations{"ENTRY": "out->needs = NULL"})
	expectError(t, use(t.Context(), sandboxed(t, silent)), core.ErrFailedPrecondition, "can set ireerun_driver.needs")
	if err := use(t.Context(), configFor(silent)); err != nil {
		t.Errorf("outside a sandbox: %v", err)
	}
	wild := buildAltered(t, alterations{"NEEDS": "out->calls = WILD"})
	expectError(t, use(t.Context(), sandboxed(t, wild)), core.ErrInvalidArgument, "ireerun_needs.calls points to memory that cannot be read")
}
