//go:build unix && !darwin && (!linux || ireerun_portable)

package platform

import "io"

// reserve takes the disk space for an empty file that is about to grow.
func reserve(file File, size int64) error {
	_, err := io.CopyN(io.NewOffsetWriter(file, 0), zeros{}, size)
	return err
}

type zeros struct{}

func (zeros) Read(data []byte) (int, error) {
	clear(data)
	return len(data), nil
}
