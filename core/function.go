package core

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/ireerun/ireerun/core/internal/program"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/status"
)

// Function is an export of a [Module].
type Function struct {
	module *Module
	code   *vm.Function

	once      sync.Once
	signature *signature.Signature
}

// Kind is what sort of value a function takes or returns.
type Kind string

// The kinds of value.
const (
	KindTensor Kind = "tensor"
	// KindScalar is a bare i32, i64, f32 or f64.
	KindScalar Kind = "scalar"
	// KindBuffer is untyped device memory, such as storage for an output.
	KindBuffer Kind = "buffer"
	// KindBytes is a vm.buffer, which [Bytes] or a string stands for.
	KindBytes Kind = "bytes"
	KindList  Kind = "list"
	KindFence Kind = "fence"
	// KindRef is any other reference, or one that the module does not describe.
	KindRef Kind = "ref"
)

// Dynamic stands in a [Param]'s shape for a dimension that is known only at run time.
const Dynamic = element.Dynamic

// Param describes an input or an output, as far as the module tells.
type Param struct {
	// Name is the module's own, or input0, output0 and so on.
	Name string
	Kind Kind
	// Type is that of a scalar or of a tensor's elements, or 0 if it is not known.
	Type ElementType
	// Shape is a tensor's, if Ranked.
	Shape  []int
	Ranked bool
	// DimNames has the model's name, or "", for each dimension. It is nil if none has a name.
	DimNames []string
	// Sign is "signed" or "unsigned" if the model says which its integers are. Only unsigned shows in Type.
	Sign string
}

// String returns the name and the type: "input0: 1x?xf32", or "mask: batch x 128 x i64".
func (p Param) String() string {
	spelled := signature.Param{Name: p.Name, Kind: signature.Kind(p.Kind), Type: element.Type(p.Type), Shape: p.Shape, Ranked: p.Ranked}
	for _, name := range p.DimNames {
		spelled.Dims = append(spelled.Dims, signature.Dimension{Name: name})
	}
	return spelled.String()
}

// Name returns the export's name.
func (f *Function) Name() string { return f.Code().Name() }

// Code returns the function's metadata, such as its reflection attributes.
func (f *Function) Code() *vm.Function {
	if f.unset() {
		return nil
	}
	return f.code
}

// Async reports whether the function was compiled to take a wait and a signal fence. [Function.Inputs] leaves them out.
func (f *Function) Async() bool { return f.describe().Async }

// Inputs describes the arguments.
func (f *Function) Inputs() []Param { return params(f.describe().Inputs) }

// Outputs describes the results.
func (f *Function) Outputs() []Param { return params(f.describe().Outputs) }

// String returns the signature: "main(input0: 4xf32) -> (output0: 4xf32)".
func (f *Function) String() string { return f.describe().String() }

func (f *Function) describe() *signature.Signature {
	if f.unset() {
		return new(signature.Signature)
	}
	f.once.Do(func() {
		f.signature = f.module.interfaces[f.code]
		if f.signature == nil {
			f.signature = new(signature.Of(f.code))
		}
	})
	return f.signature
}

func params(list []signature.Param) []Param {
	result := make([]Param, len(list))
	for i, p := range list {
		result[i] = Param{
			Name:     p.Name,
			Kind:     Kind(p.Kind),
			Type:     ElementType(p.Type),
			Shape:    slices.Clone(p.Shape),
			Ranked:   p.Ranked,
			DimNames: p.DimNames(),
			Sign:     p.SignName(),
		}
	}
	return result
}

// Call runs the function to its end, whether or not it is asynchronous. If the context ends first, Call returns at
// once and its work is abandoned.
//
// An argument may be:
//   - a [*Tensor], an [Array], or a slice of an [Element] type, which takes its shape from the signature;
//   - a Go number or bool, for a scalar or a tensor of rank 0; it must fit the type, and only floats are rounded;
//   - a [Buffer], a [*Fence], [Bytes] or a string, a []any for a list, or nil for a null reference.
//
// One [Named] may stand for all of them. Arguments outside the model's bounds give [ErrInvalidArgument] before any kernel runs.
func (f *Function) Call(ctx context.Context, args ...any) (Results, error) {
	if err := f.check(ctx); err != nil {
		return nil, err
	}
	return f.invoke(program.Request{Context: ctx, Finish: true}, args)
}

// Start queues the function's work to run once wait is reached, and signals signal when all is done.
// Either fence may be nil. The results can be passed on at once. Any failure, whether Start returns it or it
// comes later, fails signal with its first cause.
// The context governs the work until it is done, not only Start.
//
// A tensor whose elements must be checked against bounds, but cannot be read at once, is checked later. The call's work
// waits for that, and a refusal reaches it as the failure of wait would.
//
// For a function that is not [Function.Async], Start blocks while it waits, calls and signals.
func (f *Function) Start(ctx context.Context, wait, signal *Fence, args ...any) (Results, error) {
	if err := f.check(ctx); err != nil {
		return nil, signal.failWith(err)
	}
	defer runtime.KeepAlive(signal) // Its semaphores count as closed once the collector takes them.
	if err := f.module.runtime.checkPair(wait, signal); err != nil {
		return nil, public(err)
	}
	return f.invoke(program.Request{Context: ctx, Wait: wait.pointsOrNil(), Signal: signal.pointsOrNil()}, args)
}

var errAbandoned = status.Errorf(status.Aborted, "the goroutine that made the call has ended")

func (f *Function) invoke(request program.Request, args []any) (results Results, err error) {
	request.Function = f.code
	request.Signature = f.describe()
	call, err := f.module.program.Begin(request)
	if err != nil {
		return nil, public(err)
	}
	cause := errAbandoned // It stays that if a host function ends the goroutine, as t.Fatal does.
	defer func() {
		err = public(call.End(cause))
		if err != nil {
			results.Close()
			results = nil
		}
	}()
	results, cause = f.run(call, args)
	return results, cause
}

func (f *Function) run(call *program.Invocation, args []any) (Results, error) {
	if err := f.pass(call, args); err != nil {
		return nil, err
	}
	if err := call.Run(); err != nil {
		return nil, err
	}
	return f.module.runtime.results(call)
}

// Results are a function's outputs. Each is a [*Tensor], an int32, int64, float32 or float64, a [Buffer], a [*Fence],
// [Bytes], a []any for a list, an [Opaque], or nil.
type Results []any

// Tensor returns result i, or nil if there is none or it is not a tensor. A nil tensor gives errors, not panics.
func (r Results) Tensor(i int) *Tensor {
	if i < 0 || i >= len(r) {
		return nil
	}
	t, _ := r[i].(*Tensor)
	return t
}

// Close closes every tensor and buffer among the results, also those in lists.
func (r Results) Close() {
	for _, result := range r {
		switch v := result.(type) {
		case *Tensor:
			v.Close()
		case Buffer:
			v.Tensor.Close()
		case []any:
			Results(v).Close()
		}
	}
}

// Buffer is a tensor's memory as an untyped hal.buffer. As a result its tensor is of bytes.
// A tensor needs this wrapping only where the signature does not say [KindBuffer].
type Buffer struct{ Tensor *Tensor }

// Bytes is the content of a vm.buffer, which lives on the host.
type Bytes []byte

// Opaque stands for a result that has no form in Go.
type Opaque struct {
	// Type is the VM's name for it, such as "hal.executable".
	Type string
}
