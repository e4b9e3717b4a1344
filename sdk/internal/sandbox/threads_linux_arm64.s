#include "textflag.h"

#define SYS_rt_sigreturn 139
#define SYS_prctl 167
#define SYS_landlock_restrict_self 446
#define PR_SET_NO_NEW_PRIVS 38

GLOBL ·handlerAddress(SB), NOPTR|RODATA, $8
DATA ·handlerAddress(SB)/8, $handler<>(SB)
GLOBL ·restorerAddress(SB), NOPTR|RODATA, $8
DATA ·restorerAddress(SB)/8, $restorer<>(SB)

// The kernel restores every register after a handler. If the first call fails, so does the second.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVD $PR_SET_NO_NEW_PRIVS, R0
	MOVD $1, R1
	MOVD ZR, R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD $SYS_prctl, R8
	SVC
	MOVD ·handlerRuleset(SB), R0
	MOVD ZR, R1
	MOVD $SYS_landlock_restrict_self, R8
	SVC
	MOVD $·handlerResult(SB), R1
	STLR R0, (R1)
	RET

TEXT restorer<>(SB), NOSPLIT|NOFRAME, $0
	MOVD $SYS_rt_sigreturn, R8
	SVC
	RET
