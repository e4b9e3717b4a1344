// Package sandbox confines a plugin's own process. docs/security.md describes the result.
//
// A seccomp filter lets the harmless system calls through, and hands all others to the host, which decides. Landlock
// stands behind that: it says which files the few permitted opens may reach. Resource limits bound the rest.
package sandbox

import "github.com/ireerun/ireerun/internal/status"

// Process implements executor.Sandbox.
type Process struct{}

func errUnavailable(format string, args ...any) error {
	return status.Errorf(status.Unavailable, "there can be no sandbox here: "+format, args...)
}
