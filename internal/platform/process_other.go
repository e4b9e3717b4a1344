//go:build !linux || ireerun_portable

package platform

import "os"

// Sandboxes is whether a plugin can be confined.
const Sandboxes = false

// ThisProgram returns the file to run for another process of this program.
func ThisProgram() (string, error) { return os.Executable() }

// NameProcess does nothing here, where a process is listed under the name of its file.
func NameProcess(string) {}

// Frozen reports whether a signal or a debugger is known to have stopped a process. Here that is never known.
func Frozen(int) bool { return false }
