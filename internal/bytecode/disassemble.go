package bytecode

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// Disassemble writes the module as text, in the notation of iree-dump-module.
func (m *Module) Disassemble(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "vm.module @%s version %d\n", m.Name, m.Version)
	for _, t := range m.Types {
		fmt.Fprintf(out, "vm.type %s\n", t.Text)
	}
	for _, imported := range m.Imports {
		optional := ""
		if imported.Optional {
			optional = "optional "
		}
		fmt.Fprintf(out, "vm.import %s@%s cconv %q\n", optional, imported.Name, imported.Signature)
	}
	for i, rodata := range m.Rodata {
		fmt.Fprintf(out, "vm.rodata[%d]  // %db at file offset %d\n", i, rodata.Length, rodata.Offset)
	}
	for _, export := range m.Exports {
		fmt.Fprintf(out, "vm.export @%s = @%s\n", export.Name, export.Function.Name)
	}
	for _, f := range m.Functions {
		f.disassemble(out)
	}
	return out.Flush()
}

func (f *Function) disassemble(out io.Writer) {
	parameters := make([]string, len(f.Parameters))
	for i, parameter := range f.Parameters {
		parameters[i] = registerName(parameter) + ": " + word(f.Signature.Args[i])
	}
	fmt.Fprintf(out, "\nvm.func @%s(%s) -> (%s) {\n", f.Name, strings.Join(parameters, ", "), words(f.Signature.Results))
	block := 0
	for pc := range f.Code {
		if block < len(f.Blocks) && int(f.Blocks[block]) == pc {
			fmt.Fprintf(out, "^bb%d:\n", block)
			block++
		}
		fmt.Fprintf(out, "  %s\n", f.Format(pc, nil))
	}
	fmt.Fprintln(out, "}")
}

// Format returns one instruction as text. If show is not nil, it gives the value to print after each register that is
// read; letter is the value's type.
func (f *Function) Format(pc int, show func(register Operand, letter byte) string) string {
	p := printer{f, show}
	in := &f.Code[pc]
	if site := f.Site(in); site != nil {
		return p.call(in.Op, site)
	}
	text := "vm." + in.Op.Name()
	if result, ok := in.Result(); ok {
		text = registerName(result) + " = " + text
	}
	if operands := p.operands(in); operands != "" {
		text += " " + operands
	}
	return text
}

type printer struct {
	f    *Function
	show func(Operand, byte) string
}

func registerName(o Operand) string {
	switch {
	case o.Class == Wide:
		return fmt.Sprintf("%%i%d:%d", o.Index, o.Index+1)
	case o.Class == Ref && o.Move:
		return fmt.Sprintf("%%R%d", o.Index)
	case o.Class == Ref:
		return fmt.Sprintf("%%r%d", o.Index)
	}
	return fmt.Sprintf("%%i%d", o.Index)
}

func (p printer) value(o Operand, letter byte) string {
	if p.show == nil {
		return registerName(o)
	}
	return registerName(o) + "(" + p.show(o, letter) + ")"
}

// untyped is for a register whose type the instruction does not give. A number is shown as an integer.
func (p printer) untyped(o Operand) string {
	letters := [...]byte{Narrow: 'i', Wide: 'I', Ref: 'r'}
	return p.value(o, letters[o.Class])
}

func list(operands []Operand, format func(Operand) string) string {
	var texts []string
	for _, o := range operands {
		if o.Class != Count {
			texts = append(texts, format(o))
		}
	}
	return strings.Join(texts, ", ")
}

func (p printer) label(target uint32) string {
	block, _ := slices.BinarySearch(p.f.Blocks, target)
	return fmt.Sprintf("^bb%d", block)
}

func (p printer) edge(index uint32) string {
	edge := p.f.Edges[index]
	moves := make([]string, len(edge.Moves))
	for i, move := range edge.Moves {
		moves[i] = p.untyped(move.From) + "->" + registerName(Operand{Index: move.To, Class: move.From.Class})
	}
	return p.label(edge.Target) + "(" + strings.Join(moves, ", ") + ")"
}

func (p printer) call(op Op, site *CallSite) string {
	m := p.f.Module
	text := "vm." + op.Name() + " @"
	if site.Import {
		text += m.Imports[site.Callee].Name
	} else {
		text += m.Functions[site.Callee].Name
	}
	text += "(" + list(site.Args, p.untyped) + ")"
	results := list(site.Results, registerName)
	switch {
	case op.EndsBlock():
		return text + " -> " + p.label(site.Next) + "(" + results + ")"
	case results != "":
		return results + " = " + text
	}
	return text
}

// fields returns the text of each field but the result, with a type apart.
func (p printer) fields(in *Instruction) (fields []string, typeName string) {
	f := p.f
	m := f.Module
	layout, _, _ := strings.Cut(in.Op.Layout(), ">")
	registers := f.Reads(in)
	edge := in.X
	for i := range len(layout) {
		text := ""
		switch letter := layout[i]; letter {
		case 'i', 'I', 'f', 'F', 'r':
			text = p.value(registers[0], letter)
			registers = registers[1:]
		case 'k', 'K':
			text = constant(in)
		case 'g', 'G':
			text = fmt.Sprintf(".rwdata[%d]", in.X)
		case 'n':
			text = fmt.Sprintf(".refs[%d]", in.X)
		case 'd':
			text = fmt.Sprintf("%d  // %db", in.X, m.Rodata[in.X].Length)
		case 'm':
			text = "@" + m.Imports[in.X].Name
		case 's':
			text = fmt.Sprintf("%q", f.Strings[in.Y])
		case 'l', 'a', 'x':
			text = list(registers, p.untyped)
		case 'e':
			text = p.edge(edge)
			edge = in.Y
		case 'b':
			cases := []string{"default: " + p.edge(in.X)}
			for n := range in.Y {
				cases = append(cases, fmt.Sprintf("%d: %s", n, p.edge(in.X+1+n)))
			}
			text = strings.Join(cases, ", ")
		case 't':
			typeName = m.Types[in.Y].Text
			continue
		}
		fields = append(fields, text)
	}
	return fields, typeName
}

func (p printer) operands(in *Instruction) string {
	fields, typeName := p.fields(in)
	name := in.Op.Name()
	separator := " : "
	if strings.Contains(name, ".store.") { // The value comes first.
		last := len(fields) - 1
		fields = append([]string{fields[last]}, fields[:last]...)
	}
	text := strings.Join(fields, ", ")
	switch {
	case strings.HasPrefix(name, "select."):
		text = fields[0] + " ? " + fields[1] + " : " + fields[2]
		separator = " -> "
	case strings.HasPrefix(name, "switch."):
		text = fields[0] + "[" + fields[2] + "] else " + fields[1]
	case in.Op == BranchTable:
		text = fields[0] + " { " + fields[1] + " }"
	case in.Op == CastAnyRef:
		separator = " : !vm.ref<?> -> "
	case in.Op == ListAlloc:
		typeName = "!vm.list<" + typeName + ">"
	}
	if typeName != "" {
		text += separator + typeName
	}
	return text
}

func constant(in *Instruction) string {
	switch in.Op {
	case ConstI32:
		return fmt.Sprintf("%d  // 0x%08X", int32(in.X), in.X)
	case ConstI64:
		return fmt.Sprintf("%d  // 0x%016X", int64(in.Constant()), in.Constant())
	case ConstF32:
		return fmt.Sprint(math.Float32frombits(in.X))
	}
	return fmt.Sprint(math.Float64frombits(in.Constant()))
}
