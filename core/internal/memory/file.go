package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// A file up to copiedFile is copied, so that it may change or vanish, and needs no check before each call.
	copiedFile = 4 << 20
	// longestStream bounds a pipe, which has to be read whole.
	longestStream = 4 << 30
)

// File is a module or parameters that plugins map read-only. The host only ever reads it through its descriptor,
// since touching a mapping of a file that has been cut short raises SIGBUS.
type File struct {
	Range
	Name string
	// watched is the user's own file, which had been modified then. It is nil for a private copy, and for a writable file.
	watched  *os.File
	modified time.Time
}

// OpenFile opens a file. The caller owns the one reference to its block. The context ends the reading of a pipe.
func OpenFile(ctx context.Context, path string, writable bool) (*File, error) {
	if err := status.FromContext(ctx); err != nil {
		return nil, err
	}
	file, err := platform.Open(path, writable)
	if err != nil {
		return nil, fileError(err)
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() && (writable || info.Size() > copiedFile) {
		f := newFile(path, file, info.Size())
		if !writable {
			f.watched = file
			f.modified = info.ModTime()
		}
		return f, nil
	}
	defer file.Close()
	if err != nil {
		return nil, fileError(err)
	}
	return copyFile(ctx, file, info)
}

// copyFile reads a small file or a stream whole. info is from before any of it was read.
func copyFile(ctx context.Context, file *os.File, info fs.FileInfo) (*File, error) {
	path := file.Name()
	if info.Mode()&fs.ModeDevice != 0 {
		return nil, status.Errorf(status.InvalidArgument, "%s is a device, not a file", path)
	}
	// Opening a pipe may have outlasted the load, and its bytes are then for the next one.
	if err := status.FromContext(ctx); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { file.Close() })()
	data, err := io.ReadAll(io.LimitReader(file, longestStream+1))
	if err != nil {
		return nil, cmp.Or(status.FromContext(ctx), fileError(err))
	}
	if len(data) > longestStream {
		return nil, status.Errorf(status.ResourceExhausted, "%s is a stream of more than 4 GiB; save it to a file, which can be mapped", path)
	}
	if now, err := file.Stat(); err == nil && info.Mode().IsRegular() && !now.ModTime().Equal(info.ModTime()) {
		return nil, status.Errorf(status.DataLoss, "%s changed while it was being read; load it again once it is whole", path)
	}
	return FileOf(ctx, path, data)
}

// FileOf returns a file that holds a copy of data.
func FileOf(ctx context.Context, name string, data []byte) (*File, error) {
	file, err := platform.CreateConstant(ctx, data)
	if err != nil {
		if ended := status.FromContext(ctx); ended != nil {
			return nil, fmt.Errorf("%w while copying %s", ended, name)
		}
		return nil, status.Errorf(status.ResourceExhausted, "cannot copy the %d bytes of %s to shared memory: %w", len(data), name, err)
	}
	return newFile(name, file, int64(len(data))), nil
}

func newFile(name string, file platform.File, size int64) *File {
	f := &File{Name: name}
	block := &Block{segment: &segment{Segment: link.NewSegment(file, size)}, file: f}
	block.segment.IsFile = true
	block.segment.Seal()
	block.refs.Store(oneOwner)
	f.Range = Range{Block: block, Length: size}
	return f
}

func fileError(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return status.Errorf(status.NotFound, "%w", err)
	case errors.Is(err, fs.ErrPermission):
		return status.Errorf(status.PermissionDenied, "%w", err)
	}
	return status.Errorf(status.InvalidArgument, "%w", err)
}

// Handle returns the open file, for as long as the caller holds a reference.
func (f *File) Handle() platform.File { return f.Block.segment.File }

// Mapped reports whether the file is the user's own, and so may change.
func (f *File) Mapped() bool { return f.watched != nil }

// Check fails if the file has been changed in place since it was opened. It then fails for good.
func (f *File) Check() error {
	if !f.Mapped() {
		return nil
	}
	if err := f.Block.segment.Err(); err != nil {
		return err
	}
	info, err := f.watched.Stat()
	if err != nil {
		return status.Errorf(status.DataLoss, "cannot tell whether %s has changed: %w", f.Name, err)
	}
	if info.Size() != f.Length || !info.ModTime().Equal(f.modified) {
		f.Block.segment.Lose(status.Errorf(status.DataLoss,
			"%s has changed since it was loaded; load it again, and in future replace it by renaming a new file into its place", f.Name))
	}
	return f.Block.segment.Err()
}

// ReadAt is that of [io.ReaderAt], and fails if the bytes may not be those that the file had when it was opened.
func (f *File) ReadAt(data []byte, offset int64) (int, error) {
	n, err := f.Handle().ReadAt(data, offset)
	if changed := f.Check(); changed != nil {
		return 0, changed
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return n, status.Errorf(status.DataLoss, "cannot read %s: %w", f.Name, err)
	}
	return n, err
}
