package e2e

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/sdk"
	"github.com/ireerun/ireerun/sdk/conformance"
	"github.com/ireerun/ireerun/sdk/cpu"
	"github.com/ireerun/ireerun/sdk/dylib"
	"github.com/ireerun/ireerun/sdk/flatbuffer"
	"github.com/ireerun/ireerun/sdk/gpu"
	"github.com/ireerun/ireerun/sdk/vmvx"
)

var publicFunctions = []any{
	config.Load,
	core.ArrayOf[int32], core.Discover, core.Join, core.Open, core.ParseElementType, core.Read[int32], core.Update[int32],
	core.ListDevices, core.ListDrivers,
	core.View[int32], core.WithExecutionTrace, core.WithHostModule, core.WithLibrary, core.WithInterface, core.WithLibraryBytes,
	core.WithParameters, core.WithTensorTrace, core.WithWritableConstants, core.WithWritableParameters, core.Write[int32],
	hal.Errorf,
	vm.DescribeSignature, vm.Link, vm.Load, vm.NewBuffer, vm.NewList, vm.WrapBuffer,
	sdk.Embed, sdk.EmbedLoader, conformance.Run, flatbuffer.NewReader, flatbuffer.Unwrap,
	dylib.Open, dylib.Text, dylib.TextAt,
	cpu.Describe, cpu.Devices, cpu.Needs, cpu.NewLoader, cpu.NewProvider, cpu.NewThread, cpu.Open, cpu.Options, cpu.PoolOptions,
	vmvx.Input[int32], vmvx.NewProvider, vmvx.NewProviderWithOffers, vmvx.Output[int32],
}

// Serve exits whatever it is given, and Test has no way to report anything without its *testing.T.
var notCalled = []any{sdk.Serve, conformance.Test}

// publicReceivers has a zero value of each type that has methods.
var publicReceivers = []any{
	new(config.Settings),
	new(dylib.Function), new(dylib.Library),
	new(core.Array), new(core.CrashError), new(core.DeadlockError), new(core.Device), new(core.DispatchError), new(core.ElementType),
	new(core.Error), new(core.Fence), new(core.Function), new(core.MemoryError), new(core.MemoryGroup), new(core.Module),
	new(core.Param), new(core.Results), new(core.Runtime), new(core.Semaphore), new(core.Tensor),
	new(hal.Code), new(hal.CommandError), new(hal.Copy), new(hal.Fill), new(hal.Options),
	new(vm.Buffer), new(vm.Error), new(vm.Function), new(vm.Instance), new(vm.List), new(vm.Module), new(vm.Site), new(vm.Thread),
	new(gpu.Library), new(gpu.Vendor),
	new(cpu.Loader), new(cpu.Thread), new(flatbuffer.Reader), new(flatbuffer.Table), new(vmvx.Call),
}

// blanks returns the values of a type that are made with no constructor. A context may also be a real one.
func blanks(t *testing.T, of reflect.Type) []reflect.Value {
	values := []reflect.Value{reflect.Zero(of)}
	switch {
	case of == reflect.TypeFor[context.Context]():
		values = append(values, reflect.ValueOf(t.Context()))
	case of.Kind() == reflect.Pointer:
		values = append(values, reflect.New(of.Elem()))
	case of.Kind() == reflect.Slice:
		for _, item := range blanks(t, of.Elem()) {
			values = append(values, reflect.Append(reflect.Zero(of), item))
		}
	}
	return values
}

// callWithBlanks calls a function with every combination of blank values for the arguments that args lacks.
func callWithBlanks(t *testing.T, name string, function reflect.Value, args ...reflect.Value) {
	if len(args) < function.Type().NumIn() {
		for _, value := range blanks(t, function.Type().In(len(args))) {
			callWithBlanks(t, name, function, append(args, value)...)
		}
		return
	}
	defer func() {
		if panicked := recover(); panicked != nil {
			t.Errorf("%s%v: %v", name, args, panicked)
		}
	}()
	call := function.Call
	if function.Type().IsVariadic() {
		call = function.CallSlice
	}
	for _, result := range call(args) {
		switch result := result.Interface().(type) {
		case interface{ Close() error }:
			_ = result.Close() // Only a panic matters.
		case error:
			_ = result.Error()
		}
	}
}

