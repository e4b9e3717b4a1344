//go:build large && linux

package suite

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/gpu"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

const codeUnknown hal.Code = 2

// wholeLife makes every call that the driver makes when all is well, and returns the first error and the log.
func (m *machine) wholeLife(spin string) (string, error) {
	b, err := m.tryBench(hal.Options{"spin": spin}, m.add())
	if err == nil {
		var e hal.Executable
		e, err = b.device.LoadExecutable(m.t.Context(), hal.Source{Format: m.Format, Data: m.withShared(64)})
		if err == nil {
			b.closers = append(b.closers, e.Close)
		}
	}
	if err == nil {
		work := b.typicalCall(1)
		err = b.run(append(work.Commands, &hal.Fill{Target: b.at(0, 8), PatternSize: 1}, &hal.Fill{Target: b.at(0, 8), PatternSize: 2},
			&hal.Copy{Source: b.at(0, 8), Target: b.at(8, 8)})...)
	}
	if closeErr := b.close(); err == nil {
		err = closeErr
	}
	return b.log.String(), err
}

var (
	// These are made only after another call has failed, and have tests of their own.
	afterFailure = []string{"MemGetInfo", "StreamSynchronize"}
	optional     = []string{"DeviceGetUUID", "DeviceGetProperties", "HostRegister"}
	releasing    = []string{"ContextRelease", "StreamDestroy", "EventDestroy", "MemFree", "HostUnregister", "ModuleUnload"}
	// The GPU's free memory cannot be read when one of these fails.
	withoutContext = strings.Fields(`Init DeviceGetCount DeviceGet DeviceGetName DeviceGetUUID DeviceGetAttribute DeviceGetProperties
		DeviceTotalMem ContextRetain ContextRelease ContextSetCurrent`)
	// sizes is what an error must say of the request, if the call has one.
	sizes = map[string]string{
		"MemAlloc": "1048576 bytes (1.0 MiB)", "ModuleLoad": "of code for",
		"LaunchKernel": "4x1x1 workgroups", "FuncSetAttribute": "64 bytes", "ContextRetain": "64 GiB",
		"CopyHostToDevice": "16 bytes", "CopyDeviceToHost": "16 bytes", "CopyDeviceToDevice": "8 bytes",
		"Fill8": "8 bytes", "Fill16": "8 bytes", "Fill32": "64 bytes",
	}
)

// isTolerated reports whether the driver does without a call that gives a result.
func isTolerated(call string, result gpu.Result) bool {
	return result == abi.NotSupported && slices.Contains(optional, call) || result == abi.OutOfMemory && call == "HostRegister"
}

func TestEveryCallsFailureArrivesAsSuch(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		for call, symbol := range v.symbols() {
			if slices.Contains(afterFailure, call) {
				continue
			}
			for _, result := range []gpu.Result{abi.OutOfMemory, madeUp, abi.NotSupported} {
				t.Run(fmt.Sprint(symbol, "=", result), func(t *testing.T) { v.newMachine(t).testFailure(call, result) })
			}
		}
	})
}

func (m *machine) testFailure(call string, result gpu.Result) {
	t, symbol := m.t, m.symbols()[call]
	m.failOnce(symbol, result)
	spin := "1000000000"
	if call == "EventSynchronize" {
		spin = "0"
	}
	log, err := m.wholeLife(spin)
	named := symbol + " failed with " + m.errorPrefix
	switch {
	case isTolerated(call, result):
		check(err)
		wantText(t, log, named, fmt.Sprintf("(%d)", result))
	case result == abi.OutOfMemory:
		wantError(t, err, hal.ResourceExhausted, named, "(2): out of memory", sizes[call])
		if !slices.Contains(withoutContext, call) {
			wantText(t, err.Error(), " free of 64 GiB")
		}
	case result == madeUp:
		wantError(t, err, codeUnknown, symbol+" failed with the unknown code 4242")
		if errors.Is(err, hal.ResourceExhausted) || strings.Contains(err.Error(), "out of memory") {
			t.Errorf("an unknown code is taken for a lack of memory: %v", err)
		}
	default:
		wantError(t, err, hal.Unimplemented, named, "(801): the vendor's text")
	}
	if !slices.Contains(releasing, call) {
		m.wantNoLeak()
	}
}

func TestRefusedPinsFallBack(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		for _, result := range []gpu.Result{abi.OutOfMemory, abi.NotSupported, abi.InvalidValue, abi.OperatingSystem, abi.AlreadyRegistered, abi.NotPermitted} {
			m := v.newMachine(t)
			m.failAlways(v.Symbols.HostRegister, result)
			b := m.newBench(nil)
			must(b.device.(hal.Pinner).Pin(make([]byte, 64)))
			if got := must(b.countTo(3)); got != 3 || strings.Count(b.log.String(), "cannot be pinned") != 1 {
				t.Errorf("after %d: counted to %d, and logged %q", result, got, &b.log)
			}
		}
	})
}

func TestOutOfMemoryStandsIfTheSizesCannotBeRead(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t).newBench(nil)
		b.failOnce(v.Symbols.MemGetInfo, madeUp)
		_, err := b.device.(hal.Allocator).Allocate(1 << 40)
		wantError(t, err, hal.ResourceExhausted, "(1.0 TiB)", "64 GiB in all", "unknown code 4242")
	})
}

func wantCommand(t *testing.T, err error, want int) {
	t.Helper()
	if located, ok := errors.AsType[*hal.CommandError](err); !ok || located.Command != want {
		t.Errorf("got %#v, want it at command %d", err, want)
	}
}

func TestAFailedLaunchLeavesTheGPUIdleAndUsable(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t).newBench(nil)
		b.write("fault", v.Symbols.LaunchKernel+" 2 2 0")
		_, err := b.countTo(5)
		wantError(t, err, hal.ResourceExhausted)
		wantCommand(t, err, 5)
		check(b.run(&hal.Copy{Source: b.at(0, 4), Target: host(make([]byte, 4))}))
		if got := must(b.countTo(5)); got != 5 {
			t.Errorf("%d dispatches ran", got)
		}

		b.failAlways(v.Symbols.EventRecord, abi.OutOfMemory)
		_, err = b.countTo(5)
		wantError(t, err, hal.ResourceExhausted)
		if errors.Is(err, hal.DeviceLost) || b.calls(v.Symbols.StreamSynchronize) != 1 {
			t.Errorf("without events, the stream was not waited for: %v", err)
		}
		check(b.close())
	})
}

func TestKernelFaultsLoseTheDevice(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		// A code that we do not know to be sticky is found out by trying.
		for _, result := range []gpu.Result{illegalAddress, madeUp, abi.Unknown} {
			b := v.newMachine(t).newBench(nil)
			b.write("fault", fmt.Sprint("kernel ", result, " 1 0"))
			_, err := b.countTo(3)
			wantError(t, err, hal.DeviceLost, fmt.Sprint(result), "3 dispatches were in flight", "synchronous")
			wantCommand(t, err, 5)
		}
		b := v.newMachine(t).newBench(hal.Options{"synchronous": "true"})
		b.write("fault", fmt.Sprint("kernel ", illegalAddress, " 1 0"))
		_, err := b.countTo(3)
		wantError(t, err, hal.DeviceLost)
		wantCommand(t, err, 3)
		_, err = b.device.(hal.Allocator).Allocate(1)
		wantError(t, err, hal.DeviceLost)
	})
}
