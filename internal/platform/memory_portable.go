//go:build unix && (!linux || ireerun_portable)

package platform

import (
	"errors"
	"fmt"
	"os"
)

// Create returns a file of zeros that has no name, in the temporary folder. Its space is taken at once, so that touching a
// mapping of it does not fault when the disk is full.
func Create(size int64) (File, error) {
	file, err := os.CreateTemp("", "ireerun-memory-")
	if err != nil {
		return nil, errInTemporaryFolder(err)
	}
	err = os.Remove(file.Name())
	if err == nil && size > 0 {
		err = reserve(file, size)
	}
	if err == nil || errors.Is(err, errors.ErrUnsupported) {
		err = file.Truncate(size)
	}
	if err != nil {
		file.Close()
		return nil, errInTemporaryFolder(err)
	}
	return file, nil
}

func errInTemporaryFolder(cause error) error {
	return fmt.Errorf("%w; shared memory is kept in the temporary folder, which TMPDIR names", cause)
}

// freeze does nothing, since POSIX has no seals. Plugins still map the file read-only.
func freeze(File) error { return nil }
