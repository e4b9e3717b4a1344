#include "go_asm.h"
#include "textflag.h"

// func call(entry uintptr, slots unsafe.Pointer, views *bytecode.View) int
TEXT ·call(SB), NOSPLIT, $8-32
	MOVQ entry+0(FP), AX
	MOVQ slots+8(FP), DI
	MOVQ views+16(FP), SI
	MOVQ $const_runLength, R15
	CALL AX
	MOVQ AX, ret+24(FP)
	RET
