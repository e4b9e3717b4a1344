//go:build !linux && !darwin && !windows

package dylib

import "errors"

func open(string) (Library, error) {
	return 0, errors.New("ireerun loads libraries only on Linux, macOS and Windows")
}

func lookUp(Library, string) Function { return 0 }

func call(Function, []uintptr) uintptr { return 0 }
