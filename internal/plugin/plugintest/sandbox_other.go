//go:build !linux

package plugintest

import "testing"

// NeedSandbox skips a test.
func NeedSandbox(t testing.TB) {
	t.Helper()
	t.Skip("only Linux has a sandbox")
}
