package jit_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ireerun/ireerun/core/vm"
	bc "github.com/ireerun/ireerun/internal/bytecode"
	bt "github.com/ireerun/ireerun/internal/bytecode/bytecodetest"
	"github.com/ireerun/ireerun/sdk/vmvx/internal/jit"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "150")
	os.Exit(m.Run())
}

type fataler interface{ Fatal(...any) }

// load returns a function that calls the module's main, interpreted or compiled.
func load(t fataler, file []byte, compiled bool) (call func(*vm.Thread, []vm.Value) ([]vm.Value, error), free func() error) {
	module, err := vm.Load(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		t.Fatal(err)
	}
	code := bc.Decoded(module)
	free = func() error { return nil }
	if compiled {
		free, err = jit.Compile(code)
		if err != nil || code.Functions[0].Native == nil {
			t.Fatal("not compiled: ", err)
		}
	}
	instance, err := vm.Link(module)
	if err != nil {
		t.Fatal(err)
	}
	return func(thread *vm.Thread, args []vm.Value) ([]vm.Value, error) {
		results := make([]vm.Value, len(code.Functions[0].Signature.Results))
		return results, instance.Call(thread, module.Export("main"), args, results)
	}, free
}

func requireSupport(t *testing.T) {
	if !jit.Supported() {
		t.Skip("machine code needs Linux on x86-64 with AVX2, FMA and BMI2")
	}
}

// The test programs take this many i64s, then two buffers, and return the i64s.
const words = 12

// loop wraps a body in a loop that runs the given number of times, with moves on its backward edge.
func loop(times uint32, body bt.Code, moves []int) []byte {
	const left, one = 2 * words, 2*words + 1
	var code bt.Code
	code.Block()
	code.Op(bc.ConstI32, times, left)
	code.Op(bc.ConstI32, uint32(1), one)
	code.Op(bc.Branch, bt.Edge{Target: 22})
	start := code.Block()
	code = append(code, body...)
	code.Op(bc.SubI32, left, one, left)
	ending := func(end int) bt.Code {
		ended := slices.Clone(code)
		ended.Op(bc.CondBranch, left, bt.Edge{Target: start, Moves: moves}, bt.Edge{Target: end, Moves: moves})
		return ended
	}
	code = ending(len(ending(0)))
	return finish(code)
}

// finish adds a last block, which returns.
func finish(code bt.Code) []byte {
	code.Block()
	var results bt.List
	for i := range words {
		results = append(results, 2*i)
	}
	code.Op(bc.Return, results)
	wide := strings.Repeat("I", words)
	return bt.Module{Functions: []bt.Function{{Name: "main", Signature: "0" + wide + "rr_" + wide, Code: code}}}.File()
}

// plainOps returns the operations on numbers, and the loads and stores.
func plainOps() []bc.Op {
	ops := slices.DeleteFunc(bt.PlainOps(), func(op bc.Op) bool { return op == bc.ExpF32 }) // It is not exact.
	for op := range bc.OpCount {
		if name := op.Name(); strings.HasPrefix(name, "buffer.load.") || strings.HasPrefix(name, "buffer.store.") {
			ops = append(ops, op)
		}
	}
	return ops
}

var bits = sync.OnceValue(func() *rapid.Generator[uint64] {
	floats := []float64{
		0, math.Copysign(0, -1), 0.5, -1.5, 2.5, 3, 88.5, -103.9, 1e-40, 3e9, 1e19, math.Inf(1), math.Inf(-1), math.NaN(),
	}
	return rapid.OneOf(
		rapid.Uint64Range(0, 20),
		rapid.Uint64(),
		rapid.SampledFrom([]uint64{1 << 63, 1<<63 - 1, math.MaxUint64, 1<<63 | 1<<31, 1 << 32, math.MaxUint64 - 7}),
		rapid.Map(rapid.SampledFrom(floats), math.Float64bits),
		rapid.Map(rapid.SliceOfN(rapid.SampledFrom(floats), 2, 2), func(pair []float64) uint64 {
			return uint64(math.Float32bits(float32(pair[0])))<<32 | uint64(math.Float32bits(float32(pair[1])))
		}))
})

