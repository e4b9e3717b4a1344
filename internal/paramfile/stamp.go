package paramfile

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/rename"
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

// HasDigest reports whether the module at a path can be read, and has the digest.
func HasDigest(module string, want Digest) bool {
	file, err := platform.Open(module, false)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false
	}
	digest, err := DigestOf(file, info.Size())
	return err == nil && digest == want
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
	file, err := platform.Open(path, false)
	if err != nil {
		return Digest{}, err
	}
	defer file.Close()
	entries, err := IndexFile(file)
	if err != nil {
		return Digest{}, fmt.Errorf("%s: %w", path, err)
	}
	module, ok := StampOf(entries)
	if !ok {
		return Digest{}, fmt.Errorf("%s was not written by ireerun compile", path)
	}
	return module, nil
}

// Stamp ties an .irpa file to a module, and keeps only the parameters that it uses, or all if uses is nil.
// It replaces the file.
func Stamp(path string, module Digest, uses func(key string) bool) error {
	if err := rewrite(path, Entry{Key: stampPrefix + hex.EncodeToString(module[:])}, uses); err != nil {
		return fmt.Errorf("cannot stamp %s: %w", path, err)
	}
	return nil
}

func rewrite(path string, stamp Entry, uses func(key string) bool) error {
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	entries, err := IndexFile(source)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.IsStamp() || uses != nil && !uses(e.Key) })
	target, err := os.Create(path + ".partial")
	if err != nil {
		return err
	}
	defer os.Remove(target.Name())
	if err := errors.Join(writeIRPA(target, source, append(entries, stamp)), target.Close()); err != nil {
		return err
	}
	source.Close() // Windows does not replace a file that is open.
	return rename.Move(target.Name(), path)
}

// IndexFile is [Index] for an open file.
func IndexFile(file *os.File) ([]Entry, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return Index(file, info.Size())
}
