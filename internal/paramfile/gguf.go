package paramfile

import (
	"bufio"
	"encoding/binary"
	"io"
	"math/bits"

	"github.com/ireerun/ireerun/internal/status"
)

// A .gguf file is a version, two counts, metadata, descriptions of tensors, and their aligned data.
const (
	ggufMagic            = "GGUF"
	ggufDefaultAlignment = 32
	maxGGUFRank          = 16
	maxGGUFNesting       = 8
)

// The types of metadata that need more than skipping.
const (
	ggufUint32 = 4
	ggufString = 8
	ggufArray  = 9
)

// ggufScalarBytes is indexed by the type of a metadata value.
var ggufScalarBytes = [...]uint64{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8}

// ggufReader reads fields in order. After the first error, which it keeps, every field is zero.
type ggufReader struct {
	file     *file
	stream   *bufio.Reader
	position uint64
	err      error
}

type ggufTensor struct {
	key  string
	data span
	// err is why the length of data is not known.
	err error
}

func (f *file) indexGGUF() error {
	r := &ggufReader{file: f, stream: bufio.NewReaderSize(io.NewSectionReader(f.reader, 0, int64(f.size)), maxKeyBytes)}
	r.skip(uint64(len(ggufMagic)))
	r.checkVersion()
	count, pairs := r.uint64(), r.uint64()
	r.fail(f.expect(count))
	alignment := r.metadata(pairs)
	var tensors []ggufTensor
	for ; count > 0 && r.err == nil; count-- {
		tensors = append(tensors, r.tensor())
	}
	if r.err != nil {
		return r.err
	}
	base := (r.position + alignment - 1) / alignment * alignment
	for _, tensor := range tensors {
		if tensor.err != nil {
			f.addUnreadable(tensor.key, tensor.err)
			continue
		}
		if err := f.addData(tensor.key, base, tensor.data); err != nil {
			return err
		}
	}
	return nil
}

func (r *ggufReader) checkVersion() {
	switch version := r.uint32(); {
	case version == 2, version == 3:
	case bits.ReverseBytes32(version) == 3:
		r.fail(status.Errorf(status.Unimplemented, "the file is a big-endian .gguf; convert it with gguf-convert-endian"))
	default:
		r.fail(status.Errorf(status.Unimplemented, "the file has .gguf version %d, and only 2 and 3 are supported", version))
	}
}

// metadata passes over the metadata and returns the alignment of the data.
func (r *ggufReader) metadata(pairs uint64) uint64 {
	alignment := uint64(ggufDefaultAlignment)
	for ; pairs > 0 && r.err == nil; pairs-- {
		key := r.key()
		kind := r.uint32()
		if key != "general.alignment" {
			r.skipValues(kind, 1, 0)
			continue
		}
		alignment = uint64(r.uint32())
		if kind != ggufUint32 || alignment == 0 {
			r.fail(damaged("the file is damaged: its general.alignment is not a positive 32-bit number"))
		}
	}
	return alignment
}

func (r *ggufReader) skipValues(kind uint32, count uint64, depth int) {
	switch {
	case kind >= uint32(len(ggufScalarBytes)):
		r.fail(damaged("the file is damaged: its metadata has a value of the unknown type %d", kind))
	case depth > maxGGUFNesting:
		r.fail(tooLarge("the file's metadata nests arrays deeper than the limit of %d", maxGGUFNesting))
	case kind != ggufString && kind != ggufArray:
		r.skip(min(count, 1<<60) * ggufScalarBytes[kind])
		return
	}
	for ; count > 0 && r.err == nil; count-- {
		if kind == ggufString {
			r.skip(r.uint64())
		} else {
			r.skipValues(r.uint32(), r.uint64(), depth+1)
		}
	}
}

func (r *ggufReader) tensor() ggufTensor {
	key := r.key()
	rank := r.uint32()
	if rank > maxGGUFRank {
		r.fail(tooLarge("parameter %q has %d dimensions, and the limit is %d", key, rank, maxGGUFRank))
		return ggufTensor{}
	}
	elements, overflow := uint64(1), uint64(0)
	for range rank {
		high, low := bits.Mul64(elements, r.uint64())
		elements = low
		overflow |= high
	}
	kind := r.uint32()
	offset := r.uint64()
	if overflow != 0 {
		r.fail(damaged("the file is damaged: the size of parameter %q overflows 64 bits", key))
	}
	length, err := ggmlLength(kind, elements)
	return ggufTensor{key, span{offset, length}, err}
}

func (r *ggufReader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

const ggufHeader = "the .gguf header"

// advance accounts for the next bytes, and reports whether they may be read.
func (r *ggufReader) advance(length uint64) bool {
	r.fail(r.file.check(ggufHeader, span{r.position, length}))
	r.fail(r.file.spend(length))
	r.position += length
	return r.err == nil
}

func (r *ggufReader) skip(length uint64) {
	if r.advance(length) {
		_, err := r.stream.Discard(int(length))
		r.fail(readError(ggufHeader, err))
	}
}

// next returns bytes that last until the next read. The stream's buffer holds the longest key.
func (r *ggufReader) next(length uint64) []byte {
	if !r.advance(length) {
		return nil
	}
	data, err := r.stream.Peek(int(length))
	r.fail(readError(ggufHeader, err))
	_, _ = r.stream.Discard(len(data)) // Cannot fail after Peek.
	return data
}

func (r *ggufReader) uint32() uint32 {
	var field [4]byte
	copy(field[:], r.next(4))
	return binary.LittleEndian.Uint32(field[:])
}

func (r *ggufReader) uint64() uint64 {
	var field [8]byte
	copy(field[:], r.next(8))
	return binary.LittleEndian.Uint64(field[:])
}

func (r *ggufReader) key() string {
	length := r.uint64()
	r.fail(checkKeyLength(length))
	return string(r.next(length))
}
