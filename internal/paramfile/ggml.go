package paramfile

import (
	"math/bits"

	"github.com/ireerun/ireerun/internal/status"
)

// ggmlType stores a tensor in blocks of so many elements and bytes. A type that ggml has withdrawn has only a name.
type ggmlType struct {
	name            string
	elements, bytes uint64
}

// ggmlTypes is indexed by the number of a tensor's type. The sizes are those of ggml's C structs.
var ggmlTypes = [...]ggmlType{
	0:  {"F32", 1, 4},
	1:  {"F16", 1, 2},
	2:  {"Q4_0", 32, 18},
	3:  {"Q4_1", 32, 20},
	4:  {name: "Q4_2"},
	5:  {name: "Q4_3"},
	6:  {"Q5_0", 32, 22},
	7:  {"Q5_1", 32, 24},
	8:  {"Q8_0", 32, 34},
	9:  {"Q8_1", 32, 36},
	10: {"Q2_K", 256, 84},
	11: {"Q3_K", 256, 110},
	12: {"Q4_K", 256, 144},
	13: {"Q5_K", 256, 176},
	14: {"Q6_K", 256, 210},
	15: {"Q8_K", 256, 292},
	16: {"IQ2_XXS", 256, 66},
	17: {"IQ2_XS", 256, 74},
	18: {"IQ3_XXS", 256, 98},
	19: {"IQ1_S", 256, 50},
	20: {"IQ4_NL", 32, 18},
	21: {"IQ3_S", 256, 110},
	22: {"IQ2_S", 256, 82},
	23: {"IQ4_XS", 256, 136},
	24: {"I8", 1, 1},
	25: {"I16", 1, 2},
	26: {"I32", 1, 4},
	27: {"I64", 1, 8},
	28: {"F64", 1, 8},
	29: {"IQ1_M", 256, 56},
	30: {"BF16", 1, 2},
	31: {name: "Q4_0_4_4"},
	32: {name: "Q4_0_4_8"},
	33: {name: "Q4_0_8_8"},
	34: {"TQ1_0", 256, 54},
	35: {"TQ2_0", 256, 66},
	36: {name: "IQ4_NL_4_4"},
	37: {name: "IQ4_NL_4_8"},
	38: {name: "IQ4_NL_8_8"},
	39: {"MXFP4", 32, 17},
	40: {"NVFP4", 64, 36},
	41: {"Q1_0", 128, 18},
	42: {"Q2_0", 64, 18},
}

// ggmlLength returns the bytes that a tensor takes. Its errors are for [Entry.Err].
func ggmlLength(kind uint32, elements uint64) (uint64, error) {
	if kind >= uint32(len(ggmlTypes)) {
		return 0, status.Errorf(status.Unimplemented,
			"it has the ggml type %d, which ireerun does not know; convert the tensor to another type", kind)
	}
	t := ggmlTypes[kind]
	if t.elements == 0 {
		return 0, status.Errorf(status.Unimplemented,
			"it has the ggml type %d (%s), which ggml has withdrawn; convert the tensor to another type", kind, t.name)
	}
	// Forks of ggml give some numbers to types with other blocks.
	if elements%t.elements != 0 {
		return 0, damaged("it has %d elements, but the ggml type %d (%s) comes in blocks of %d", elements, kind, t.name, t.elements)
	}
	high, length := bits.Mul64(elements/t.elements, t.bytes)
	if high != 0 {
		return 0, damaged("its size overflows 64 bits")
	}
	return length, nil
}
