// Package paramfile lists the parameters in .irpa, .safetensors and .gguf files, and the shards of a sharded model.
package paramfile

import (
	"bytes"
	"errors"
	"io"

	"github.com/ireerun/ireerun/internal/status"
)

// Limits on a file's index. They bound the time and memory that a hostile file can cost.
const (
	maxEntries    = 1 << 20
	maxKeyBytes   = 1 << 16
	maxIndexBytes = 256 << 20 // Everything but the parameters' own data.
)

// Entry is one parameter: untyped bytes under a key.
type Entry struct {
	Key string
	// Offset and Length locate the bytes in the file, and lie within it. A splat has only a Length.
	Offset, Length int64
	// Splat, if not nil, is a pattern of 1 to 16 bytes that repeats over Length in place of file data.
	Splat []byte
	// Err, if not nil, is why this one parameter cannot be read. The entry then has only a Key.
	Err error
}

// Index lists the parameters of a file of size bytes, in the file's order. A key may occur more than once.
// It tells the formats apart by content, and reads none of the parameters' data. Its errors do not name the file.
func Index(r io.ReaderAt, size int64) ([]Entry, error) {
	f := &file{reader: r, size: uint64(max(size, 0))}
	head, err := f.head()
	if err != nil {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(head, []byte(irpaMagic)):
		err = f.indexIRPA()
	case bytes.HasPrefix(head, []byte(ggufMagic)):
		err = f.indexGGUF()
	case isSafetensors(head):
		err = f.indexSafetensors()
	default:
		err = damaged("not an .irpa, .safetensors or .gguf file: %s", describeOther(head))
	}
	if err != nil {
		return nil, err
	}
	return f.entries, nil
}

// describeOther recognises what people pass by mistake.
func describeOther(head []byte) string {
	const convert = "; save the weights with safetensors instead"
	starts := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	switch {
	case len(head) == 0:
		return "it is empty"
	case starts("version https://git-lfs"):
		return "it is a Git LFS pointer; fetch the real file with `git lfs pull`"
	case starts("PK\x03\x04"):
		return "it is a ZIP archive, such as a PyTorch checkpoint, an .npz or a .vmfb" + convert
	case len(head) > 1 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5:
		return "it is a Python pickle, such as a PyTorch checkpoint" + convert
	case starts("\x93NUMPY"):
		return "it is a NumPy array" + convert
	case starts("\x1f\x8b"), starts("\x28\xb5\x2f\xfd"), starts("\xfd7zXZ"):
		return "it is compressed; unpack it first"
	case starts("{"):
		return "it is JSON"
	case starts("<"):
		return "it is HTML or XML, which a failed download often leaves"
	}
	return "its first bytes match none of them"
}

// span is a range of bytes as a file states it, so it can hold any values.
type span struct{ offset, length uint64 }

// within reports whether s fits in size bytes.
func (s span) within(size uint64) bool { return s.offset <= size && s.length <= size-s.offset }

// file is a file being indexed.
type file struct {
	reader     io.ReaderAt
	size       uint64
	indexBytes uint64
	entries    []Entry
}

// head returns enough of the file's start to tell its format.
func (f *file) head() ([]byte, error) {
	return f.read("the first bytes", span{0, min(f.size, 64)})
}

// check verifies that s lies in the file.
func (f *file) check(what string, s span) error {
	if s.within(f.size) {
		return nil
	}
	return status.Errorf(status.OutOfRange, "the file is cut short or damaged: it has %d bytes, but %s needs %d at offset %d",
		f.size, what, s.length, s.offset)
}

// spend counts bytes against the limit on the index.
func (f *file) spend(length uint64) error {
	if length > maxIndexBytes-f.indexBytes {
		return tooLarge("the file's index is larger than the limit of %d MiB", maxIndexBytes>>20)
	}
	f.indexBytes += length
	return nil
}

// read returns a part of the index.
func (f *file) read(what string, s span) ([]byte, error) {
	if err := f.check(what, s); err != nil {
		return nil, err
	}
	if err := f.spend(s.length); err != nil {
		return nil, err
	}
	data := make([]byte, s.length)
	_, err := io.ReadFull(io.NewSectionReader(f.reader, int64(s.offset), int64(s.length)), data)
	return data, readError(what, err)
}

// expect refuses a count of entries that would pass the limit.
func (f *file) expect(count uint64) error {
	if count > uint64(maxEntries-len(f.entries)) {
		return tooLarge("the file lists more than the limit of %d parameters", maxEntries)
	}
	return nil
}

func checkKeyLength(length uint64) error {
	if length > maxKeyBytes {
		return tooLarge("a key has %d bytes, and the limit is %d", length, maxKeyBytes)
	}
	return nil
}

// addData adds a parameter whose bytes are at data, counted from base.
func (f *file) addData(key string, base uint64, data span) error {
	if data.length == 0 {
		f.entries = append(f.entries, Entry{Key: key})
		return nil
	}
	if base > f.size || !data.within(f.size-base) {
		return status.Errorf(status.OutOfRange,
			"the file is cut short or damaged: it has %d bytes, but parameter %q needs %d at offset %d+%d",
			f.size, key, data.length, base, data.offset)
	}
	f.entries = append(f.entries, Entry{Key: key, Offset: int64(base + data.offset), Length: int64(data.length)})
	return nil
}

// addUnreadable adds a parameter that fails only a module that uses it.
func (f *file) addUnreadable(key string, why error) {
	f.entries = append(f.entries, Entry{Key: key, Err: why})
}

func readError(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return status.Errorf(status.OutOfRange, "the file is cut short or damaged: it ends within %s", what)
	}
	return status.Errorf(status.DataLoss, "reading %s: %w", what, err)
}

func damaged(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, format, args...)
}

func tooLarge(format string, args ...any) error {
	return status.Errorf(status.ResourceExhausted, format, args...)
}
