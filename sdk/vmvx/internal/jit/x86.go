package jit

import "encoding/binary"

// register is the number of a general or an XMM register.
type register uint8

const (
	rax register = iota
	rcx
	rdx
	rbx
	_ // RSP
	_ // RBP, Go's frame pointer.
	rsi
	rdi
	r8
	r9
	r10
	r11
	r12
	r13
	_ // R14, Go's goroutine.
	r15
)

const (
	xmm0 register = iota
	xmm1
	xmm2
	xmm3
)

// place is an instruction's register-or-memory operand.
type place struct {
	mode        placeMode
	base, index register
	shift       uint8
	offset      int32
}

type placeMode uint8

const (
	inRegister placeMode = iota
	atOffset             // base + offset
	atIndex              // base + index<<shift
	inCode               // At offset in the code. The instruction must have no immediate.
)

func direct(r register) place { return place{base: r} }
func memory(base register, offset int) place {
	return place{mode: atOffset, base: base, offset: int32(offset)}
}

// condition is the low half of the opcodes of Jcc, SETcc and CMOVcc.
type condition uint8

const (
	below        condition = 0x2
	aboveOrEqual condition = 0x3
	equal        condition = 0x4
	notEqual     condition = 0x5
	above        condition = 0x7
	negative     condition = 0x8
	less         condition = 0xC
	greater      condition = 0xF
	always       condition = 0xFF
)

// opcode is an instruction with a ModRM byte. One above 0xFF has 0x0F in front.
type opcode uint16

const (
	add           opcode = 0x03
	or            opcode = 0x0B
	and           opcode = 0x23
	sub           opcode = 0x2B
	xor           opcode = 0x33
	cmp           opcode = 0x3B
	movsxd        opcode = 0x63
	test          opcode = 0x85
	store8        opcode = 0x88
	store         opcode = 0x89
	mov           opcode = 0x8B
	lea           opcode = 0x8D
	unary         opcode = 0xF7 // The register field chooses from the group below.
	cmov          opcode = 0x0F40
	setcc         opcode = 0x0F90
	imul          opcode = 0x0FAF
	movzx8        opcode = 0x0FB6
	movzx16       opcode = 0x0FB7
	trailingZeros opcode = 0x0FBC // After the prefix 0xF3.
	movsx8        opcode = 0x0FBE
	movsx16       opcode = 0x0FBF
)

const (
	unaryNot     register = 2
	unaryNegate  register = 3
	unaryDivide  register = 6
	unaryIDivide register = 7
)

// The register fields that choose the operation of assembler.immediate, and of vpshift32.
const (
	addField, subtractField, compareField register = 0, 5, 7
	shiftRightField, shiftLeftField       register = 4, 6
)

// vexOpcode is a VEX instruction: its length and implied prefix, its opcode map and its opcode, a byte each.
type vexOpcode uint32

const (
	prefix66 vexOpcode = 1 << 16
	prefixF3 vexOpcode = 2 << 16
	prefixF2 vexOpcode = 3 << 16
	long     vexOpcode = 4 << 16 // On 256 bits.
	map0F    vexOpcode = 1 << 8
	map0F38  vexOpcode = 2 << 8
	map0F3A  vexOpcode = 3 << 8

	blsr = map0F38 | 0xF3 // With 1 in the register field.
	shlx = prefix66 | map0F38 | 0xF7
	sarx = prefixF3 | map0F38 | 0xF7
	shrx = prefixF2 | map0F38 | 0xF7

	vxorps       = map0F | 0x57
	vandps       = map0F | 0x54
	vmovToXMM    = prefix66 | map0F | 0x6E
	vmovFromXMM  = prefix66 | map0F | 0x7E
	vbroadcastss = prefix66 | map0F38 | 0x18
	vcvtdq2ps    = map0F | 0x5B
	vcvtps2dq    = prefix66 | map0F | 0x5B
	vpshift32    = prefix66 | map0F | 0x72
	vpaddd       = prefix66 | map0F | 0xFE
	vpsubd       = prefix66 | map0F | 0xFA
	vfmadd213ps  = prefix66 | map0F38 | 0xA8
	vfnmadd231ps = prefix66 | map0F38 | 0xBC
	vroundss     = prefix66 | map0F3A | 0x0A // And VROUNDSD with 1 added.
)

