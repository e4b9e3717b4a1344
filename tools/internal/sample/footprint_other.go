//go:build !windows

package sample

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// add reads Linux's /proc. Elsewhere it adds nothing.
func (f *Footprint) add(pid int) {
	dir := fmt.Sprint("/proc/", pid)
	f.PSS += numberAfter(dir+"/smaps_rollup", "\nPss:") << 10
	descriptors, _ := filepath.Glob(dir + "/fd/*") // The pattern is well formed.
	f.Descriptors += len(descriptors)
	threads, _ := filepath.Glob(dir + "/task/*/schedstat")
	for _, thread := range threads {
		f.CPU += time.Duration(numberAfter(thread, ""))
	}
}

// numberAfter is 0 for a process or thread that has just ended.
func numberAfter(path, label string) (number int64) {
	text, _ := os.ReadFile(path)
	_, rest, _ := bytes.Cut(text, []byte(label))
	_, _ = fmt.Sscan(string(rest), &number)
	return number
}
