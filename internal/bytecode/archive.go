package bytecode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/ireerun/ireerun/internal/status"
)

// The limits of a module. Package vm documents them.
const (
	maxFlatBuffer  = 1 << 30
	maxBytecode    = 32 << 20
	maxGlobalBytes = 64 << 20
	maxGlobalRefs  = 1 << 20
)

const (
	identifier    = "IREE"
	zipSignature  = "PK\x03\x04"
	zipHeaderSize = 30
	headSize      = 256
	compileHint   = "iree-compile writes modules, usually named *.vmfb"
)

// Read verifies and decodes the module in a file of size bytes. It does not read external rodata.
func Read(r io.ReaderAt, size int64) (*Module, error) {
	start, length, err := locate(r, size)
	if err != nil {
		return nil, err
	}
	_, untrusted := r.(Untrusted)
	if untrusted && length > maxUntrustedFlatBuffer {
		return nil, overSandboxLimit("bytes of tables and code", int(length), maxUntrustedFlatBuffer)
	}
	data := make([]byte, length)
	if err := ReadFull(r, data, start); err != nil {
		return nil, err
	}
	p := parser{data: data, start: start, fileSize: size}
	return p.parse(untrusted)
}

// ReadFull fills data from a module's file.
func ReadFull(r io.ReaderAt, data []byte, offset int64) error {
	if len(data) == 0 {
		return nil
	}
	n, err := r.ReadAt(data, offset)
	switch {
	case n == len(data):
		return nil
	case errors.Is(err, io.EOF):
		end := offset + int64(len(data))
		return status.Errorf(status.DataLoss, "the module's file has shrunk: it ends before byte %d", end)
	case status.Of(err) == status.DataLoss:
		return err
	}
	return status.Errorf(status.Unavailable, "reading the module: %w", err)
}

// locate finds the FlatBuffer, which follows its length and, in most files, the header of a ZIP entry.
func locate(r io.ReaderAt, size int64) (start, length int64, err error) {
	head := make([]byte, min(max(size, 0), headSize))
	if err := ReadFull(r, head, 0); err != nil {
		return 0, 0, err
	}
	if bytes.HasPrefix(head, []byte(zipSignature)) {
		if len(head) < zipHeaderSize {
			return 0, 0, truncated(size, zipHeaderSize)
		}
		nameSize := int64(binary.LittleEndian.Uint16(head[26:]))
		extraSize := int64(binary.LittleEndian.Uint16(head[28:]))
		start = zipHeaderSize + nameSize + extraSize
	}
	var prefix [12]byte // The length, the root's offset and the identifier.
	if end := start + int64(len(prefix)); end > size {
		if start > 0 {
			return 0, 0, truncated(size, end)
		}
		return 0, 0, notModule(head)
	}
	if err := ReadFull(r, prefix[:], start); err != nil {
		return 0, 0, err
	}
	if string(prefix[8:]) != identifier {
		return 0, 0, notModule(head)
	}
	length = int64(binary.LittleEndian.Uint32(prefix[:]))
	start += 4
	if start+length > size {
		return 0, 0, truncated(size, start+length)
	}
	if length > maxFlatBuffer {
		return 0, 0, overLimit("bytes of tables and code", int(length), maxFlatBuffer)
	}
	return start, length, nil
}

func truncated(size, needed int64) error {
	return status.Errorf(status.InvalidArgument,
		"the module is truncated: it has %d bytes and needs at least %d; copy or compile it again", size, needed)
}

func damaged(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, "the module is damaged: %s; copy or compile it again",
		fmt.Sprintf(format, args...))
}

func overLimit(what string, count, limit int) error {
	return status.Errorf(status.ResourceExhausted, "the module has %d %s, and the limit is %d", count, what, limit)
}

func notModule(head []byte) error {
	return status.Errorf(status.InvalidArgument, "not a compiled IREE module: %s", resemblance(head))
}

// resemblance says what a file with this start probably is, and what to do.
func resemblance(head []byte) string {
	starts := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	has := func(text string) bool { return bytes.Contains(head, []byte(text)) }
	const compile = "compile it with ireerun compile or iree-compile first"
	switch {
	case len(head) == 0:
		return "the file is empty; check that iree-compile succeeded"
	case starts("ML\xefR"):
		return "it looks like MLIR bytecode; " + compile
	case starts("IRPA"), starts("GGUF"), isSafetensors(head):
		return "it looks like a parameter file; pass it as parameters, beside the module that uses it"
	case starts("\x93NUMPY"):
		return "it looks like a NumPy array; pass it as an input"
	case starts("\x7fELF"):
		return "it looks like a native program or library, and only bytecode modules can be loaded"
	case starts(zipSignature):
		return "it is a ZIP archive of something else; " + compileHint
	case starts("\x1f\x8b"):
		return "it looks like a gzip file; decompress it first"
	case starts("\xff\xfe"):
		return "it looks like UTF-16 text, as a PowerShell redirection writes; use iree-compile's -o flag"
	case len(head) > 8 && string(head[4:8]) == "TFL3":
		return "it looks like a TensorFlow Lite model; import it to MLIR and " + compile
	case isONNX(head):
		return "it looks like an ONNX model; name it *.onnx, and compile it with ireerun compile or package compile"
	case starts("version https://git-lfs"):
		return "it is a Git LFS pointer; run git lfs pull"
	case !isText(head):
		return "it lacks the IREE identifier; " + compileHint
	case has("func"), has("module"), starts("//"), starts("#"):
		return "it looks like MLIR text; " + compile
	}
	return "it is text; " + compileHint
}

// isSafetensors looks for a length of 8 bytes, then a JSON object.
func isSafetensors(head []byte) bool { return len(head) > 9 && string(head[6:10]) == "\x00\x00{\"" }

// isONNX looks for a protobuf message that starts with a small ir_version, then a string.
func isONNX(head []byte) bool {
	return len(head) > 2 && head[0] == 0x08 && head[1] < 0x20 && head[2]&7 == 2
}

func isText(head []byte) bool {
	return !bytes.ContainsRune(head, 0) && len(bytes.ToValidUTF8(head, nil)) > len(head)-utf8.UTFMax
}