func callMethods(t *testing.T, receiver reflect.Value) {
	for method, bound := range receiver.Methods() {
		_, isValueMethod := receiver.Type().Elem().MethodByName(method.Name)
		if !isValueMethod || !receiver.IsNil() { // Go itself refuses a value's method on a nil pointer.
			callWithBlanks(t, receiver.Type().String()+"."+method.Name, bound)
		}
	}
}

func nameOf(function any) string {
	name := runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name()
	return strings.TrimSuffix(path.Base(name), "[...]")
}

func TestNothingPanicsOnNilOrZeroValues(t *testing.T) {
	parallel(t)
	for _, function := range publicFunctions {
		callWithBlanks(t, nameOf(function), reflect.ValueOf(function))
	}
	for _, zero := range publicReceivers {
		callMethods(t, reflect.ValueOf(zero))
		callMethods(t, reflect.Zero(reflect.TypeOf(zero)))
	}
}

func TestLiveHandlesTakeNilAndZeroArguments(t *testing.T) {
	parallel(t)
	open := func() (*core.Runtime, *core.Module) {
		runtime, err := core.Open(t.Context(), core.Config{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { runtime.Close() })
		module, err := runtime.Load(t.Context(), filepath.Join(inputs, cases, "double4.vmfb"))
		if err != nil {
			t.Fatal(err)
		}
		return runtime, module
	}
	runtime, module := open()
	function := module.Functions()[0]
	handles := []any{function, function.Code(), module.Code(), call(t, module, "main", []float32{1, 2, 3, 4}).Tensor(0)}
	handles = append(handles, runtime.NewSemaphore("").At(0), runtime.NewSemaphore(""), module.Device(), module, runtime)
	for _, handle := range handles {
		receiver := reflect.ValueOf(handle)
		for method, bound := range receiver.Methods() {
			if method.Name != "Close" {
				callWithBlanks(t, receiver.Type().String()+"."+method.Name, bound)
			}
		}
	}
	odd := core.Array{Type: 0x7F000020, Shape: []int{4}, Data: []byte{1}}
	for _, arg := range []any{(*core.Tensor)(nil), new(core.Tensor), core.Buffer{}, core.Array{}, odd, new(core.Fence), core.Results(nil), []float32(nil), nil} {
		if _, err := function.Call(t.Context(), arg); err == nil {
			t.Errorf("%#v was taken for a tensor", arg)
		}
	}
	if _, err := module.Device().Upload(t.Context(), odd); err == nil {
		t.Error("an array of too few bytes was uploaded")
	}
}

// TestEveryExportIsTried keeps the lists above whole.
func TestEveryExportIsTried(t *testing.T) {
	tried := map[string]bool{}
	for _, function := range append(notCalled, publicFunctions...) {
		tried[nameOf(function)] = true
	}
	for _, zero := range publicReceivers {
		tried[reflect.TypeOf(zero).Elem().String()] = true
	}
	const folders = "config core core/hal core/vm sdk sdk/conformance sdk/cpu sdk/dylib sdk/flatbuffer sdk/gpu sdk/vmvx"
	for folder := range strings.FieldsSeq(folders) {
		for _, name := range exportsOf(t, folder) {
			if !tried[name] {
				t.Errorf("%s is not tried with nil and zero values", name)
			}
		}
	}
}

// exportsOf returns a package's functions, and its types that have methods.
func exportsOf(t *testing.T, folder string) (names []string) {
	files, _ := filepath.Glob(filepath.Join("..", folder, "*.go"))
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok || !function.Name.IsExported() {
				continue
			}
			if owner := ownerOf(function); owner.IsExported() {
				names = append(names, file.Name.Name+"."+owner.Name)
			}
		}
	}
	return names
}

// ownerOf returns the name of a method's type, or else that of the function.
func ownerOf(function *ast.FuncDecl) *ast.Ident {
	if function.Recv != nil {
		for node := range ast.Preorder(function.Recv.List[0].Type) {
			if name, ok := node.(*ast.Ident); ok {
				return name
			}
		}
	}
	return function.Name
}
