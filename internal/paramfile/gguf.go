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

// ggmlBlocks is indexed by a tensor's type. Gaps are types that were withdrawn.
var ggmlBlocks = [...]struct{ elements, bytes uint16 }{
	0: {1, 4}, 1: {1, 2}, 28: {1, 8}, 30: {1, 2}, // F32, F16, F64, BF16
	24: {1, 1}, 25: {1, 2}, 26: {1, 4}, 27: {1, 8}, // I8 to I64
	2: {32, 18}, 3: {32, 20}, 6: {32, 22}, 7: {32, 24}, 8: {32, 34}, 9: {32, 40}, 41: {128, 18}, // Qn_0, Qn_1
	10: {256, 84}, 11: {256, 110}, 12: {256, 144}, 13: {256, 176}, 14: {256, 210}, 15: {256, 292}, // Qn_K
	16: {256, 66}, 17: {256, 74}, 18: {256, 98}, 19: {256, 50}, 20: {32, 18}, // IQn
	21: {256, 110}, 22: {256, 82}, 23: {256, 136}, 29: {256, 56},
	34: {256, 54}, 35: {256, 66}, 39: {32, 17}, 40: {64, 36}, // TQ1_0, TQ2_0, MXFP4, NVFP4
}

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
	if kind >= uint32(len(ggmlBlocks)) || ggmlBlocks[kind].elements == 0 {
		r.fail(status.Errorf(status.Unimplemented, "parameter %q has the ggml type %d, which is not supported", key, kind))
		return ggufTensor{}
	}
	block := ggmlBlocks[kind]
	high, length := bits.Mul64(elements/uint64(block.elements), uint64(block.bytes))
	if overflow|high != 0 {
		r.fail(damaged("the file is damaged: the size of parameter %q overflows 64 bits", key))
	} else if elements%uint64(block.elements) != 0 {
		r.fail(damaged("the file is damaged: parameter %q has %d elements in blocks of %d", key, elements, block.elements))
	}
	return ggufTensor{key, span{offset, length}}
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
