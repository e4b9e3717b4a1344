package processor

import (
	"debug/elf"
	"encoding/binary"
	"strings"

	"golang.org/x/sys/cpu"
)

// The register sets that the system must save for each family of instructions, as bits of XCR0.
const (
	stateAVX    = 0x6
	stateAVX512 = 0xe6
	stateAMX    = 0x60000
)

const (
	extendedLeaves = 0x80000000
	brandLeaves    = extendedLeaves + 2
)

type registers struct{ a, b, c, d uint32 }

func cpuid(leaf, subleaf uint32) (a, b, c, d uint32)
func savedState() uint32

func leaf(number, subleaf uint32) (r registers) {
	r.a, r.b, r.c, r.d = cpuid(number, subleaf)
	return r
}

func describe(d *Description) {
	d.Architecture = "x86_64"
	d.Machine = elf.EM_X86_64
	d.Features = features()
	if leaf(extendedLeaves, 0).a < brandLeaves+2 {
		return
	}
	var brand []byte
	for i := range uint32(3) {
		r := leaf(brandLeaves+i, 0)
		brand, _ = binary.Append(brand, binary.LittleEndian, []uint32{r.a, r.b, r.c, r.d})
	}
	d.Name = strings.Trim(string(brand), " \x00")
}

func features() []Feature {
	basic, extended := leaf(1, 0), leaf(extendedLeaves+1, 0)
	var seven, sevenMore registers
	if leaf(0, 0).a >= 7 {
		seven = leaf(7, 0)
		if seven.a >= 1 {
			sevenMore = leaf(7, 1)
		}
	}
	var state uint32
	if bit(basic.c, 27) {
		state = savedState()
	}
	avx := state&stateAVX == stateAVX
	avx512 := state&stateAVX512 == stateAVX512 || cpu.X86.HasAVX512F // macOS sets those bits only after the first use.
	amx := state&stateAMX == stateAMX && permitAMX()
	return []Feature{
		{"sse3", 0, bit(basic.c, 0)},
		{"ssse3", 1, bit(basic.c, 9)},
		{"sse4.1", 2, bit(basic.c, 19)},
		{"sse4.2", 3, bit(basic.c, 20)},
		{"sse4a", 4, bit(extended.c, 6)},
		{"avx", 10, avx && bit(basic.c, 28)},
		{"fma", 11, avx && bit(basic.c, 12)},
		{"fma4", 12, avx && bit(extended.c, 16)},
		{"xop", 13, avx && bit(extended.c, 11)},
		{"f16c", 14, avx && bit(basic.c, 29)},
		{"avx2", 15, avx && bit(seven.b, 5)},
		{"avx512f", 20, avx512 && bit(seven.b, 16)},
		{"avx512cd", 21, avx512 && bit(seven.b, 28)},
		{"avx512vl", 22, avx512 && bit(seven.b, 31)},
		{"avx512dq", 23, avx512 && bit(seven.b, 17)},
		{"avx512bw", 24, avx512 && bit(seven.b, 30)},
		{"avx512ifma", 25, avx512 && bit(seven.b, 21)},
		{"avx512vbmi", 26, avx512 && bit(seven.c, 1)},
		{"avx512vpopcntdq", 27, avx512 && bit(seven.c, 14)},
		{"avx512vnni", 28, avx512 && bit(seven.c, 11)},
		{"avx512vbmi2", 29, avx512 && bit(seven.c, 6)},
		{"avx512bitalg", 30, avx512 && bit(seven.c, 12)},
		{"avx512bf16", 31, avx512 && bit(sevenMore.a, 5)},
		{"avx512fp16", 32, avx512 && bit(seven.d, 23)},
		{"amx-tile", 50, amx && bit(seven.d, 24)},
		{"amx-int8", 51, amx && bit(seven.d, 25)},
		{"amx-bf16", 52, amx && bit(seven.d, 22)},
	}
}
