// Command generate writes the assembly of package simd. The same code writes AVX2 and AVX-512; this file holds all
// that differs between them. It is a module of its own, to keep avo out of ireerun's dependencies.
package main

import (
	"flag"
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type vector = reg.VecVirtual

// target is an instruction set.
type target struct {
	suffix string
	lanes  int
}

var targets = []target{{"AVX2", 8}, {"AVX512", 16}}

func main() {
	tensor := flag.Bool("tensor", false, "write the loops of the tensor kernels, instead of those of VMVX")
	flag.Parse()
	if *tensor {
		writeTensor()
	} else {
		writeVMVX()
	}
	Generate()
}

func writeVMVX() {
	for _, t := range targets {
		t.elementwise()
		t.multiplyF32()
		t.multiplyI8()
		t.rows(4)
		t.rows(1)
		t.columns(4)
		t.columns(2)
		t.byteColumns()
	}
}

func writeTensor() {
	Package("../arguments.go")
	for _, t := range targets {
		t.products()
		t.activations()
		t.exponentiate()
		t.normalize()
		t.windows()
		t.blend()
		t.measure()
		t.quantize()
		t.winograd(0, 1, -1)
		t.winograd(0, 0.625, -0.625, 1.5, -1.5)
	}
	setControl()
}

func (t target) avx512() bool { return t.lanes == 16 }
func (t target) bytes() int   { return 4 * t.lanes }

func (t target) function(name, signature string) {
	TEXT(name+t.suffix, NOSPLIT, signature)
	Pragma("noescape")
}

func finish() {
	VZEROUPPER()
	RET()
}

func sized(bytes int) vector { return map[int]func() vector{16: XMM, 32: YMM, 64: ZMM}[bytes]() }

func (t target) vector() vector { return sized(t.bytes()) }

func parameter(name string) reg.Register { return Load(Param(name), GP64()) }

func at(base reg.Register, offset int) operand.Mem { return operand.Mem{Base: base, Disp: offset} }

func advance(pointer reg.Register, bytes int) { ADDQ(operand.U32(bytes), pointer) }

// loop repeats body, which handles step of the count each time.
func loop(label string, count reg.Register, step int, body func()) {
	Label(label)
	body()
	SUBQ(operand.U32(step), count)
	JG(operand.LabelRef(label))
}

var constants = map[uint32]operand.Mem{}

// bits returns a vector with a constant in every lane.
func (t target) bits(value uint32) vector {
	if _, ok := constants[value]; !ok {
		constants[value] = ConstData(fmt.Sprintf("x%08x", value), operand.U32(value))
	}
	v := t.vector()
	VBROADCASTSS(constants[value], v)
	return v
}

func (t target) float(value float64) vector { return t.bits(math.Float32bits(float32(value))) }

// round takes a mode of VROUNDPS, which VRNDSCALEPS shares.
func (t target) round(mode operand.U8, from, to vector) {
	if t.avx512() {
		VRNDSCALEPS(mode, from, to)
	} else {
		VROUNDPS(mode, from, to)
	}
}

// replaceWhere sets the lanes of v in which "a predicate b" holds to those of with.
func (t target) replaceWhere(v vector, a vector, predicate operand.U8, b, with vector) {
	if t.avx512() {
		mask := K()
		VCMPPS(predicate, b, a, mask)
		VBLENDMPS(with, v, mask, v)
	} else {
		mask := t.vector()
		VCMPPS(predicate, b, a, mask)
		VBLENDVPS(mask, with, v, v)
	}
}

// insert128 loads one 128-bit part of a vector. The first fills all of it, or avo would keep the rest alive.
func insert128(part int, from operand.Mem, v vector) {
	switch {
	case part == 0 && v.Size() == 64:
		VBROADCASTF32X4(from, v)
	case part == 0:
		VBROADCASTF128(from, v)
	case v.Size() == 64:
		VINSERTF32X4(operand.U8(part), from, v, v)
	default:
		VINSERTF128(operand.U8(part), from, v, v)
	}
}
