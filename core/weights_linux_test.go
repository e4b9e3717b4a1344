package core_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ireerun/ireerun/core"
)

func TestAFileThatCannotBeMappedIsNamed(t *testing.T) {
	const size = 1 << 40
	path := filepath.Join(t.TempDir(), "sparse.safetensors")
	saveBias(t, path, 128, size)
	rt := open(t, localSync)
	pid := rt.Devices()[0].Status().PIDs[0]
	var pages uint64
	must(fmt.Sscan(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)))(t)), &pages))(t)
	limit := pages*uint64(os.Getpagesize()) + size/2
	check(t, unix.Prlimit(pid, unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	_, err := load(t, rt, addBias, core.WithParameters("net", path)).Call(t.Context(), "main", four)
	wantError(t, err, core.ErrOutOfMemory, path, "ulimit -v")
	if strings.Contains(err.Error(), "is out of memory") {
		t.Errorf("it blames the device's limit: %v", err)
	}
}
