// Command kernel is a provider named "sums". It takes over the dispatches that a native module offers under the name
// running_sum_v1, as testdata/running_sum.mlir does.
//
// Build it under the name that ireerun looks for:
//
//	go build -o ireerun-ukernels-sums ./examples/kernel
package main

import (
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk"
	"github.com/ireerun/ireerun/sdk/cpu"
)

func main() { sdk.Serve(provider()) }

func provider() hal.Driver {
	return cpu.NewProvider("sums", []cpu.Kernel{{Name: "running_sum_v1", Plan: planRunningSum}})
}

// planRunningSum takes the constants rows and columns, and an input and an output of that shape. Each row is a part.
func planRunningSum(offer cpu.Offer) (cpu.Plan, error) {
	if len(offer.Constants) != 2 || len(offer.Bindings) != 2 {
		return cpu.Plan{}, hal.Errorf(hal.InvalidArgument, "a running sum takes 2 constants and 2 bindings, not %d and %d",
			len(offer.Constants), len(offer.Bindings))
	}
	rows, columns := int(offer.Constants[0]), int(offer.Constants[1])
	input, output := floats(offer.Bindings[0]), floats(offer.Bindings[1])
	if room := min(len(input), len(output)); uint64(rows)*uint64(columns) > uint64(room) {
		return cpu.Plan{}, hal.Errorf(hal.OutOfRange, "a running sum of %dx%d has room for %d numbers", rows, columns, room)
	}
	sumRow := func(row int, _ []byte) error {
		var sum float32
		for i := row * columns; i < (row+1)*columns; i++ {
			sum += input[i]
			output[i] = sum
		}
		return nil
	}
	return cpu.Plan{Parts: rows, Run: sumRow}, nil
}

func floats(data []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/4)
}
