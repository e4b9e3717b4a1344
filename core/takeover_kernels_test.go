package core_test

import (
	"bytes"
	"context"
	"os"
	"time"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/sdk/cpu"
)

// What the tests' kernels do, by their second constant.
const (
	behave = iota
	refuse
	panicInPlan
	faultInPlan
	failInRun
	panicInRun
	faultInRun
	negativeParts
	tooManyParts
	negativeScratch
	tooMuchScratch
	noRun
	endlessParts
	slowParts
	reportWorkers
	overrunInRun
)

// breakVariable makes the provider named "faulty" fail at the step that it names.
const breakVariable = "TEST_BREAK_PROVIDER"

// testProviders know the offers of testdata/offers.mlir.
func testProviders() []hal.Driver {
	add := elementwise("add_v1", func(in [][]float32, i int) float32 { return in[0][i] + in[1][i] })
	negate := elementwise("negate_v1", func(in [][]float32, i int) float32 { return -in[0][i] })
	return []hal.Driver{
		cpu.NewProvider("adder", []cpu.Kernel{add}),
		cpu.NewProvider("negater", []cpu.Kernel{negate}),
		cpu.NewProvider("both", []cpu.Kernel{add, negate}),
		brokenProvider{cpu.NewProvider("faulty", []cpu.Kernel{add, negate})},
	}
}

// elementwise makes a part of each element.
func elementwise(name string, compute func(in [][]float32, i int) float32) cpu.Kernel {
	plan := func(offer cpu.Offer) (cpu.Plan, error) {
		var operands [][]float32
		for _, data := range offer.Bindings {
			operands = append(operands, unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/4))
		}
		count, mode, out := int(offer.Constants[0]), offer.Constants[1], operands[len(operands)-1]
		return misbehave(mode, cpu.Plan{Parts: count, Run: func(part int, _ []byte) error {
			out[part] = compute(operands, part)
			if mode == overrunInRun {
				out[part] = *(*float32)(unsafe.Add(unsafe.Pointer(&operands[0][0]), 400))
			}
			if mode == reportWorkers {
				out[part] = float32(offer.Workers)
			}
			return nil
		}})
	}
	return cpu.Kernel{Name: name, Plan: plan}
}

func misbehave(mode uint32, plan cpu.Plan) (cpu.Plan, error) {
	switch mode {
	case refuse:
		return plan, hal.Errorf(hal.OutOfRange, "refused on request")
	case panicInPlan:
		panic("on request")
	case faultInPlan:
		return plan, touchForbiddenPage()
	case failInRun:
		plan.Run = inLastPart(plan, func() error { return hal.Errorf(hal.OutOfRange, "failed on request") })
	case panicInRun:
		plan.Run = inLastPart(plan, func() error { panic("on request") })
	case faultInRun:
		plan.Run = inLastPart(plan, touchForbiddenPage)
	case negativeParts:
		plan.Parts = -1
	case tooManyParts:
		plan.Parts = 1<<30 + 1
	case negativeScratch:
		plan.Scratch = -1
	case tooMuchScratch:
		plan.Scratch = 1<<30 + 1
	case noRun:
		plan.Run = nil
	case endlessParts:
		plan = cpu.Plan{Parts: 1 << 30, Run: after(time.Millisecond, func(int, []byte) error { return nil })}
	case slowParts:
		plan.Run = after(20*time.Millisecond, plan.Run)
	}
	return plan, nil
}

func after(delay time.Duration, run func(int, []byte) error) func(int, []byte) error {
	return func(part int, scratch []byte) error {
		time.Sleep(delay)
		return run(part, scratch)
	}
}

// inLastPart holds up the first part, so that a helper gets to the last one if there is any.
func inLastPart(plan cpu.Plan, action func() error) func(int, []byte) error {
	return func(part int, _ []byte) error {
		switch part {
		case 0:
			time.Sleep(20 * time.Millisecond)
		case plan.Parts - 1:
			return action()
		}
		return nil
	}
}

// touchForbiddenPage faults in assembly.
func touchForbiddenPage() error {
	page := unsafe.Slice((*byte)(unsafe.Add(nil, platform.RegionStart()-platform.HugePage)), os.Getpagesize())
	return hal.Errorf(hal.Internal, "the page could be read: %d", bytes.IndexByte(page, 1))
}

type brokenProvider struct{ hal.Driver }

func (p brokenProvider) Open(ctx context.Context, settings hal.Settings) (hal.Device, error) {
	if err := breakAt("open"); err != nil {
		return nil, err
	}
	device, err := p.Driver.Open(ctx, settings)
	return brokenDevice{device}, err
}

type brokenDevice struct{ hal.Device }

func (d brokenDevice) LoadExecutable(ctx context.Context, source hal.Source) (hal.Executable, error) {
	if err := breakAt("load"); err != nil {
		return nil, err
	}
	return d.Device.LoadExecutable(ctx, source)
}

func breakAt(step string) error {
	switch os.Getenv(breakVariable) {
	case "fail " + step:
		return hal.Errorf(hal.Internal, "broken on request")
	case "panic " + step:
		panic("broken on request")
	case "hang " + step:
		time.Sleep(time.Hour)
	}
	return nil
}
