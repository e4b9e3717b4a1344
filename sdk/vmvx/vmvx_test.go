package vmvx_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	bc "github.com/ireerun/ireerun/internal/bytecode"
	bt "github.com/ireerun/ireerun/internal/bytecode/bytecodetest"
	"github.com/ireerun/ireerun/sdk/vmvx"
)

// The registers in which a kernel's arguments arrive.
const (
	constants, bindings = bt.Ref | 1, bt.Ref | 2
	idX, countX         = 0, 6
)

// kernel returns an executable whose one export has its first binding in ref 0, and its workgroup's X in slot 10.
func kernel(body func(code *bt.Code), imports ...bc.Import) []byte {
	var code bt.Code
	code.Block()
	code.Op(bc.ListGetRef, bindings, 20, uint32(0), bt.Ref)
	code.Op(bc.ExtI32I64S, idX, 10)
	body(&code)
	return bt.Module{
		Types: []string{"!vm.buffer"}, Imports: imports,
		Functions: []bt.Function{{Name: "kernel", Signature: "0rrriiiiiiiii_v", Code: code}},
	}.File()
}

func mark(call *vmvx.Call) error {
	out, err := vmvx.Output[uint8](call, 0, vmvx.Layout{Offset: call.Int(1), Rows: 1, Columns: 1})
	if err == nil {
		out[0] = uint8(call.Int(1) + call.Int(2))
	}
	return err
}

func scale(call *vmvx.Call) error {
	call.SetFloat(0, call.Float(0)*float64(call.Int(1)))
	call.SetInt(1, call.Int(1))
	return nil
}

// confused asks for an integer where its signature has a float.
func confused(call *vmvx.Call) error { return fmt.Errorf("%d", call.Int(0)) }

func open(t *testing.T, options hal.Options) hal.Device {
	t.Helper()
	device, err := vmvx.NewProvider("test", []vmvx.Kernel{
		{Name: "acme.mark", Signature: "0v_v", Func: func(*vmvx.Call) error { return errors.New("replaced") }},
		{Name: "acme.mark", Signature: "0rIi_v", Func: mark},
		{Name: "acme.scale", Signature: "0fi_fi", Func: scale},
		{Name: "acme.confused", Signature: "0f_v", Func: confused},
	}).Open(t.Context(), hal.Settings{Options: options})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = device.Close() })
	return device
}

func dispatch(t *testing.T, device hal.Device, file []byte, workgroups uint32, memory []byte, cancel *atomic.Uint32) error {
	t.Helper()
	executable, err := device.LoadExecutable(t.Context(), hal.Source{Format: hal.VMVXFormat, Data: file})
	if err != nil {
		return err
	}
	defer executable.Close()
	return device.Execute(&hal.Submission{Cancel: cancel, Commands: []hal.Command{&hal.Barrier{}, &hal.Dispatch{
		Executable: executable, Grid: [3]uint32{workgroups, 1, 1}, Constants: []uint32{0, 100},
		Bindings: []hal.Range{{Host: memory, Length: int64(len(memory))}},
	}}})
}

// marking calls acme.mark with the workgroup, and the second constant plus the number of workgroups.
func marking(signature string) []byte {
	return kernel(func(code *bt.Code) {
		code.Op(bc.ConstI64, uint64(1), 12)
		code.Op(bc.BufferLoadI32, constants, 12, 14)
		code.Op(bc.AddI32, 14, countX, 14)
		code.Op(bc.Call, uint32(bt.Import), bt.List{bt.Ref, 10, 14}, bt.List{})
		code.Op(bc.Return, bt.List{})
	}, bc.Import{Name: "acme.mark", Signature: bc.Signature{Args: signature}})
}

func forEachSetting(t *testing.T, test func(t *testing.T, device hal.Device)) {
	for _, options := range []hal.Options{{"workers": "1"}, {"workers": "3"}, {"workers": "1", "interpret": "true"}} {
		t.Run(fmt.Sprint(options), func(t *testing.T) { test(t, open(t, options)) })
	}
}

