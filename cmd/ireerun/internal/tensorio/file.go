package tensorio

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/spell"
)

const zipMagic = "PK\x03\x04"

// inputFile is a file that inputs read one after another: raw bytes, .npy arrays, or the members of a .npz.
type inputFile struct {
	path   string
	file   *os.File
	size   int64 // Negative for a pipe or a device.
	reader *bufio.Reader
	offset int64

	archive    *zip.Reader
	nextMember int

	// leftover, if set, explains that the last input to read the file left part of it unread.
	leftover error
	// furthest is the greatest offset, or number of members, that any input reached.
	furthest int64
	// continued is set once the user has shown, with +, that the file is a sequence of raw tensors.
	continued bool
}

func openInputFile(path string) (*inputFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a folder", path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f := &inputFile{path: path, file: file, size: -1, reader: bufio.NewReader(file)}
	if info.Mode().IsRegular() {
		f.size = info.Size()
	}
	return f, nil
}

func (f *inputFile) Read(p []byte) (int, error) {
	n, err := f.reader.Read(p)
	f.offset += int64(n)
	return n, err
}

func (f *inputFile) rewind() error {
	f.nextMember = 0
	if f.offset == 0 {
		return nil
	}
	if _, err := f.file.Seek(0, io.SeekStart); err != nil {
		return fmt.Errorf("the file cannot be read a second time; write +%s to continue in it", f.path)
	}
	f.reader.Reset(f.file)
	f.offset = 0
	return nil
}

func (f *inputFile) startsWith(magic string) bool {
	start, _ := f.reader.Peek(len(magic))
	return string(start) == magic
}

// remaining returns how many bytes are unread, or a negative number if that is unknown.
func (f *inputFile) remaining() int64 { return f.size - f.offset }

func (f *inputFile) atEnd() bool {
	if f.archive != nil {
		return f.nextMember == len(f.archive.File)
	}
	_, err := f.reader.Peek(1)
	return err != nil
}

// holdsArrays reports whether the next bytes are a NumPy format, whatever the file's name.
func (f *inputFile) holdsArrays() bool {
	return f.isArchive() || f.startsWith(npyMagic)
}

// isArchive reports whether the file is a .npz.
func (f *inputFile) isArchive() bool {
	return f.archive != nil || f.offset == 0 && f.startsWith(zipMagic)
}

// reached records that an input read the file up to a position, out of end, and why stopping short would be wrong.
func (f *inputFile) reached(position, end int64, leftover error) {
	f.furthest = max(f.furthest, position)
	if f.furthest >= end {
		leftover = nil
	}
	f.leftover = leftover
}

// array is a NumPy array whose header has been read.
type array struct {
	npyHeader
	data io.Reader
	// finish is called once the data is read.
	finish func() error
}

// nextArray opens the next array of the file, or the member of a .npz with the given name.
func (f *inputFile) nextArray(member string) (array, error) {
	if f.isArchive() {
		return f.openMember(member)
	}
	switch {
	case member != "":
		return array{}, fmt.Errorf("%s is not a .npz file, so it has no array named %q", f.path, member)
	case f.atEnd() && f.offset == 0:
		return array{}, errors.New("the file is empty")
	case f.atEnd():
		return array{}, errors.New("the file has no more arrays")
	}
	header, err := readNpyHeader(f)
	if err != nil {
		return array{}, err
	}
	if size := int64(header.Count() * hostvalue.CellSize(header.Type)); f.size >= 0 && size > f.remaining() {
		return array{}, fmt.Errorf("the file is cut short: its header promises %s, which is %d bytes, but %d follow",
			header.Layout, size, f.remaining())
	}
	return array{header, f, f.checkArrayEnd}, nil
}

// checkArrayEnd catches a file whose data has grown, as when a transfer rewrites its line ends.
func (f *inputFile) checkArrayEnd() error {
	if f.size < 0 || f.atEnd() || f.startsWith(npyMagic) {
		return nil
	}
	leftover := fmt.Errorf("%d bytes that are no array follow the array in %s, so the file may be damaged", f.remaining(), f.path)
	f.reached(f.offset, f.size, leftover)
	return nil
}

func (f *inputFile) openMember(name string) (array, error) {
	member, err := f.findMember(name)
	if err != nil {
		return array{}, err
	}
	contents, err := member.Open()
	if err != nil {
		return array{}, fmt.Errorf("%s: %w", member.Name, err)
	}
	header, err := readNpyHeader(contents)
	if err != nil {
		return array{}, fmt.Errorf("%s: %w", member.Name, err)
	}
	if size := uint64(header.Count() * hostvalue.CellSize(header.Type)); size > member.UncompressedSize64 {
		return array{}, fmt.Errorf("%s is cut short: its header promises %s, which is %d bytes", member.Name, header.Layout, size)
	}
	return array{header, contents, func() error {
		// The checksum is compared only when a read meets the member's end.
		if _, err := io.ReadFull(contents, make([]byte, 1)); !errors.Is(err, io.EOF) {
			return errors.Join(fmt.Errorf("%s is damaged", member.Name), err)
		}
		return contents.Close()
	}}, nil
}

func keysOf(archive *zip.Reader) []string {
	var keys []string
	for _, member := range archive.File {
		keys = append(keys, strings.TrimSuffix(member.Name, ".npy"))
	}
	return keys
}

func (f *inputFile) findMember(name string) (*zip.File, error) {
	if f.archive == nil {
		if f.size < 0 {
			return nil, errors.New("a .npz cannot be read from a pipe; save it to a file")
		}
		archive, err := zip.NewReader(f.file, f.size)
		if err != nil {
			return nil, fmt.Errorf("the file starts as a .npz does, but is damaged or cut short: %w", err)
		}
		f.archive = archive
	}
	names := keysOf(f.archive)
	if name != "" {
		if i := slices.Index(names, name); i >= 0 {
			return f.archive.File[i], nil
		}
		return nil, fmt.Errorf("the file has no array named %q; %s", name, spell.Hint(name, names))
	}
	if f.atEnd() {
		return nil, errors.New("the file has no more arrays")
	}
	f.nextMember++
	f.reached(int64(f.nextMember), int64(len(names)), fmt.Errorf(
		"%s holds %d arrays (%s) and not all are used; choose one with @%[1]s:NAME, or pass all with *%[1]s",
		f.path, len(names), brief(strings.Join(names, ", "))))
	return f.archive.File[f.nextMember-1], nil
}