// addRandom adds op with random operands.
func addRandom(t *rapid.T, code *bt.Code, op bc.Op) {
	var fields []any
	for _, letter := range strings.ReplaceAll(op.Layout(), ">", "") {
		switch letter {
		case 'i', 'f':
			fields = append(fields, rapid.IntRange(0, 2*words-1).Draw(t, "slot"))
		case 'I', 'F':
			fields = append(fields, 2*rapid.IntRange(0, words-1).Draw(t, "pair"))
		case 'r':
			fields = append(fields, bt.Ref|rapid.IntRange(0, 1).Draw(t, "buffer"))
		case 'k':
			fields = append(fields, uint32(bits().Draw(t, "constant")))
		case 'K':
			fields = append(fields, bits().Draw(t, "constant"))
		}
	}
	if op.Layout()[0] == 'r' && rapid.IntRange(0, 7).Draw(t, "wild") > 0 {
		code.Op(bc.ConstI64, rapid.Uint64Range(0, 2+bufferSize/op.ElementSize()).Draw(t, "index"), fields[1])
	}
	code.Op(op, fields...)
	if result := op.Layout()[len(op.Layout())-1]; (result == 'f' || result == 'F') && strings.Contains(op.Layout(), ">") {
		settleNaN(code, result == 'F', fields[len(fields)-1])
	}
}

// settleNaN replaces a NaN by zero, since which NaN an operation gives is not specified.
func settleNaN(code *bt.Code, double bool, result any) {
	const isNaN, zero = 2*words + 2, 2*words + 4
	if double {
		code.Op(bc.CmpNaNF64, result, isNaN)
		code.Op(bc.SelectF64, isNaN, zero, result, result)
	} else {
		code.Op(bc.CmpNaNF32, result, isNaN)
		code.Op(bc.SelectF32, isNaN, zero, result, result)
	}
}

const bufferSize = 203

// compare wants the same results, memory and error from a program when it is traced, which takes it an instruction at
// a time, when it is interpreted, and when it is compiled.
func compare(t *rapid.T, file []byte) {
	args := make([]vm.Value, words+2)
	for i := range words {
		args[i].Bits = bits().Draw(t, "argument")
	}
	secondWritable := rapid.IntRange(0, 3).Draw(t, "writable") > 0
	const traced, interpreted, compiled = 0, 1, 2
	var outcomes [3]string
	for way := range outcomes {
		memory := make([]byte, 2*bufferSize+16) // The gaps show a write past either end.
		for at := range memory {
			memory[at] = byte(at * 37)
		}
		args[words].Ref = vm.NewBuffer(memory[:bufferSize], true)
		args[words+1].Ref = vm.NewBuffer(memory[bufferSize+8:][:bufferSize], secondWritable)
		call, free := load(t, file, way == compiled)
		var thread vm.Thread
		if way == traced {
			thread.Trace = io.Discard
		}
		results, err := call(&thread, args)
		var numbers [words]uint64
		for at, result := range results {
			numbers[at] = result.Bits
		}
		outcomes[way] = fmt.Sprintf("%v\n%x\n%x", err, numbers, memory)
		if err := free(); err != nil {
			t.Fatal(err)
		}
	}
	if outcomes[traced] != outcomes[interpreted] || outcomes[traced] != outcomes[compiled] {
		t.Fatalf("traced: %s\ninterpreted: %s\ncompiled: %s", outcomes[traced], outcomes[interpreted], outcomes[compiled])
	}
}

func TestEachOperationMatchesTheInterpreter(t *testing.T) {
	requireSupport(t)
	ops := plainOps()
	for _, op := range ops {
		generator := rapid.Custom(func(t *rapid.T) bool {
			var body bt.Code
			addRandom(t, &body, op)
			compare(t, loop(1, body, nil))
			return true
		})
		t.Run(op.Name(), func(*testing.T) {
			for seed := range 25 {
				generator.Example(seed)
			}
		})
	}
}

