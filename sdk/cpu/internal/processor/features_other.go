//go:build !amd64 && !(arm64 && (linux || darwin))

package processor

func describe(*Description) {}
