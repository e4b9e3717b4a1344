//go:build (darwin || (linux && ireerun_portable)) && (amd64 || arm64)

package native

import (
	"errors"
	"os"
)

// OpenBytes loads a library from memory, through a temporary file that is gone when it returns.
func OpenBytes(data []byte) (*SharedObject, error) {
	file, err := os.CreateTemp("", "ireerun-executable-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	return OpenFile(file.Name())
}