func TestEveryWorkgroupRuns(t *testing.T) {
	forEachSetting(t, func(t *testing.T, device hal.Device) {
		memory := make([]byte, 50)
		if err := dispatch(t, device, marking("rIi"), 50, memory, new(atomic.Uint32)); err != nil {
			t.Fatal(err)
		}
		for i, got := range memory {
			if int(got) != i+150 {
				t.Fatalf("got %v", memory)
			}
		}
	})
}

func TestErrorsNameTheFirstWorkgroupThatFails(t *testing.T) {
	forEachSetting(t, func(t *testing.T, device hal.Device) {
		err := dispatch(t, device, marking("rIi"), 900, make([]byte, 290), new(atomic.Uint32))
		const want = "out-of-bounds access: argument 0 has 1x1 elements of 1 bytes at offset 290 with strides 0 and 0, " +
			"but the buffer length is 290 elements\n  in acme.mark\n  in kernel"
		failure, ok := errors.AsType[*hal.CommandError](err)
		if !ok || !errors.Is(err, hal.OutOfRange) || err.Error() != want {
			t.Fatalf("got %#v: %v", err, err)
		}
		if failure.Command != 1 || *failure.Workgroup != [3]uint32{290} {
			t.Errorf("got command %d, workgroup %v", failure.Command, *failure.Workgroup)
		}
	})
}

func TestCancellingStopsAnEndlessKernel(t *testing.T) {
	endless := kernel(func(code *bt.Code) {
		code.Op(bc.Branch, bt.Edge{Target: (len(*code) + 8) &^ 1}) // Just past this branch.
		code.Op(bc.Branch, bt.Edge{Target: code.Block()})
	})
	forEachSetting(t, func(t *testing.T, device hal.Device) {
		cancel := new(atomic.Uint32)
		time.AfterFunc(10*time.Millisecond, func() { cancel.Store(1) })
		if err := dispatch(t, device, endless, 8, nil, cancel); err != nil || cancel.Load() == 0 {
			t.Errorf("got %v", err)
		}
	})
}

func TestBadExecutablesAreRefusedAtLoad(t *testing.T) {
	var code bt.Code
	code.Block()
	code.Op(bc.Return, bt.List{})
	takesNothing := bt.Module{Functions: []bt.Function{{Name: "f", Code: code}}}.File()
	for want, file := range map[string][]byte{
		"imported as (ref, i32, i32) -> (), but provided as (ref, i64, i32) -> ()": marking("rii"),
		"f in a VMVX executable is () -> ()":                                       takesNothing,
		"the file is empty":                                                        nil,
	} {
		_, err := open(t, nil).LoadExecutable(t.Context(), hal.Source{Format: hal.VMVXFormat, Data: file})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestHostCodeCallsKernels(t *testing.T) {
	caller := open(t, nil).(hal.KernelCaller)
	const minusTwo = 1<<32 - 2
	args := []hal.KernelArgument{{Bits: uint64(math.Float32bits(1.5))}, {Bits: minusTwo}}
	got, err := caller.CallKernel("acme.scale", args)
	if err != nil || !slices.Equal(got, []uint64{uint64(math.Float32bits(-3)), minusTwo}) {
		t.Errorf("got %#x, %v", got, err)
	}
	for name, want := range map[string]string{
		"acme.scales":   `did you mean "acme.scale"`,
		"acme.scale":    "given 1 arguments",
		"acme.confused": "panic in acme.confused",
	} {
		_, err := caller.CallKernel(name, make([]hal.KernelArgument, 1))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMalformedKernelsAreNamed(t *testing.T) {
	for want, kernel := range map[string]vmvx.Kernel{
		"needs a name":          {Name: "mark", Signature: "0v_v", Func: mark},
		"no buffer as a result": {Name: "acme.mark", Signature: "0v_r", Func: mark},
		"has no Func":           {Name: "acme.mark", Signature: "0v_v"},
	} {
		_, err := vmvx.NewProvider("test", []vmvx.Kernel{kernel}).Open(t.Context(), hal.Settings{})
		if !errors.Is(err, hal.InvalidArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
