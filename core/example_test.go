package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ireerun/ireerun/core"
)

// seven is a handwritten digit, in 8x8 pixels.
var seven = []float32{
	0, 0, 5, 16, 12, 2, 0, 0,
	0, 0, 4, 11, 16, 10, 0, 0,
	0, 0, 0, 0, 14, 11, 0, 0,
	0, 0, 2, 4, 14, 14, 2, 0,
	0, 0, 13, 16, 16, 10, 4, 0,
	0, 0, 3, 10, 14, 0, 0, 0,
	0, 0, 0, 15, 5, 0, 0, 0,
	0, 0, 6, 11, 0, 0, 0, 0,
}

func Example() {
	// A program calls plugins.Embed() first in main.
	ctx := context.Background()
	runtime, err := core.Open(ctx, core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.Close()
	module, err := runtime.Load(ctx, "../examples/digits/digits.vmfb")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(module.Functions()[0])
	results, err := module.Call(ctx, "classify", seven)
	if err != nil {
		log.Panic(err)
	}
	defer results.Close()
	fmt.Println(core.Read[int32](ctx, results.Tensor(0)))
	// Output:
	// classify(input0: 8x8xf32) -> (output0: 0-d i32, output1: 0-d f32)
	// [7] <nil>
}

// Calls chain on a timeline without the host waiting between them. A timeline that has failed is replaced, not repaired.
func ExampleFunction_Start() {
	ctx := context.Background()
	runtime, _ := core.Open(ctx, core.Config{})
	defer runtime.Close()
	module, _ := runtime.Load(ctx, "../examples/digits/digits.vmfb")
	classify, _ := module.Function("classify")

	timeline, step := runtime.NewSemaphore("images"), uint64(0)
	for _, image := range [][]float32{seven, seven[:10], seven} {
		results, err := classify.Start(ctx, timeline.At(step), timeline.At(step+1), image)
		step++
		if err == nil {
			err = timeline.At(step).Wait(ctx)
		}
		if err != nil {
			fmt.Println("bad input:", errors.Is(err, core.ErrInvalidArgument))
			timeline.Close()
			timeline, step = runtime.NewSemaphore("images"), 0
			continue
		}
		fmt.Println(core.Read[int32](ctx, results.Tensor(0)))
		results.Close()
	}
	// Output:
	// [7] <nil>
	// bad input: true
	// [7] <nil>
}

func ExampleMemoryError() {
	ctx := context.Background()
	runtime, _ := core.Open(ctx, core.Config{Devices: []core.DeviceConfig{{Name: "small", Driver: "local-sync", MemoryLimit: 1 << 20}}})
	defer runtime.Close()

	_, err := runtime.Device("small").NewTensor(ctx, core.F32, 1024, 1024)
	if shortage, ok := errors.AsType[*core.MemoryError](err); ok {
		fmt.Println(shortage.Device, shortage.Requested, shortage.Limit)
	}
	// Output: small 4194304 1048576
}
