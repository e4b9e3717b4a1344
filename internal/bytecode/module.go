// Package bytecode reads, verifies and decodes IREE VM modules, for the interpreter and for the VMVX compiler.
//
// A function has two banks of registers. Slots are 32 bits wide, and a 64-bit value takes an even slot and the next.
// Ref registers hold counted objects. Every register, index and target of a decoded function is in range.
package bytecode

import "unsafe"

// Module is a verified module. It does not change, except that a compiler may set each function's Native before use.
type Module struct {
	Name         string
	Version      uint32
	Major, Minor int
	Attributes   map[string]string
	Types        []Type
	Dependencies []Dependency
	Imports      []Import
	Exports      []Export
	Functions    []*Function
	Rodata       []Rodata
	GlobalBytes  int
	GlobalRefs   int
	// Untrusted is set if the module was read from an [Untrusted] file.
	Untrusted bool

	flatBuffer []byte
}

// Type is an entry of the type table.
type Type struct {
	// Text is as the file has it: "i8", "!vm.list<i32>".
	Text string
	// Kind is a signature's letter, or 0 for the type that takes anything.
	Kind byte
	// Bits is the width of a number, and Ref the name of a ref type: "vm.list".
	Bits int
	Ref  string
}

// Dependency is a module that this one needs.
type Dependency struct {
	Name           string
	MinimumVersion uint32
	Optional       bool
}

// Import is a function of another module.
type Import struct {
	Name      string
	Signature Signature
	Optional  bool
}

// Export is a function's public name.
type Export struct {
	Name     string
	Function *Function
}

// Rodata is a constant's place in the file. Inline has its bytes unless it is External.
type Rodata struct {
	Offset, Length int64
	External       bool
	Inline         []byte
}

// Function is decoded code.
type Function struct {
	Module     *Module
	Index      int
	Name       string
	Signature  Signature
	Attributes map[string]string

	// Parameters are the registers in which the arguments arrive.
	Parameters []Operand
	// Slots and Refs are the sizes of the banks. Values is the most arguments and results of any one call.
	Slots, Refs, Values int

	Code []Instruction
	// Offsets has each instruction's offset in the function's bytecode, and Blocks the first instruction of each block.
	Offsets []uint32
	Blocks  []uint32
	Edges   []Edge
	Calls   []CallSite
	Lists   [][]Operand
	Strings []string

	Native *Native
}

// Instruction is an operation and its operands, which [Op.Layout] describes.
type Instruction struct {
	Op  Op
	Dst uint16
	Arg [5]uint16
	// Moved has bit n set if Arg[n] is a ref at its last use.
	Moved uint16
	X, Y  uint32
}

// Constant returns the bits of a constant.
func (in *Instruction) Constant() uint64 { return uint64(in.Y)<<32 | uint64(in.X) }

// Class is the kind of register that an operand is in.
type Class uint8

// The classes. A Count is no register: it is the number of tuples in a variadic group.
const (
	Narrow Class = iota
	Wide
	Ref
	Count
)

// ClassOf returns the class for a signature's letter.
func ClassOf(letter byte) Class {
	switch letter {
	case 'I', 'F':
		return Wide
	case 'r':
		return Ref
	}
	return Narrow
}

// Operand is an entry in a list of registers. Move marks a ref's last use.
type Operand struct {
	Index uint16
	Class Class
	Move  bool
}

// Edge is a jump to the instruction Target, after moves that apply one by one.
type Edge struct {
	Target    uint32
	MovesRefs bool
	Moves     []Move
}

// Move copies one register to another of its class.
type Move struct {
	From Operand
	To   uint16
}

// CallSite is what a call passes and where it goes on.
type CallSite struct {
	// Callee indexes the module's Imports or its Functions.
	Callee        int
	Import        bool
	Args, Results []Operand
	// ByClass has Args again, and Moved the ref registers among them that are at their last use.
	ByClass [4][]Passed
	Moved   []uint16
	// Next is the instruction that follows the call's return.
	Next uint32
}

// Passed is the operand with an Index that is a call's argument number Arg.
type Passed struct {
	Arg   uint32
	Index uint16
}

// Native is machine code for parts of a function. It works on the interpreter's own slots, and changes no ref.
type Native struct {
	// Entries has, for each instruction, the address at which machine code can take over, or 0.
	Entries []uintptr
	// Accesses lists the ways in which the code uses buffers.
	Accesses []Access
	// Run takes a view for each of Accesses, runs for a bounded time, and returns the first instruction that it did not
	// perform. That is also how it reports a fault: the interpreter performs the instruction and finds the error.
	Run func(entry uintptr, slots unsafe.Pointer, views *View) int
}

// Access is loading or storing elements of 1<<Shift bytes, in the buffer that a ref register holds.
type Access struct {
	Register uint16
	Shift    uint8
	Stores   bool
}

// View is a buffer as machine code sees it. Count is how many elements an access may reach.
type View struct {
	Data  unsafe.Pointer
	Count uint64
}
