//go:build unix

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
)

const exe = ""

func bareEnvironment(scratch string) []string {
	return []string{"TMPDIR=" + scratch, "HOME=" + scratch, "PATH=/usr/bin:/bin"}
}

func (p *process) start() error { return p.Start() }

// family returns the live processes that have the command's environment.
func (p *process) family() []string {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	return slices.DeleteFunc(paths, func(path string) bool {
		environment, _ := os.ReadFile(path)
		return !bytes.Contains(environment, []byte("HOME="+p.scratch+"\x00"))
	})
}
