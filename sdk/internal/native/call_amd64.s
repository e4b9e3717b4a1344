//go:build linux || darwin || windows

#include "go_asm.h"
#include "textflag.h"

// All but Pause follow the System V convention: arguments in DI, SI, DX and CX, the result in AX, and BX and R12 to R15
// kept across a call.

#define FLUSH_DENORMALS 0x8040

#define EXPORT(variable, function) \
	GLOBL variable(SB), NOPTR|RODATA, $8; \
	DATA variable(SB)/8, $function(SB)

EXPORT(·switchStackAddress, switchStack<>)
EXPORT(·runWorkgroupsAddress, runWorkgroups<>)
EXPORT(·importThunkAddress, importThunk<>)
EXPORT(·allocatorControlAddress, allocatorControl<>)

// CALL_AX and JUMP_AX go to a function in the form that Convention.Function gives it.
#ifdef GOOS_windows
#include "call_windows_amd64.h"
#else
#define CALL_AX CALL AX
#define JUMP_AX JMP AX
#define ENTER_STACK
#define LEAVE_STACK
#endif

// uintptr switchStack(frame*)
TEXT switchStack<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ   BX
	PUSHQ   AX                   // Room for two MXCSR values.
	STMXCSR 0(SP)
	MOVL    0(SP), AX
	ORL     $FLUSH_DENORMALS, AX
	MOVL    AX, 4(SP)
	LDMXCSR 4(SP)
	ENTER_STACK
	MOVQ    SP, BX
	MOVQ    frame_top(DI), SP
	MOVQ    frame_function(DI), AX
	MOVQ    frame_argument(DI), DI
	CALL_AX
	MOVQ    BX, SP
	LEAVE_STACK
	LDMXCSR 0(SP)
	POPQ    CX
	POPQ    BX
	RET

#define RUN    BX
#define LANE   R12
#define LEFT   R13
#define CANCEL R14
#define END    R15

// int runWorkgroups(frame*)
TEXT runWorkgroups<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ RUN
	PUSHQ LANE
	PUSHQ LEFT
	PUSHQ CANCEL
	PUSHQ END
	MOVQ  frame_runs(DI), RUN
	MOVQ  frame_end(DI), END
	MOVQ  frame_lane(DI), LANE
	MOVQ  frame_cancel(DI), CANCEL
	XORL  AX, AX

run:
	CMPQ RUN, END
	JEQ  done
	MOVQ Run_X(RUN), CX              // X and Y.
	MOVQ CX, const_laneX(LANE)
	MOVL Run_Z(RUN), CX
	MOVL CX, const_laneZ(LANE)
	MOVL Run_Command(RUN), CX
	MOVL CX, const_laneCommand(LANE)
	MOVQ Run_Count(RUN), LEFT

workgroup:
	CMPL  (CANCEL), $0
	JNE   done
	MOVQ  Run_Environment(RUN), DI
	LEAQ  Run_State(RUN), SI
	MOVQ  LANE, DX
	MOVQ  Run_Entry(RUN), AX
	CALL_AX
	TESTL AX, AX
	JNE   done
	DECQ  LEFT
	JEQ   nextRun

	MOVL const_laneX(LANE), CX
	INCL CX
	CMPL CX, (Run_State+DispatchState_CountX)(RUN)
	JEQ  nextRow
	MOVL CX, const_laneX(LANE)
	JMP  workgroup

nextRow:
	MOVL $0, const_laneX(LANE)
	MOVL const_laneY(LANE), CX
	INCL CX
	CMPL CX, (Run_State+DispatchState_CountY)(RUN)
	JEQ  nextPlane
	MOVL CX, const_laneY(LANE)
	JMP  workgroup

nextPlane:
	MOVL $0, const_laneY(LANE)
	INCL const_laneZ(LANE)
	JMP  workgroup

nextRun:
	ADDQ $Run__size, RUN
	JMP  run

done:
	POPQ END
	POPQ CANCEL
	POPQ LEFT
	POPQ LANE
	POPQ RUN
	RET

// int importThunk(function, parameters, context, reserved)
TEXT importThunk<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ DI, AX
	MOVQ SI, DI
	MOVQ DX, SI
	MOVQ CX, DX
	JUMP_AX

// status allocatorControl(heap*, command, size*, pointer*)
//
// This is not a Go callback because a plugin may allocate in a kernel, on a stack that Go does not know.
TEXT allocatorControl<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ BX
	MOVQ  CX, BX
	CMPL  SI, $const_commandFree
	JEQ   free
	CMPL  SI, $const_commandResize
	MOVQ  (DX), SI
	JEQ   resize
	MOVQ  heap_calloc(DI), AX
	MOVL  $1, DI
	JMP   allocate

resize:
	MOVQ heap_realloc(DI), AX
	MOVQ (BX), DI

allocate:
	CALL_AX
	TESTQ AX, AX
	JNE   store
	MOVL  $const_statusExhausted, AX
	JMP   done

free:
	MOVQ heap_free(DI), AX
	MOVQ (BX), DI
	CALL_AX
	XORL AX, AX

store:
	MOVQ AX, (BX)
	XORL AX, AX

done:
	POPQ BX
	RET

TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET
