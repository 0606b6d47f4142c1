//go:build !purego

#include "textflag.h"

#define SPLAT(char, X, Y) \
	MOVL         $char, AX \
	VMOVD        AX, X     \
	VPBROADCASTB X, Y

// As signed bytes, control characters and all beyond ASCII are less than a space.
#define MARK32(from, to) \
	VMOVDQU   from(SI), Y3 \
	VPCMPEQB  Y3, Y0, Y4   \
	VPCMPEQB  Y3, Y1, Y5   \
	VPCMPGTB  Y3, Y2, Y3   \
	VPOR      Y4, Y5, Y4   \
	VPOR      Y3, Y4, Y3   \
	VPMOVMSKB Y3, AX       \
	MOVL      AX, to(DI)

// func markAVX2(marks, text []byte)
TEXT ·markAVX2(SB), NOSPLIT, $0-48
	MOVQ marks_base+0(FP), DI
	MOVQ text_base+24(FP), SI
	MOVQ text_len+32(FP), CX
	SPLAT(0x22, X0, Y0) // quote
	SPLAT(0x5c, X1, Y1) // backslash
	SPLAT(0x20, X2, Y2) // space
	JMP  next

block:
	MARK32(0, 0)
	MARK32(32, 4)
	ADDQ $64, SI
	ADDQ $8, DI

next:
	SUBQ $64, CX
	JGE  block
	VZEROUPPER
	RET

// func matchedAVX2(low, high, text *byte, size int) int
TEXT ·matchedAVX2(SB), NOSPLIT, $0-40
	MOVQ low+0(FP), DI
	MOVQ high+8(FP), DX
	MOVQ text+16(FP), SI
	MOVQ size+24(FP), CX
	SPLAT(0x22, X0, Y0) // quote
	SPLAT(0x5c, X1, Y1) // backslash
	XORQ BX, BX

block:
	VMOVDQU   (SI)(BX*1), Y3
	VPCMPEQB  Y3, Y0, Y4
	VPCMPEQB  Y3, Y1, Y5
	VPOR      Y4, Y5, Y4
	VPCMPGTB  (DX)(BX*1), Y3, Y5
	VPOR      Y4, Y5, Y4         // a quote, a backslash, or above the high
	VPCMPGTB  (DI)(BX*1), Y3, Y5
	VPANDN    Y5, Y4, Y4         // none of those, and above the low
	VPCMPEQB  (DI)(BX*1), Y3, Y5
	VPOR      Y4, Y5, Y4
	VPMOVMSKB Y4, AX
	INCL      AX
	JNZ       differs
	ADDQ      $32, BX
	CMPQ      BX, CX
	JLT       block
	JMP       done

differs:
	TZCNTL AX, AX
	ADDQ   AX, BX

done:
	MOVQ BX, ret+32(FP)
	VZEROUPPER
	RET
