//go:build !windows

package inference_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
)

// howKilled is what is said of a process that was ended from outside.
const howKilled = "SIGKILL"

// environments returns that of each process, with a zero byte after each variable.
func environments(t *testing.T) map[int]string {
	if runtime.GOOS != "linux" {
		t.Skip("a driver's process is found through /proc")
	}
	found := map[int]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		environment, _ := os.ReadFile(path)
		found[must(strconv.Atoi(filepath.Base(filepath.Dir(path))))(t)] = string(environment)
	}
	return found
}
