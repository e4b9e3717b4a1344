//go:build unix && (!linux || ireerun_portable)

package platform

import (
	"errors"
	"fmt"
	"os"
)

// Create returns a file of zeros that has no name, in the temporary folder.
func Create(size int64) (File, error) {
	file, err := os.CreateTemp("", "ireerun-memory-")
	if err != nil {
		return nil, fmt.Errorf("%w; shared memory is kept in the temporary folder, which TMPDIR names", err)
	}
	if err := errors.Join(os.Remove(file.Name()), file.Truncate(size)); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// freeze does nothing, since POSIX has no seals. Plugins still map the file read-only.
func freeze(File) error { return nil }
