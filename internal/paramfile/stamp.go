package paramfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A stamp ties an .irpa file to the module that was compiled with it. It is an empty entry, whose key is stampPrefix
// and the module's SHA-256 in hex.
const stampPrefix = "ireerun.module.v1.sha256:"

// BesideScope is the scope in which a module is offered the stamped file beside it.
const BesideScope = "model"

// Digest is the SHA-256 of a module.
type Digest = [sha256.Size]byte

// DigestOf hashes a module of size bytes.
func DigestOf(module io.ReaderAt, size int64) (Digest, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, io.NewSectionReader(module, 0, size))
	return Digest(hash.Sum(nil)), err
}

// Beside returns where a module's weights may be: beside its path, and then beside the target of a symbolic link.
func Beside(module string) []string {
	paths := []string{withIRPAExtension(module)}
	if info, err := os.Lstat(module); err != nil || info.Mode()&os.ModeSymlink == 0 {
		return paths
	}
	if target, err := filepath.EvalSymlinks(module); err == nil {
		paths = append(paths, withIRPAExtension(target))
	}
	return paths
}

func withIRPAExtension(path string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + ".irpa"
}

// IsStamp reports whether the entry is a stamp, and so no parameter.
func (e Entry) IsStamp() bool {
	_, ok := e.stamp()
	return ok
}

func (e Entry) stamp() (module Digest, ok bool) {
	digits, ok := strings.CutPrefix(e.Key, stampPrefix)
	if !ok || len(digits) != hex.EncodedLen(len(module)) {
		return module, false
	}
	_, err := hex.Decode(module[:], []byte(digits))
	return module, err == nil
}

// StampOf returns the digest in the last stamp among a file's entries, if there is one.
func StampOf(entries []Entry) (module Digest, ok bool) {
	for _, entry := range slices.Backward(entries) {
		if module, ok := entry.stamp(); ok {
			return module, true
		}
	}
	return module, false
}

// ReadStamp returns the digest with which a regular file is stamped, or why there is none. Its errors name the file.
func ReadStamp(path string) (Digest, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Digest{}, err
	}
	if !info.Mode().IsRegular() { // Opening a pipe could block.
		return Digest{}, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return Digest{}, err
	}
	defer file.Close()
	entries, err := Index(file, info.Size())
	if err != nil {
		return Digest{}, fmt.Errorf("%s: %w", path, err)
	}
	module, ok := StampOf(entries)
	if !ok {
		return Digest{}, fmt.Errorf("%s was not written by ireerun compile", path)
	}
	return module, nil
}

// Stamp ties an .irpa file to a module, in place. The parameters' data does not move.
//
// It appends longer copies of the table and the names, and then points the header at them. A chained archive would
// be simpler, but stock IREE reads every archive of a chain through the first one's header.
func Stamp(path string, moduleSHA256 [32]byte) error {
	handle, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	err = appendEmptyEntry(handle, stampPrefix+hex.EncodeToString(moduleSHA256[:]))
	if err := errors.Join(err, handle.Close()); err != nil {
		return fmt.Errorf("cannot stamp %s: %w", path, err)
	}
	return nil
}

func appendEmptyEntry(handle *os.File, key string) error {
	info, err := handle.Stat()
	if err != nil {
		return err
	}
	f := &file{reader: handle, size: uint64(info.Size())}
	header, table, names, err := f.readFirstArchive()
	if err != nil {
		return err
	}
	entry := make([]byte, alignEntry(irpaDataBytes))
	binary.LittleEndian.PutUint64(entry, irpaDataBytes)
	binary.LittleEndian.PutUint32(entry[8:], irpaData)
	putSpan(entry, 20, span{uint64(len(names)), uint64(len(key))})
	table = append(table, entry...)
	names = append(names, key...)

	start := alignEntry(f.size)
	if _, err := handle.WriteAt(slices.Concat(table, names), int64(start)); err != nil {
		return err
	}
	binary.LittleEndian.PutUint64(header[32:], uint64At(header, 32)+1)
	putSpan(header, 40, span{start, uint64(len(table))})
	putSpan(header, 56, span{start + uint64(len(table)), uint64(len(names))})
	_, err = handle.WriteAt(header, 0)
	return err
}

// readFirstArchive checks the whole file. The table that it returns ends where a further entry would begin.
func (f *file) readFirstArchive() (header, table, names []byte, err error) {
	header, err = f.read("an .irpa header", span{0, irpaHeaderBytes})
	if err != nil {
		return nil, nil, nil, err
	}
	if !bytes.HasPrefix(header, []byte(irpaMagic)) {
		return nil, nil, nil, damaged("it is not an .irpa file")
	}
	if err := f.indexIRPA(); err != nil {
		return nil, nil, nil, err
	}
	stored, err := f.read("the table of entries", segmentAt(header, 40, 0))
	if err != nil {
		return nil, nil, nil, err
	}
	var end uint64
	for range uint64At(header, 32) {
		end += alignEntry(uint64At(stored, int(end)))
	}
	table = make([]byte, end)
	copy(table, stored)
	names, err = f.read("the segment of names", segmentAt(header, 56, 0))
	return header, table, names, err
}

func alignEntry(offset uint64) uint64 { return (offset + irpaEntryAlign - 1) &^ (irpaEntryAlign - 1) }

func putSpan(data []byte, offset int, s span) {
	binary.LittleEndian.PutUint64(data[offset:], s.offset)
	binary.LittleEndian.PutUint64(data[offset+8:], s.length)
}
