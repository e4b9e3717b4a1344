//go:build !linux

package supervisor

// watchSandbox is never reached, since a sandbox is refused before any process starts.
func (*Process) watchSandbox() {}