// Float instructions. As they are, they work on vectors of f32; scalar makes them work on one number.
const (
	vload    = map0F | 0x10
	vstore   = map0F | 0x11
	vfromInt = map0F | 0x2A
	vsqrt    = map0F | 0x51
	vadd     = map0F | 0x58
	vmul     = map0F | 0x59
	vconvert = map0F | 0x5A
	vsub     = map0F | 0x5C
	vmin     = map0F | 0x5D
	vdiv     = map0F | 0x5E
	vmax     = map0F | 0x5F
	vcmp     = map0F | 0xC2
)

func scalar(op vexOpcode, double bool) vexOpcode {
	if double {
		return prefixF2 | op
	}
	return prefixF3 | op
}

// assembler encodes x86-64 instructions.
type assembler struct{ code []byte }

func (a *assembler) bytes(b ...byte) { a.code = append(a.code, b...) }
func (a *assembler) u32(v uint32)    { a.code = binary.LittleEndian.AppendUint32(a.code, v) }
func (a *assembler) u64(v uint64)    { a.code = binary.LittleEndian.AppendUint64(a.code, v) }

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// extensions returns the R, X and B bits.
func extensions(r register, p place) byte { return byte(r>>3<<2 | p.index>>3<<1 | p.base>>3) }

// op encodes an instruction on 64 bits if wide, else on 32. It always has a REX prefix, so any low byte can be named.
func (a *assembler) op(op opcode, wide bool, r register, p place) {
	a.bytes(0x40 | bit(wide)<<3 | extensions(r, p))
	if op > 0xFF {
		a.bytes(0x0F)
	}
	a.bytes(byte(op))
	a.modRM(r, p)
}

// vex encodes an instruction whose first source, or for some its last, is second. It is 0 where there is none.
func (a *assembler) vex(op vexOpcode, wide bool, r, second register, p place) {
	a.bytes(0xC4, ^extensions(r, p)<<5|byte(op>>8), bit(wide)<<7|byte(^second&15)<<3|byte(op>>16), byte(op))
	a.modRM(r, p)
}

// modRM takes neither RSP, RBP, R12 nor R13 as a base in memory, which would need other encodings.
func (a *assembler) modRM(r register, p place) {
	field := byte(r&7) << 3
	base := byte(p.base & 7)
	switch {
	case p.mode == inRegister:
		a.bytes(0xC0 | field | base)
	case p.mode == atIndex:
		a.bytes(field|4, p.shift<<6|byte(p.index&7)<<3|base)
	case p.mode == inCode:
		a.bytes(field | 5)
		a.u32(uint32(int(p.offset) - len(a.code) - 4))
	case p.offset == int32(int8(p.offset)):
		a.bytes(0x40|field|base, byte(p.offset))
	default:
		a.bytes(0x80 | field | base)
		a.u32(uint32(p.offset))
	}
}

// immediate applies a small positive number to 64 bits.
func (a *assembler) immediate(field register, p place, value uint32) {
	a.op(0x81, true, field, p)
	a.u32(value)
}

// constant loads a value and leaves the flags alone.
func (a *assembler) constant(r register, value uint64) {
	wide := value>>32 != 0
	a.bytes(0x40|bit(wide)<<3|byte(r>>3), 0xB8|byte(r&7))
	if wide {
		a.u64(value)
	} else {
		a.u32(uint32(value))
	}
}

// jump is the end of a jump instruction, which is where its distance counts from.
type jump int

func (a *assembler) jump(when condition) jump {
	if when == always {
		a.bytes(0xE9)
	} else {
		a.bytes(0x0F, 0x80|byte(when))
	}
	a.u32(0)
	return jump(len(a.code))
}

func (a *assembler) aim(j jump, target int) {
	binary.LittleEndian.PutUint32(a.code[j-4:], uint32(target-int(j)))
}

// land makes jumps lead to the next instruction.
func (a *assembler) land(jumps ...jump) {
	for _, j := range jumps {
		a.aim(j, len(a.code))
	}
}