func TestRandomProgramsMatchTheInterpreter(t *testing.T) {
	requireSupport(t)
	ops := plainOps()
	rapid.Check(t, func(t *rapid.T) {
		var body bt.Code
		for range rapid.IntRange(10, 60).Draw(t, "length") {
			// Rapid favours small numbers, so a hash spreads its choice over all the operations.
			hash := rapid.Uint64().Draw(t, "op") * 0x9E3779B97F4A7C15 >> 32
			addRandom(t, &body, ops[hash%uint64(len(ops))])
		}
		compare(t, loop(3, body, drawMoves(t)))
	})
}

func drawMoves(t *rapid.T) (moves []int) {
	for range rapid.SampledFrom([]int{0, 0, 1, 4}).Draw(t, "moves") {
		from := rapid.IntRange(0, 2*words-2).Draw(t, "from")
		to := rapid.IntRange(0, 2*words-2).Draw(t, "to")
		for half := range rapid.IntRange(1, 2).Draw(t, "halves") {
			moves = append(moves, from+half, to+half)
		}
	}
	return moves
}

// TestRandomBranchesMatchTheInterpreter makes blocks that jump forward, or back to a test of how often that happened.
func TestRandomBranchesMatchTheInterpreter(t *testing.T) {
	requireSupport(t)
	const rounds, one, limit, more = 2 * words, 2*words + 1, 2*words + 2, 2*words + 3 // Slots.
	const blocks = 7
	rapid.Check(t, func(t *rapid.T) {
		var code bt.Code
		starts := make([]int, blocks+1)
		targets := map[int]int{}

		edge := func(block int, moves []int) { // Its target is filled in below.
			targets[len(code)] = block
			code.Field(bt.Edge{Moves: moves})
		}
		onward := func(block int) {
			if next := rapid.IntRange(block+1, blocks).Draw(t, "target"); next < blocks {
				edge(next, drawMoves(t))
			} else {
				edge(1, drawMoves(t))
			}
		}
		code.Block()
		code.Op(bc.ConstI32, uint32(1), one)
		code.Op(bc.ConstI32, uint32(12), limit)
		code.Op(bc.Branch)
		edge(1, nil)
		starts[1] = code.Block()
		code.Op(bc.CmpLTI32S, rounds, limit, more)
		code.Op(bc.CondBranch, more)
		edge(2, nil)
		edge(blocks, drawMoves(t))
		for block := 2; block < blocks; block++ {
			starts[block] = code.Block()
			code.Op(bc.AddI32, rounds, one, rounds)
			code.Op(bc.FMAI32, block, rounds, block+1, block)
			if tested := rapid.SampledFrom([]int{-1, more, block}).Draw(t, "tested"); tested >= 0 {
				code.Op(bc.CmpLTI32U, block, block+2, more)
				code.Op(bc.CondBranch, tested)
				onward(block)
			} else {
				code.Op(bc.Branch)
			}
			if block < blocks-1 {
				onward(block)
			} else {
				edge(1, drawMoves(t))
			}
		}
		starts[blocks] = len(code)
		for at, block := range targets {
			binary.LittleEndian.PutUint32(code[at:], uint32(starts[block]))
		}
		compare(t, finish(code))
	})
}

func TestEndlessLoopsStop(t *testing.T) {
	requireSupport(t)
	for _, op := range []bc.Op{bc.NotI32, bc.TanhF32, bc.CtlzI32} { // Compiled, and left to the interpreter in two ways.
		var body bt.Code
		body.Op(op, 0, 0)
		body.Op(bc.ConstI32, uint32(2), 2*words)
		call, free := load(t, loop(1, body, nil), true)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		if _, err := call(&vm.Thread{Context: ctx}, make([]vm.Value, words+2)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", op.Name(), err)
		}
		cancel()
		_ = free()
	}
}
