#include "textflag.h"

TEXT ·lines(SB), NOSPLIT, $0-16
	MOVQ start+0(FP), AX
	MOVQ bytes+8(FP), BX
	ADDQ AX, BX
	ANDQ $-64, AX

next:
	PREFETCHT0 (AX)
	ADDQ $64, AX
	CMPQ AX, BX
	JB   next
	RET

TEXT ·elements(SB), NOSPLIT, $0-32
	MOVQ start+0(FP), AX
	MOVQ size+8(FP), DX
	MOVQ indexes+16(FP), SI
	MOVQ count+24(FP), CX

next:
	MOVL       (SI), BX
	IMULQ      DX, BX
	PREFETCHT0 (AX)(BX*1)
	ADDQ       $4, SI
	DECQ       CX
	JNZ        next
	RET
