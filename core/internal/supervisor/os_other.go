//go:build !linux

package supervisor

import (
	"os"
	"os/exec"

	"github.com/ireerun/ireerun/internal/plugin/shm"
)

func (*Process) startApart(*exec.Cmd, []int) error { return shm.Supported() }
func (*Process) watchSandbox()                     {}

func killGroup(int)                       {}
func fatalSignal(*os.ProcessState) string { return "" }

func readReady(uintptr, []byte) (int, error) { return 0, shm.Supported() }

// Frozen reports whether the process has been stopped.
func (p *Process) Frozen() bool { return false }
