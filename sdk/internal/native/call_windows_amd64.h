// What call_amd64.s needs on Windows, whose convention has the arguments in CX, DX, R8 and R9, wants 32 bytes of room
// above the return address, and also keeps DI, SI and X6 to X15 across a call.

// Offsets in the thread's block, which says where its stack is. Windows' own fibers switch the same four.
#define THREAD_BLOCK    0x30(GS)
#define STACK_BASE      0x08
#define STACK_LIMIT     0x10
#define STACK_BOTTOM    0x1478
#define STACK_GUARANTEE 0x1748

#define CALL_AX CALL callEither<>(SB)
#define JUMP_AX JMP callEither<>(SB)

// ENTER_STACK tells Windows of the stack in the frame at DI, and pushes what LEAVE_STACK needs. Both spoil CX.
#define ENTER_STACK \
	MOVQ  THREAD_BLOCK, CX;       \
	PUSHQ STACK_BASE(CX);         \
	PUSHQ STACK_LIMIT(CX);        \
	PUSHQ STACK_BOTTOM(CX);       \
	PUSHQ STACK_GUARANTEE(CX);    \
	MOVQ  frame_top(DI), AX;      \
	MOVQ  AX, STACK_BASE(CX);     \
	MOVQ  frame_limit(DI), AX;    \
	MOVQ  AX, STACK_LIMIT(CX);    \
	SUBQ  $const_overflowRoom+const_pageSize, AX; \
	MOVQ  AX, STACK_BOTTOM(CX);   \
	MOVL  $const_overflowRoom, STACK_GUARANTEE(CX)

#define LEAVE_STACK \
	MOVQ THREAD_BLOCK, CX;    \
	POPQ STACK_GUARANTEE(CX); \
	POPQ STACK_BOTTOM(CX);    \
	POPQ STACK_LIMIT(CX);     \
	POPQ STACK_BASE(CX)

EXPORT(·callSystemVAddress, callSystemV<>)
EXPORT(·windowsImportThunkAddress, windowsImportThunk<>)
EXPORT(·windowsAllocatorControlAddress, windowsAllocatorControl<>)
EXPORT(·onExceptionAddress, onException<>)

// callEither is called as a System V function of up to three arguments, and passes them to the function in AX.
TEXT callEither<>(SB), NOSPLIT|NOFRAME, $0
	BTRQ $63, AX
	JCS  systemV
	SUBQ $40, SP
	MOVQ DX, R8
	MOVQ SI, DX
	MOVQ DI, CX
	CALL AX
	ADDQ $40, SP
	RET

systemV:
	JMP AX

// fromWindows is called as a Windows function of up to four arguments, and passes them to the System V function in R10.
TEXT fromWindows<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ  DI
	PUSHQ  SI
	SUBQ   $168, SP
	MOVUPS X6, 0(SP)
	MOVUPS X7, 16(SP)
	MOVUPS X8, 32(SP)
	MOVUPS X9, 48(SP)
	MOVUPS X10, 64(SP)
	MOVUPS X11, 80(SP)
	MOVUPS X12, 96(SP)
	MOVUPS X13, 112(SP)
	MOVUPS X14, 128(SP)
	MOVUPS X15, 144(SP)
	MOVQ   CX, DI
	MOVQ   DX, SI
	MOVQ   R8, DX
	MOVQ   R9, CX
	CALL   R10
	MOVUPS 0(SP), X6
	MOVUPS 16(SP), X7
	MOVUPS 32(SP), X8
	MOVUPS 48(SP), X9
	MOVUPS 64(SP), X10
	MOVUPS 80(SP), X11
	MOVUPS 96(SP), X12
	MOVUPS 112(SP), X13
	MOVUPS 128(SP), X14
	MOVUPS 144(SP), X15
	ADDQ   $168, SP
	POPQ   SI
	POPQ   DI
	RET

// uintptr callSystemV(a, b, c, d, function)
TEXT callSystemV<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ 40(SP), R10
	JMP  fromWindows<>(SB)

TEXT windowsImportThunk<>(SB), NOSPLIT|NOFRAME, $0
	LEAQ importThunk<>(SB), R10
	JMP  fromWindows<>(SB)

TEXT windowsAllocatorControl<>(SB), NOSPLIT|NOFRAME, $0
	LEAQ allocatorControl<>(SB), R10
	JMP  fromWindows<>(SB)

// Offsets in an exception's record, and in its context.
#define EXCEPTION_CODE    0x00
#define EXCEPTION_ADDRESS 0x10
#define EXCEPTION_FIRST   0x20
#define EXCEPTION_SECOND  0x28
#define CONTEXT_SP        0x98

#define RECORD BX
#define REPORT R12

// long onException(pointers*) reports a fault on a kernel's stack and ends the process. It leaves any other alone.
TEXT onException<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ THREAD_BLOCK, AX
	CMPL STACK_GUARANTEE(AX), $const_overflowRoom
	JNE  pass
	MOVQ 0(CX), AX
	MOVL EXCEPTION_CODE(AX), AX
	SHRL $28, AX
	CMPL AX, $0xC              // Windows' own errors.
	JEQ  report
	CMPL AX, $0x8              // Its warnings, such as a breakpoint.
	JEQ  report

pass:
	XORL AX, AX
	RET

report:
	LEAQ  ·report(SB), REPORT
	MOVL  $1, AX
	XCHGL AX, faultReport_taken(REPORT)
	TESTL AX, AX
	JEQ   write

wait:
	PAUSE    // The thread that came first ends the process.
	JMP wait

write:
	MOVQ 0(CX), RECORD
	MOVQ 8(CX), SI
	SUBQ $56, SP
	LEAQ faultReport_text(REPORT), DI
	MOVL EXCEPTION_CODE(RECORD), AX
	CALL fillBlank<>(SB)
	MOVQ EXCEPTION_FIRST(RECORD), AX
	CALL fillBlank<>(SB)
	MOVQ EXCEPTION_SECOND(RECORD), AX
	CALL fillBlank<>(SB)
	MOVQ EXCEPTION_ADDRESS(RECORD), AX
	CALL fillBlank<>(SB)
	MOVQ EXCEPTION_ADDRESS(RECORD), AX
	CALL fillBlank<>(SB)
	MOVQ CONTEXT_SP(SI), AX
	CALL fillBlank<>(SB)

	MOVQ faultReport_stderr(REPORT), CX
	LEAQ faultReport_text(REPORT), DX
	MOVQ faultReport_length(REPORT), R8
	LEAQ 40(SP), R9
	MOVQ $0, 32(SP)
	MOVQ faultReport_writeFile(REPORT), AX
	CALL AX

	MOVQ $-1, CX                                  // This process.
	MOVL EXCEPTION_CODE(RECORD), DX
	MOVQ faultReport_terminateProcess(REPORT), AX
	CALL AX
	JMP  wait

// fillBlank writes AX in hexadecimal over the next run of underscores from DI on, and leaves DI after it.
TEXT fillBlank<>(SB), NOSPLIT|NOFRAME, $0
find:
	CMPB (DI), $'_'
	JEQ  digit
	INCQ DI
	JMP  find

digit:
	ROLQ $4, AX
	MOVL AX, CX
	ANDL $15, CX
	CMPL CX, $10
	JLT  store
	ADDL $('a'-'0'-10), CX

store:
	ADDL $'0', CX
	MOVB CX, (DI)
	INCQ DI
	CMPB (DI), $'_'
	JEQ  digit
	RET
