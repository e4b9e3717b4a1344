//go:build linux || darwin

#include "go_asm.h"
#include "textflag.h"

// All but Pause follow the AAPCS64 convention: arguments in R0 to R3, the result in R0, and R19 to R28 kept across a
// call. The assembler builds large constants in R27, so none may appear as an operand.

#define FLUSH_DENORMALS 0x1080000

#define EXPORT(variable, function) \
	GLOBL variable(SB), NOPTR|RODATA, $8; \
	DATA variable(SB)/8, $function(SB)

EXPORT(·switchStackAddress, switchStack<>)
EXPORT(·runWorkgroupsAddress, runWorkgroups<>)
EXPORT(·importThunkAddress, importThunk<>)
EXPORT(·allocatorControlAddress, allocatorControl<>)

// uintptr switchStack(frame*)
TEXT switchStack<>(SB), NOSPLIT|NOFRAME, $0
	SUB  $32, RSP
	STP  (R19, R20), 0(RSP)
	MOVD R30, 16(RSP)
	MOVD FPCR, R20
	MOVD $FLUSH_DENORMALS, R1
	ORR  R20, R1
	MOVD R1, FPCR
	MOVD RSP, R19
	MOVD frame_top(R0), R1
	MOVD R1, RSP
	MOVD frame_function(R0), R1
	MOVD frame_argument(R0), R0
	CALL (R1)
	MOVD R19, RSP
	MOVD R20, FPCR
	LDP  0(RSP), (R19, R20)
	MOVD 16(RSP), R30
	ADD  $32, RSP
	RET

#define RUN    R19
#define LANE   R20
#define LEFT   R21
#define CANCEL R22
#define END    R23

// int runWorkgroups(frame*)
TEXT runWorkgroups<>(SB), NOSPLIT|NOFRAME, $0
	SUB  $48, RSP
	STP  (RUN, LANE), 0(RSP)
	STP  (LEFT, CANCEL), 16(RSP)
	STP  (END, R30), 32(RSP)
	MOVD frame_runs(R0), RUN
	MOVD frame_end(R0), END
	MOVD frame_lane(R0), LANE
	MOVD frame_cancel(R0), CANCEL
	MOVD ZR, R0

run:
	CMP   RUN, END
	BEQ   done
	MOVD  Run_X(RUN), R1              // X and Y.
	MOVD  R1, const_laneX(LANE)
	MOVWU Run_Z(RUN), R1
	MOVW  R1, const_laneZ(LANE)
	MOVWU Run_Command(RUN), R1
	MOVW  R1, const_laneCommand(LANE)
	MOVD  Run_Count(RUN), LEFT

workgroup:
	MOVWU (CANCEL), R1
	CBNZW R1, done
	MOVD  Run_Environment(RUN), R0
	ADD   $Run_State, RUN, R1
	MOVD  LANE, R2
	MOVD  Run_Entry(RUN), R3
	CALL  (R3)
	CBNZW R0, done
	SUB   $1, LEFT
	CBZ   LEFT, nextRun

	MOVWU const_laneX(LANE), R1
	MOVWU (Run_State+DispatchState_CountX)(RUN), R2
	ADDW  $1, R1
	CMPW  R1, R2
	BEQ   nextRow
	MOVW  R1, const_laneX(LANE)
	B     workgroup

nextRow:
	MOVW  ZR, const_laneX(LANE)
	MOVWU const_laneY(LANE), R1
	MOVWU (Run_State+DispatchState_CountY)(RUN), R2
	ADDW  $1, R1
	CMPW  R1, R2
	BEQ   nextPlane
	MOVW  R1, const_laneY(LANE)
	B     workgroup

nextPlane:
	MOVW  ZR, const_laneY(LANE)
	MOVWU const_laneZ(LANE), R1
	ADDW  $1, R1
	MOVW  R1, const_laneZ(LANE)
	B     workgroup

nextRun:
	ADD $Run__size, RUN
	B   run

done:
	LDP 0(RSP), (RUN, LANE)
	LDP 16(RSP), (LEFT, CANCEL)
	LDP 32(RSP), (END, R30)
	ADD $48, RSP
	RET

// int importThunk(function, parameters, context, reserved)
TEXT importThunk<>(SB), NOSPLIT|NOFRAME, $0
	MOVD R0, R16
	MOVD R1, R0
	MOVD R2, R1
	MOVD R3, R2
	JMP  (R16)

// status allocatorControl(heap*, command, size*, pointer*)
//
// This is not a Go callback because a plugin may allocate in a kernel, on a stack that Go does not know.
TEXT allocatorControl<>(SB), NOSPLIT|NOFRAME, $0
	SUB  $16, RSP
	STP  (R19, R30), 0(RSP)
	MOVD R3, R19
	CMPW $const_commandFree, R1
	BEQ  free
	CMPW $const_commandResize, R1
	MOVD (R2), R1
	BEQ  resize
	MOVD heap_calloc(R0), R3
	MOVD $1, R0
	B    allocate

resize:
	MOVD heap_realloc(R0), R3
	MOVD (R19), R0

allocate:
	CALL (R3)
	CBNZ R0, store
	MOVD $const_statusExhausted, R0
	B    done

free:
	MOVD heap_free(R0), R3
	MOVD (R19), R0
	CALL (R3)
	MOVD ZR, R0

store:
	MOVD R0, (R19)
	MOVD ZR, R0

done:
	LDP 0(RSP), (R19, R30)
	ADD $16, RSP
	RET

// YIELD does nothing on most cores, while ISB stalls about as long as x86's PAUSE.
TEXT ·Pause(SB), NOSPLIT, $0-0
	ISB $15
	RET
