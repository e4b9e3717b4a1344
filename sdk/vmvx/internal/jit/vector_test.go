package jit_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core/vm"
	bc "github.com/ireerun/ireerun/internal/bytecode"
	bt "github.com/ireerun/ireerun/internal/bytecode/bytecodetest"
	"github.com/ireerun/ireerun/sdk/vmvx/internal/jit"
)

// The slots of an elementwise program. The first five are its arguments, before two buffers.
const (
	counter, limit, step, base, factor = 0, 2, 4, 6, 8
	more, index, floats                = 9, 10, 12
)

// elementwise returns a loop around a body, which returns its counter and one more slot.
func elementwise(body bt.Code, returned int) []byte {
	build := func(end int) bt.Code {
		var code bt.Code
		code.Block()
		code.Op(bc.CmpLTI64S, counter, limit, more)
		code.Op(bc.CondBranch, more, bt.Edge{Target: 24}, bt.Edge{Target: end})
		code.Block()
		code = append(code, body...)
		code.Op(bc.AddI64, counter, step, counter)
		code.Op(bc.Branch, bt.Edge{})
		return code
	}
	code := build(len(build(0)))
	code.Block()
	code.Op(bc.Return, bt.List{counter, returned})
	return bt.Module{Functions: []bt.Function{{Name: "main", Signature: "0IIIIfrr_If", Code: code}}}.File()
}

func isVectorized(t *testing.T, file []byte) bool {
	module, err := vm.Load(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		t.Fatal(err)
	}
	vzeroupper := []byte{0xC5, 0xF8, 0x77} // Only a vector loop has this instruction.
	return bytes.Contains(jit.Code(bc.Decoded(module)), vzeroupper)
}

// randomBody mostly writes what can be vectorized, and now and then something that must not be.
func randomBody(random *rand.Rand) bt.Code {
	pick := func(choices ...int) int { return choices[random.IntN(len(choices))] }
	rarely := func(usual, other int) int { return pick(append(slices.Repeat([]int{usual}, 30), other)...) }
	var body bt.Code
	known := []int{factor}
	place := func() (buffer, at int) {
		switch pick(0, 1, 2, 3) {
		case 0:
			body.Op(bc.AddI64, rarely(base, counter), counter, index)
		case 1:
			body.Op(bc.SubI64, rarely(counter, limit), rarely(base, counter), index)
		case 2:
			body.Op(bc.FMAI64, rarely(base, counter), step, rarely(counter, base), index)
		default:
			return bt.Ref | pick(0, 1), rarely(counter, index)
		}
		return bt.Ref | pick(0, 1), index
	}
	for n := range 1 + random.IntN(8) {
		result := rarely(floats+pick(0, 1, 2, 3), pick(factor, index+1))
		if n == 0 || pick(0, 1, 2, 3) == 0 {
			buffer, at := place()
			body.Op(bc.BufferLoadF32, buffer, at, result)
		} else {
			ops := []bc.Op{
				bc.AddF32, bc.SubF32, bc.MulF32, bc.DivF32, bc.MinF32, bc.MaxF32, bc.FMAF32, bc.SqrtF32, bc.AbsF32, bc.NegF32,
			}
			op := ops[random.IntN(len(ops))]
			var fields []any
			for range len(op.Layout()) - 2 {
				fields = append(fields, rarely(pick(known...), floats))
			}
			body.Op(op, append(fields, result)...)
		}
		known = append(known, result)
	}
	buffer, at := place()
	body.Op(bc.BufferStoreF32, buffer, at, known[len(known)-1])
	return body
}

func TestElementwiseLoopsMatchTheInterpreter(t *testing.T) {
	requireSupport(t)
	const programs = 1500
	random := rand.New(rand.NewPCG(1, 2))
	vectorized := 0
	pick := func(choices ...int) vm.Value { return vm.Value{Bits: uint64(choices[random.IntN(len(choices))])} }
	for program := range programs {
		file := elementwise(randomBody(random), int(pick(factor, factor, factor, factor, floats).Bits))
		if isVectorized(t, file) {
			vectorized++
		}
		numbers := []vm.Value{
			pick(0, 0, 3, 9, -2),                          // counter
			pick(7, 8, 24, 33, 40, 45, -1, math.MaxInt64), // limit
			pick(1, 1, 1, 2),                              // step
			pick(0, 0, 1, 2, 7, 8, -1),                    // base
			{Bits: uint64(math.Float32bits(1.5))},         // factor
		}
		second := 4 * pick(0, 0, 1, 7, 8, 48, 48, 48).Bits // The two buffers may overlap.
		var outcomes [2]string
		for i := range outcomes {
			var memory []byte
			for at := range 100 {
				memory = binary.LittleEndian.AppendUint32(memory, math.Float32bits(float32(at*37%101-20)/8))
			}
			args := slices.Concat(numbers, []vm.Value{
				{Ref: vm.NewBuffer(memory[:4*41], true)},
				{Ref: vm.NewBuffer(memory[second:][:4*47], true)},
			})
			call, free := load(t, file, i == 1)
			results, err := call(&vm.Thread{}, args)
			values := make([]float32, len(memory)/4) // As text, every NaN is the same.
			_, _ = binary.Decode(memory, binary.LittleEndian, values)
			outcomes[i] = fmt.Sprint(err, results[0], math.Float32frombits(uint32(results[1].Bits)), values, free())
		}
		if outcomes[0] != outcomes[1] {
			t.Fatalf("program %d\ninterpreted: %s\ncompiled: %s", program, outcomes[0], outcomes[1])
		}
	}
	if vectorized < programs/4 {
		t.Errorf("only %d of %d programs were vectorized", vectorized, programs)
	}
}

func TestExpIsWithinOneUnitAndTheSameInEveryLane(t *testing.T) {
	requireSupport(t)
	var body bt.Code
	body.Op(bc.BufferLoadF32, bt.Ref, counter, floats)
	body.Op(bc.ExpF32, floats, floats)
	body.Op(bc.BufferStoreF32, bt.Ref|1, counter, floats)
	file := elementwise(body, factor)
	call, free := load(t, file, true)
	defer func() { _ = free() }()
	const count = 1 << 18
	in := make([]byte, 0, 4*count)
	vector := make([]byte, 4*count)
	scalar := make([]byte, 4*count)
	for i := range uint32(count) {
		in = binary.LittleEndian.AppendUint32(in, i*16_381)
	}
	run := func(out []byte, first, step uint64) {
		args := []vm.Value{
			{Bits: first}, {Bits: count}, {Bits: step}, {}, {},
			{Ref: vm.NewBuffer(in, false)}, {Ref: vm.NewBuffer(out, true)},
		}
		if _, err := call(&vm.Thread{}, args); err != nil {
			t.Fatal(err)
		}
	}
	run(vector, 0, 1)
	run(scalar, 0, 2)
	run(scalar, 1, 2)
	if !isVectorized(t, file) || !bytes.Equal(vector, scalar) {
		t.Error("the loop has no vector form, or that differs")
	}
	for at := 0; at < len(in); at += 4 {
		x := math.Float32frombits(binary.LittleEndian.Uint32(in[at:]))
		got := binary.LittleEndian.Uint32(vector[at:])
		want := math.Exp(float64(x))
		distance := int64(got) - int64(math.Float32bits(float32(want)))
		bothNaN := math.IsNaN(want) && math.IsNaN(float64(math.Float32frombits(got)))
		if !bothNaN && max(distance, -distance) > 1 {
			t.Fatalf("exp(%g) = %g, want %g", x, math.Float32frombits(got), want)
		}
	}
}
