package bytecodetest

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/bytecode"
)

// AnyType is the index of the type that takes anything, in a [Writer]'s module.
const AnyType = uint32(0)

// Writer writes a module, one function after another. Each value gets a register of its own.
type Writer struct {
	Code
	Module Module

	slots, refs int
}

// Group is the flattened tuples of a variadic argument.
type Group []int

// Function ends a function that takes nothing and returns refs.
func (w *Writer) Function(name string, results ...int) {
	w.Op(bytecode.Return, List(results))
	w.Module.Functions = append(w.Module.Functions, Function{Name: name, Signature: "0v_" + strings.Repeat("r", len(results)), Code: w.Code})
	*w = Writer{Module: w.Module}
}

// File returns the bytes of the module.
func (w *Writer) File() []byte {
	w.Module.Types = []string{"!vm.opaque"}
	w.Module.GlobalRefs = 1
	return w.Module.File()
}

// Op is [Code.Op], and starts the first block if need be.
func (w *Writer) Op(op bytecode.Op, fields ...any) {
	if len(w.Code) == 0 {
		w.Block()
	}
	w.Code.Op(op, fields...)
}

// Number adds an instruction whose last field is a new register for a number, and returns that.
func (w *Writer) Number(op bytecode.Op, fields ...any) int {
	register := w.newSlot()
	w.Op(op, append(fields, register)...)
	return register
}

// Ref is [Writer.Number] for a ref.
func (w *Writer) Ref(op bytecode.Op, fields ...any) int {
	register := w.newRef()
	w.Op(op, append(fields, register)...)
	return register
}

func (w *Writer) newSlot() int {
	w.slots += 2
	return w.slots - 2
}

func (w *Writer) newRef() int {
	w.refs++
	return Ref | (w.refs - 1)
}

// Const returns a register that holds n, both as an i32 and as an i64.
func (w *Writer) Const(n int) int { return w.Number(bytecode.ConstI64, uint64(n)) }

// Null returns a register that holds a null ref.
func (w *Writer) Null() int { return w.Ref(bytecode.ConstRefZero) }

// Zeros returns a new buffer.
func (w *Writer) Zeros(size int) int { return w.Ref(bytecode.BufferAlloc, w.Const(size), w.Const(0)) }

// Text returns a new buffer that holds text.
func (w *Writer) Text(text string) int {
	buffer := w.Zeros(len(text))
	for i, letter := range []byte(text) {
		w.Op(bytecode.BufferStoreI8, buffer, w.Const(i), w.Const(int(letter)))
	}
	return buffer
}

// List returns a new list of size items.
func (w *Writer) List(size int) int {
	list := w.Ref(bytecode.ListAlloc, AnyType, w.Const(0))
	w.Op(bytecode.ListResize, list, w.Const(size))
	return list
}

// Repeat runs what body writes count times, which must be at least once. body is given the register that counts.
func (w *Writer) Repeat(count int, body func(index int)) {
	index, one, end := w.Const(0), w.Const(1), w.Const(count)
	w.Op(bytecode.Branch)
	w.EdgeToNext(nil)
	top := len(w.Code) - 1
	body(index)
	w.Op(bytecode.AddI32, index, one, index)
	w.Op(bytecode.CondBranch, w.Number(bytecode.CmpLTI32S, index, end), Edge{Target: top})
	w.EdgeToNext(nil)
}

// EdgeToNext ends a branch with an edge to a new block.
func (w *Writer) EdgeToNext(moves []int) {
	target := len(w.Code)
	w.Field(Edge{Moves: moves})
	next := w.Block()
	binary.LittleEndian.PutUint32(w.Code[target:], uint32(next))
}

// Keep returns a new list of what item makes, count times.
func (w *Writer) Keep(count int, item func() int) int {
	list := w.List(count)
	w.Repeat(count, func(index int) { w.Op(bytecode.ListSetRef, list, index, item()) })
	return list
}

// Call calls an import, and returns its first result, if any. An argument is a register, or a [Group].
func (w *Writer) Call(name, signature string, args ...any) int {
	parsed, err := bytecode.ParseSignature(signature)
	if err != nil {
		panic(err)
	}
	imported := bytecode.Import{Name: name, Signature: parsed}
	if !slices.Contains(w.Module.Imports, imported) {
		w.Module.Imports = append(w.Module.Imports, imported)
	}
	var results List
	for _, letter := range parsed.Results {
		if letter == 'r' {
			results = append(results, w.newRef())
		} else {
			results = append(results, w.newSlot())
		}
	}
	sizes, operands := flatten(parsed.Args, args)
	w.Op(bytecode.CallVariadic, Import|uint32(slices.Index(w.Module.Imports, imported)), sizes, operands, results)
	return append(results, 0)[0]
}

func flatten(letters string, args []any) (sizes, operands List) {
	for _, arg := range args {
		group, isGroup := arg.(Group)
		if !isGroup {
			sizes = append(sizes, 1)
			operands = append(operands, arg.(int))
			continue
		}
		_, letters, _ = strings.Cut(letters, "C")
		sizes = append(sizes, len(group)/strings.Index(letters, "D"))
		operands = append(operands, group...)
	}
	return sizes, operands
}
