// Package vm loads, verifies and runs the bytecode modules that IREE's compiler writes. It knows nothing of devices:
// those reach a module as the functions of a [NativeModule].
//
// [Load] reads a module, [Link] binds its imports and gives it globals, and [Instance.Call] runs a function on a
// [Thread]. Bytecode versions 15 to 17 are supported, which are those of the compilers from 3.1 to 3.14.
//
// # Limits
//
// A module is not trusted. Whatever passes one of these limits is an error:
//
//   - 1 GiB of tables and code, of which 32 MiB may be bytecode. Constants of 4 KiB or more do not count.
//   - 1,048,576 entries in any table, as many ref globals, and 64 MiB of other globals.
//   - 10,000 nested calls, with 32 MiB of registers among them.
//   - 1 GiB in all for the live buffers and lists that an instance's bytecode has allocated.
//
// A sandboxed runtime of package core holds its modules to lower limits.
package vm

import (
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// Embedded under these names, the handles let internal packages reach the decoded code with bytecode.Decoded.
type (
	moduleHandle = bytecode.Handle[*bytecode.Module]
	exportHandle = bytecode.Handle[*bytecode.Export]
)

// Module is verified code. It does not change, and is safe for many goroutines.
type Module struct {
	moduleHandle
	code          *bytecode.Module
	file          io.ReaderAt
	exports       []*Function
	byName        map[string]*Function
	rodata        []*Buffer
	programs      []*program // By function.
	writesGlobals func() bool
	// constantBytes is the size of the large constants that have been read from the file.
	constantBytes atomic.Int64
}

// Function is an export of a module.
type Function struct {
	exportHandle
	name string
	code *bytecode.Function
}

// Dependency is a module that another needs, at MinimumVersion or later.
type Dependency struct {
	Name           string
	MinimumVersion uint32
	Optional       bool
}

// Import is a function that a module needs. Name includes that of its module: "hal.fence.await".
// Signature is in the VM's notation, with "v" for an empty side: "0iICrD_i", "0v_i".
type Import struct {
	Name, Signature string
	Optional        bool
}

// Load reads and verifies the module in a file of size bytes. It copies the code and small constants.
// Large constants are read only by [Buffer.Bytes], so r must outlive the module.
func Load(r io.ReaderAt, size int64) (*Module, error) {
	if r == nil {
		return nil, status.Errorf(status.InvalidArgument, "the reader of the module is nil")
	}
	code, err := bytecode.Read(r, size)
	if err != nil {
		return nil, err
	}
	m := &Module{
		moduleHandle:  bytecode.NewHandle(code),
		code:          code,
		file:          r,
		byName:        make(map[string]*Function, len(code.Exports)),
		writesGlobals: sync.OnceValue(func() bool { return writesGlobals(code) }),
	}
	for i := range code.Exports {
		export := &code.Exports[i]
		f := &Function{exportHandle: bytecode.NewHandle(export), name: export.Name, code: export.Function}
		m.exports = append(m.exports, f)
		if m.byName[f.name] == nil {
			m.byName[f.name] = f
		}
	}
	for _, f := range code.Functions {
		m.programs = append(m.programs, lower(f))
	}
	for i := range code.Rodata {
		m.rodata = append(m.rodata, newRodata(m, &code.Rodata[i]))
	}
	return m, nil
}

// orEmpty lets a nil or zero module answer as one with nothing in it.
func (m *Module) orEmpty() *Module {
	if m.unset() {
		return &Module{code: new(bytecode.Module)}
	}
	return m
}

func (m *Module) unset() bool { return m == nil || m.code == nil }

// has reports whether fn is an export of the module.
func (m *Module) has(fn *Function) bool { return !m.unset() && !fn.unset() && fn.code.Module == m.code }

// orEmpty lets a nil or zero function answer as one with no name, arguments or results.
func (f *Function) orEmpty() *Function {
	if f.unset() {
		return &Function{code: new(bytecode.Function)}
	}
	return f
}

func (f *Function) unset() bool { return f == nil || f.code == nil }

// Name returns the name by which other modules import from this one.
func (m *Module) Name() string { return m.orEmpty().code.Name }

// BytecodeVersion returns the version of the instruction set.
func (m *Module) BytecodeVersion() (major, minor int) {
	code := m.orEmpty().code
	return code.Major, code.Minor
}

// Attribute returns a reflection attribute, or "" if there is none.
func (m *Module) Attribute(key string) string { return m.orEmpty().code.Attributes[key] }

// Attributes returns a copy of the reflection attributes.
func (m *Module) Attributes() map[string]string { return maps.Clone(m.orEmpty().code.Attributes) }

// Dependencies returns the modules that this one declares that it needs.
func (m *Module) Dependencies() []Dependency {
	if m.unset() {
		return nil
	}
	all := make([]Dependency, len(m.code.Dependencies))
	for i, dependency := range m.code.Dependencies {
		all[i] = Dependency(dependency)
	}
	return all
}

// Imports returns the functions that the module needs.
func (m *Module) Imports() []Import {
	if m.unset() {
		return nil
	}
	all := make([]Import, len(m.code.Imports))
	for i, imported := range m.code.Imports {
		all[i] = Import{imported.Name, imported.Signature.String(), imported.Optional}
	}
	return all
}

// Exports returns the exports in the file's order.
func (m *Module) Exports() []*Function { return slices.Clone(m.orEmpty().exports) }

// Export returns the export of that name, or nil.
func (m *Module) Export(name string) *Function { return m.orEmpty().byName[name] }

// Rodata returns the constants in the file's order. They are the very buffers that the code uses.
func (m *Module) Rodata() []*Buffer { return slices.Clone(m.orEmpty().rodata) }

// WritesGlobals reports whether code that an export other than __init and __deinit can reach stores a global, or may
// change a list or buffer that is kept in one. If not, any number of goroutines may call an instance at once.
// It does not look into the bytecode modules that this one imports from.
func (m *Module) WritesGlobals() bool { return !m.unset() && m.writesGlobals() }

// Disassemble writes the module as text.
func (m *Module) Disassemble(w io.Writer) error {
	if m.unset() || w == nil {
		return status.Errorf(status.InvalidArgument, "the module or the writer is nil")
	}
	return m.code.Disassemble(w)
}

// Name returns the name under which the function is exported.
func (f *Function) Name() string { return f.orEmpty().name }

// Signature returns the signature in the notation of [Import].
func (f *Function) Signature() string { return f.orEmpty().code.Signature.String() }

// Attribute returns a reflection attribute, or "" if there is none.
func (f *Function) Attribute(key string) string { return f.orEmpty().code.Attributes[key] }

// Attributes returns a copy of the reflection attributes.
func (f *Function) Attributes() map[string]string { return maps.Clone(f.orEmpty().code.Attributes) }

// DescribeSignature puts a signature in words: "0irCID_I" is "(i32, ref, [i64]...) -> i64".
// Text that is no signature is returned as it is.
func DescribeSignature(signature string) string {
	parsed, err := bytecode.ParseSignature(signature)
	if err != nil {
		return signature
	}
	return parsed.Words()
}

func writesGlobals(m *bytecode.Module) bool {
	var pending []*bytecode.Function
	for _, export := range m.Exports {
		if export.Name != "__init" && export.Name != "__deinit" {
			pending = append(pending, export.Function)
		}
	}
	seen := make([]bool, len(m.Functions))
	var loadsContainer, changesContainer bool
	for i := 0; i < len(pending); i++ {
		f := pending[i]
		if seen[f.Index] {
			continue
		}
		seen[f.Index] = true
		for _, in := range f.Code {
			switch {
			case strings.HasPrefix(in.Op.Name(), "global.store."):
				return true
			case in.Op == bytecode.GlobalLoadRef, in.Op == bytecode.GlobalLoadIndirectRef:
				loadsContainer = loadsContainer || mayBeContainer(&m.Types[in.Y])
			case writesContainer(in.Op):
				changesContainer = true
			}
		}
		for _, site := range f.Calls {
			if !site.Import {
				pending = append(pending, m.Functions[site.Callee])
			}
		}
	}
	return loadsContainer && changesContainer
}

// writesContainer reports whether op changes a list or a buffer.
func writesContainer(op bytecode.Op) bool {
	if op == bytecode.ListResize || op == bytecode.BufferCopy {
		return true
	}
	name := op.Name()
	return strings.HasPrefix(name, "list.set.") ||
		strings.HasPrefix(name, "buffer.store.") ||
		strings.HasPrefix(name, "buffer.fill.")
}

func mayBeContainer(t *bytecode.Type) bool {
	return t.Ref == "" || t.Ref == listType || t.Ref == bufferType
}
