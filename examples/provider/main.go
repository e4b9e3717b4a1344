// Command provider is a microkernel provider named "strict". It has the stock kernels, but its log fails on a number
// that has no logarithm, where the stock one gives NaN or minus infinity. That finds where a model first goes wrong.
//
// Build it under the name that ireerun looks for:
//
//	go build -o ireerun-ukernels-strict ./examples/provider
package main

import (
	"math"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/ukernels"
	"github.com/ireerun/ireerun/sdk"
	"github.com/ireerun/ireerun/sdk/vmvx"
)

func main() { sdk.Serve(provider()) }

func provider() hal.Driver {
	log := vmvx.Kernel{Name: "vmvx.log.2d.f32", Signature: "0rIIIrIIIII_v", Func: strictLog}
	return vmvx.NewProvider("strict", append(ukernels.Kernels(), log))
}

// strictLog takes an input and an output, each a buffer with an offset and two strides, and then their two sizes.
func strictLog(call *vmvx.Call) error {
	const input, output = 0, 4
	rows, columns := call.Int(8), call.Int(9)
	layout := func(buffer int) vmvx.Layout {
		return vmvx.Layout{
			Offset:       call.Int(buffer + 1),
			RowStride:    call.Int(buffer + 2),
			ColumnStride: call.Int(buffer + 3),
			Rows:         rows,
			Columns:      columns,
		}
	}
	from, to := layout(input), layout(output)
	in, err := vmvx.Input[float32](call, input, from)
	if err != nil {
		return err
	}
	out, err := vmvx.Output[float32](call, output, to)
	if err != nil {
		return err
	}
	for row := range from.Rows {
		if err := call.Err(); err != nil {
			return err
		}
		for column := range from.Columns {
			x := float64(in[row*from.RowStride+column*from.ColumnStride])
			if x <= 0 || math.IsNaN(x) {
				return hal.Errorf(hal.InvalidArgument, "%g has no logarithm", x)
			}
			out[row*to.RowStride+column*to.ColumnStride] = float32(math.Log(x))
		}
	}
	return nil
}
