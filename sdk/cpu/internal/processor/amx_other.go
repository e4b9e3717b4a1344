//go:build !linux && amd64

package processor

// permitAMX has nothing to ask for. Windows gives a thread the tile registers when it first uses them.
func permitAMX() bool { return true }
