//go:build !windows

package rename

import "os"

// Move is [os.Rename].
func Move(from, to string) error { return os.Rename(from, to) }

// Replace is [os.Rename].
func Replace(from, to string) error { return os.Rename(from, to) }

// Remove is [os.Remove].
func Remove(path string) error { return os.Remove(path) }
