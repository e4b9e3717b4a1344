package vm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Native is a Go function that bytecode can import.
type Native struct {
	// Name leaves out the module's: "fence.await". Natives may share a name if their signatures differ.
	Name string
	// Signature is in the notation of [Import].
	Signature string
	// Func borrows args. Before each variadic group comes a Value with its number of tuples, then the tuples in a row.
	// Results start as zeros, and the caller owns the refs put there, even if Func fails. Neither slice may be kept.
	// A panic becomes an error.
	Func func(t *Thread, args, results []Value) error
}

// NativeModule is a named set of Go functions.
type NativeModule struct {
	Name    string
	Version uint32
	// Types are the ref types that the module defines: "hal.buffer".
	Types     []string
	Functions []Native
}

// Library is what a module imports from: a *[NativeModule], or the *[Instance] of another bytecode module.
type Library interface {
	identity() (name string, version uint32)
	// find returns the functions of that name, which leaves out the library's own.
	find(name string) []binding
	functionNames() []string
}

// binding is an import's target: a native, or a function and its instance. It is zero for a missing optional import.
type binding struct {
	signature string
	native    func(t *Thread, args, results []Value) error
	instance  *Instance
	function  *bytecode.Function
}

func (n *NativeModule) identity() (string, uint32) { return n.Name, n.Version }

func (n *NativeModule) find(name string) (found []binding) {
	for i := range n.Functions {
		if native := &n.Functions[i]; native.Name == name && native.Func != nil {
			found = append(found, binding{signature: native.Signature, native: native.Func})
		}
	}
	return found
}

func (n *NativeModule) functionNames() (names []string) {
	for _, native := range n.Functions {
		names = append(names, native.Name)
	}
	return names
}

func (inst *Instance) identity() (string, uint32) {
	return inst.module.Name(), inst.module.code.Version
}

func (inst *Instance) find(name string) []binding {
	f := inst.module.Export(name)
	if f == nil {
		return nil
	}
	return []binding{{signature: f.Signature(), instance: inst, function: f.code}}
}

func (inst *Instance) functionNames() (names []string) {
	for _, f := range inst.module.exports {
		names = append(names, f.name)
	}
	return names
}

// Link binds m's imports by name and signature, and gives it zeroed globals. Of two libraries with one name, the later
// wins. Link does not run the export __init; the caller does. Its error lists everything that is missing or differs.
func Link(m *Module, libraries ...Library) (*Instance, error) {
	if m.unset() || slices.ContainsFunc(libraries, unsetLibrary) {
		return nil, status.Errorf(status.InvalidArgument, "the module, or one of its libraries, is nil or a zero value")
	}
	l := linker{libraries: map[string]Library{}, types: []string{bufferType, listType}, absent: map[string]bool{}}
	for _, library := range libraries {
		name, _ := library.identity()
		l.libraries[name] = library
		l.names = append(l.names, name)
		if native, ok := library.(*NativeModule); ok {
			l.types = append(l.types, native.Types...)
		}
	}
	for _, dependency := range m.code.Dependencies {
		l.checkDependency(dependency)
	}
	imports := make([]binding, len(m.code.Imports))
	for i, imported := range m.code.Imports {
		imports[i] = l.bind(imported)
	}
	for _, t := range m.code.Types {
		l.checkType(t)
	}
	if l.count > 0 {
		return nil, l.failure(m.Name())
	}
	return &Instance{
		module:     m,
		imports:    imports,
		globals:    make([]byte, m.code.GlobalBytes),
		globalRefs: make([]Ref, m.code.GlobalRefs),
		heap:       newHeap(m.code),
	}, nil
}

// linker gathers every reason why a module cannot be linked.
type linker struct {
	libraries    map[string]Library
	names, types []string
	absent       map[string]bool // The modules already reported as missing.

	code     status.Code // That of the first problem.
	problems []string
	count    int  // Of all problems, listed or not.
	skew     bool // Whether a difference of versions would explain them.
}

func (l *linker) report(code status.Code, describe func() string) {
	const mostListed = 100
	l.count++
	if l.count == 1 {
		l.code = code
	}
	if l.count <= mostListed {
		l.problems = append(l.problems, describe())
	}
}

func (l *linker) reportAbsent(name string) {
	if !l.absent[name] {
		l.absent[name] = true
		l.report(status.NotFound, func() string {
			return fmt.Sprintf("it needs the module %.200q, which is not loaded; %s", name, spell.Hint(name, l.names))
		})
	}
}

func (l *linker) checkDependency(dependency bytecode.Dependency) {
	library := l.libraries[dependency.Name]
	switch {
	case dependency.Optional:
	case library == nil:
		l.reportAbsent(dependency.Name)
	default:
		if name, version := library.identity(); version < dependency.MinimumVersion {
			l.skew = true
			l.report(status.Incompatible, func() string {
				return fmt.Sprintf("it needs version %d of the module %q, which is at version %d",
					dependency.MinimumVersion, name, version)
			})
		}
	}
}

func (l *linker) checkType(t bytecode.Type) {
	if t.Kind != 'r' || slices.Contains(l.types, t.Ref) {
		return
	}
	if owner, _, _ := strings.Cut(t.Ref, "."); !l.absent[owner] {
		l.report(status.NotFound, func() string { return fmt.Sprintf("no module defines the type %.200s", t.Text) })
	}
}

func (l *linker) bind(imported bytecode.Import) binding {
	owner, name, _ := strings.Cut(imported.Name, ".")
	library := l.libraries[owner]
	var candidates []binding
	if library != nil {
		candidates = library.find(name)
	}
	var offered []string
	for _, candidate := range candidates {
		if signature, err := bytecode.ParseSignature(candidate.signature); err == nil && signature == imported.Signature {
			return candidate
		}
		offered = append(offered, DescribeSignature(candidate.signature))
	}
	switch {
	case len(candidates) > 0:
		l.skew = true
		l.report(status.Incompatible, func() string {
			return fmt.Sprintf("%s is imported as %.1000s, but provided as %s",
				imported.Name, imported.Signature.Words(), strings.Join(offered, " or "))
		})
	case !imported.Optional:
		if library == nil {
			l.reportAbsent(owner)
		} else {
			l.skew = true
		}
		l.report(status.NotFound, func() string { return describeMissing(imported, library) })
	}
	return binding{}
}

func describeMissing(imported bytecode.Import, library Library) string {
	text := fmt.Sprintf("%.200s %.1000s is missing", imported.Name, imported.Signature.Words())
	if library == nil {
		return text
	}
	owner, name, _ := strings.Cut(imported.Name, ".")
	if nearest := spell.Nearest(name, library.functionNames()); nearest != "" {
		text += fmt.Sprintf("; the nearest name is %s.%s", owner, nearest)
	}
	return text
}

func (l *linker) failure(module string) error {
	if more := l.count - len(l.problems); more > 0 {
		l.problems = append(l.problems, fmt.Sprintf("and %d more", more))
	}
	if l.skew {
		l.problems = append(l.problems,
			"the likely cause is version skew: the module was compiled against another version of what it imports")
	}
	return status.Errorf(l.code, "cannot link the module %.200q:\n  %s", module, strings.Join(l.problems, "\n  "))
}

func unsetLibrary(library Library) bool {
	switch library := library.(type) {
	case *NativeModule:
		return library == nil
	case *Instance:
		return library.Module().unset()
	}
	return library == nil
}
