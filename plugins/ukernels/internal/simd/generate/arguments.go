package main

import (
	"log"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // avo is designed for it.
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// takes starts a function with one argument, a struct of ../arguments.go that it may change.
func (t target) takes(name, argument string) {
	TEXT(name+t.suffix, 0, "func(a "+argument+")")
}

func field(name string) operand.Mem { return must(Param("a").Field(name).Resolve()).Addr }

func load(from operand.Op) reg.GPVirtual {
	r := GP64()
	MOVQ(from, r)
	return r
}

func loadField(name string) reg.GPVirtual { return load(field(name)) }

// addField adds one field, so many times, to another.
func addField(to, from string, times int) {
	amount := loadField(from)
	if times != 1 {
		IMUL3Q(operand.U32(times), amount, amount)
	}
	ADDQ(amount, field(to))
}

func (t target) broadcast(from operand.Op) vector {
	v := t.vector()
	VBROADCASTSS(from, v)
	return v
}

// setControl writes the function that swaps the floating-point control word.
func setControl() {
	TEXT("setControl", NOSPLIT, "func(word uint32) uint32")
	VSTMXCSR(must(ReturnIndex(0).Resolve()).Addr)
	VLDMXCSR(must(Param("word").Resolve()).Addr)
	RET()
}
