package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
)

var labelCount int

func newLabel(stem string) operand.LabelRef {
	labelCount++
	return operand.LabelRef(fmt.Sprintf("%s%d", stem, labelCount))
}

func place(label operand.LabelRef) { Label(string(label)) }

func compare(value operand.Op, with int) { CMPQ(value, operand.U32(with)) }

// unless runs body if the jump, which follows a comparison, is not taken.
func unless(jump func(operand.Op), body func()) {
	end := newLabel("skip")
	jump(end)
	body()
	place(end)
}

// ifSet runs body if a field is not 0.
func ifSet(name string, body func()) {
	compare(field(name), 0)
	unless(JE, body)
}

// repeat runs body, and takes step from the count, for as long as that has step left.
func repeat(count operand.Op, step int, body func()) {
	compare(count, step)
	unless(JL, func() {
		again := newLabel("again")
		place(again)
		body()
		SUBQ(operand.U32(step), count)
		if step == 1 {
			JG(again)
		} else {
			compare(count, step)
			JGE(again)
		}
	})
}
