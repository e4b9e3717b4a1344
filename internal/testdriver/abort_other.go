//go:build !linux

package testdriver

// abort stands in for C's function of that name, whose report names the calling thread only on Linux.
func abort() { panic("injected abort") }
