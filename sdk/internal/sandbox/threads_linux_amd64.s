#include "textflag.h"

#define SYS_rt_sigreturn 15
#define SYS_prctl 157
#define SYS_landlock_restrict_self 446
#define PR_SET_NO_NEW_PRIVS 38

GLOBL ·handlerAddress(SB), NOPTR|RODATA, $8
DATA ·handlerAddress(SB)/8, $handler<>(SB)
GLOBL ·restorerAddress(SB), NOPTR|RODATA, $8
DATA ·restorerAddress(SB)/8, $restorer<>(SB)

// The kernel restores every register after a handler. If the first call fails, so does the second.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVL $PR_SET_NO_NEW_PRIVS, DI
	MOVL $1, SI
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVL $SYS_prctl, AX
	SYSCALL
	MOVQ ·handlerRuleset(SB), DI
	XORL SI, SI
	MOVL $SYS_landlock_restrict_self, AX
	SYSCALL
	MOVQ AX, ·handlerResult(SB)
	RET

TEXT restorer<>(SB), NOSPLIT|NOFRAME, $0
	MOVL $SYS_rt_sigreturn, AX
	SYSCALL
	RET
