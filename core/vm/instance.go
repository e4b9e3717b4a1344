package vm

import (
	"fmt"

	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// Instance is a linked module with its globals. Calls may overlap only if [Module.WritesGlobals] is false.
type Instance struct {
	module     *Module
	imports    []binding
	globals    []byte
	globalRefs []Ref
	heap       *heap
}

// Module returns the code that the instance runs.
func (inst *Instance) Module() *Module {
	if inst == nil {
		return nil
	}
	return inst.module
}

// Call runs an export of the instance's module. It borrows args, and the caller owns the refs in results.
// Both must have the lengths that the signature gives. A native may call again on the thread that it was given.
//
// A failure in the code, a native or the thread's context is an *[Error]. Every ref that the call held is then released.
func (inst *Instance) Call(t *Thread, fn *Function, args, results []Value) (err error) {
	if t == nil {
		return status.Errorf(status.InvalidArgument, "the thread is nil; a zero vm.Thread will do")
	}
	if !inst.Module().has(fn) {
		return status.Errorf(status.InvalidArgument,
			"the function is not an export of this instance of %q", inst.Module().Name())
	}
	if signature := fn.code.Signature; len(args) != len(signature.Args) || len(results) != len(signature.Results) {
		return status.Errorf(status.InvalidArgument, "%s is %s, but was called with %d arguments and room for %d results",
			fn.name, signature.Words(), len(args), len(results))
	}
	depth := len(t.frames)
	if depth == 0 {
		t.fuel = maxFuel
	}
	defer func() {
		if len(t.frames) > depth {
			err = t.unwind(depth, err, recover())
		}
	}()
	return t.call(inst, fn.code, args, results)
}

// unwind describes a failure, from the frames that it left on the stack, and then removes those above depth.
func (t *Thread) unwind(depth int, cause error, panicked any) error {
	failure := &Error{Err: cause, Stack: t.Stack()}
	top := t.top()
	if site := top.code.Site(&top.code.Code[top.pc]); site != nil && site.Import && top.inNative {
		failure.Import = top.code.Module.Imports[site.Callee].Name
		for _, result := range top.values[len(site.Args):][:len(site.Results)] {
			replace(&result.Ref, nil)
		}
	}
	if panicked != nil {
		failure.Err = panicError(panicked)
	}
	for len(t.frames) > depth {
		t.pop()
	}
	return failure
}

func panicError(panicked any) error {
	cause, ok := panicked.(error)
	if !ok {
		cause = fmt.Errorf("%v", panicked)
	}
	return status.Errorf(status.Internal, "panic: %w", cause)
}

// VisitGlobals calls see for each ref in a global, and in the lists that globals lead to. The refs are borrowed.
// No call that stores globals may be running.
func (inst *Instance) VisitGlobals(see func(Ref)) {
	if inst == nil || see == nil {
		return
	}
	visit(inst.globalRefs, see)
}

// Close releases the refs in the globals, last first. No call may be running. It does not run the export __deinit.
func (inst *Instance) Close() {
	if inst == nil {
		return
	}
	for i := len(inst.globalRefs) - 1; i >= 0; i-- {
		replace(&inst.globalRefs[i], nil)
	}
}

// call runs a function in a new frame. After a failure the frames stay, for unwind.
func (t *Thread) call(inst *Instance, code *bytecode.Function, args, results []Value) error {
	if err := t.push(inst, code); err != nil {
		return err
	}
	f := t.top()
	for i, parameter := range code.Parameters {
		switch parameter.Class {
		case bytecode.Narrow:
			*f.slots.u32(parameter.Index) = uint32(args[i].Bits)
		case bytecode.Wide:
			*f.slots.u64(parameter.Index) = args[i].Bits
		default:
			f.refs[parameter.Index] = retained(args[i].Ref)
		}
	}
	returned, err := t.run(f)
	if err != nil {
		return err
	}
	for i, operand := range returned {
		results[i] = f.get(operand)
		retained(results[i].Ref)
	}
	t.pop()
	return nil
}

// callSite performs a call instruction of the top frame, f.
func (t *Thread) callSite(f *frame, site *bytecode.CallSite) error {
	if err := t.spend(callFuel); err != nil {
		return err
	}
	count := len(site.Args)
	args := f.values[:count:count]
	results := f.values[count:][:len(site.Results)]
	gather(args, &site.ByClass, f.slots, f.refs)
	for i := len(results) - 1; i >= 0; i-- { // Go would turn a forward loop into a call, which costs more.
		results[i] = Value{}
	}
	var err error
	if site.Import && f.instance.imports[site.Callee].native != nil {
		f.inNative = true
		err = f.instance.imports[site.Callee].native(t, args, results)
	} else {
		err = t.callBytecode(f, site, args, results)
	}
	if err != nil {
		return err
	}
	f.inNative = false
	for _, register := range site.Moved {
		replace(&f.refs[register], nil)
	}
	for i, operand := range site.Results {
		if operand.Class == bytecode.Ref {
			replace(&f.refs[operand.Index], results[i].Ref)
		} else {
			f.set(operand, Value{Bits: results[i].Bits})
		}
	}
	if f.code.Module.Untrusted {
		clear(f.values[:count+len(results)]) // Each frame could else keep freed buffers from the collector.
	}
	return nil
}

// gather does what frame.get does, for a call's arguments. Passing those is most of what host code does, so they come
// sorted by class.
func gather(args []Value, passed *[4][]bytecode.Passed, s slots, refs []Ref) {
	for _, p := range passed[bytecode.Narrow] {
		args[p.Arg] = Value{Bits: uint64(*s.u32(p.Index))}
	}
	for _, p := range passed[bytecode.Wide] {
		args[p.Arg] = Value{Bits: *s.u64(p.Index)}
	}
	for _, p := range passed[bytecode.Ref] {
		args[p.Arg] = Value{Ref: refs[p.Index]}
	}
	for _, p := range passed[bytecode.Count] {
		args[p.Arg] = Value{Bits: uint64(p.Index)}
	}
}

func (t *Thread) callBytecode(f *frame, site *bytecode.CallSite, args, results []Value) error {
	if !site.Import {
		return t.call(f.instance, f.code.Module.Functions[site.Callee], args, results)
	}
	if target := &f.instance.imports[site.Callee]; target.function != nil {
		return t.call(target.instance, target.function, args, results)
	}
	return status.Errorf(status.NotFound, "the optional import %s was called, but nothing provides it",
		f.code.Module.Imports[site.Callee].Name)
}
