package tune

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// Builds add in different orders. These bound the norm of the difference between two results, over that of the first.
	tolerance       = 1e-3
	narrowTolerance = 2e-2
	// openLength is the size of each open dimension but the first, which is 1.
	openLength = 128
)

// difference says how two lists of results differ, or returns "" if they are the same but for rounding.
func difference(want, got []hostvalue.Value) string {
	if len(want) != len(got) {
		return fmt.Sprintf("%d results, not %d", len(got), len(want))
	}
	for i, w := range want {
		if text := valueDifference(w, got[i]); text != "" {
			return fmt.Sprintf("output %d %s", i, text)
		}
	}
	return ""
}

func valueDifference(want, got hostvalue.Value) string {
	switch {
	case want.Kind != got.Kind || want.Type != got.Type || !slices.Equal(want.Shape, got.Shape):
		return fmt.Sprintf("is %s, not %s", got.Layout, want.Layout)
	case want.Kind == hostvalue.List:
		return difference(want.Items, got.Items)
	case bytes.Equal(want.Data, got.Data):
		return ""
	case !hostvalue.IsFloat(want.Type):
		return "has other values"
	}
	allowed := tolerance
	if want.Type.Bits() < 32 {
		allowed = narrowTolerance
	}
	if off := relativeDistance(want, got); off > allowed {
		return fmt.Sprintf("is off by %.2g%%", 100*off)
	}
	return ""
}

// relativeDistance is infinite if only one of the tensors has a NaN or an infinity in some place.
func relativeDistance(want, got hostvalue.Value) float64 {
	var squaredDistance, squaredNorm float64
	for i := range want.Count() {
		w, g := floatAt(want, i), floatAt(got, i)
		switch {
		case math.IsNaN(w) && math.IsNaN(g), math.IsInf(w, 0) && w == g:
		case math.IsNaN(w-g) || math.IsInf(w-g, 0):
			return math.Inf(1)
		default:
			squaredDistance += (w - g) * (w - g)
			squaredNorm += w * w
		}
	}
	if squaredDistance == 0 {
		return 0
	}
	return math.Sqrt(squaredDistance / squaredNorm)
}

func floatAt(v hostvalue.Value, i int) float64 {
	bits, _ := hostvalue.Convert(hostvalue.Load(v.Data, v.Type.StorageBits(), i), v.Type, element.F64)
	return math.Float64frombits(bits)
}

// MakeArguments makes up tensors for a function, the same ones each time. They last as long as the device's runtime.
func MakeArguments(ctx context.Context, device *core.Device, function *core.Function) ([]any, error) {
	declared, err := signature.WithInterface(function.Code())
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(1, 2))
	sizes := map[string]int{}
	var args []any
	for _, input := range declared.Inputs {
		if !input.Ranked || core.Kind(input.Kind) != core.KindTensor || !hostvalue.IsNumber(input.Type) {
			return nil, status.Errorf(status.InvalidArgument, "no value can be made up for %s; give the inputs with --input", input)
		}
		layout := hostvalue.Layout{Type: input.Type, Shape: chooseShape(input, sizes)}
		size, err := element.ByteSize(layout.Type, layout.Shape)
		if err != nil || size > mostMadeUpBytes {
			return nil, status.Errorf(status.InvalidArgument, "%s is too large to make up; give the inputs with --input", layout)
		}
		data := make([]byte, size)
		for i := range layout.Count() {
			hostvalue.Store(data, input.Type.StorageBits(), i, chooseElement(input, random))
		}
		tensor, err := device.Upload(ctx, core.Array{Type: core.ElementType(input.Type), Shape: layout.Shape, Data: data})
		if err != nil {
			return nil, err
		}
		args = append(args, tensor)
	}
	return args, nil
}

const mostMadeUpBytes = 1 << 30

// chooseShape gives dimensions of one name one size, which it keeps in sizes.
func chooseShape(input signature.Param, sizes map[string]int) []int {
	shape := slices.Clone(input.Shape)
	for axis, size := range shape {
		if size >= 0 {
			continue
		}
		var dim signature.Dimension
		if len(input.Dims) > 0 {
			dim = input.Dims[axis]
		}
		size = openLength
		if axis == 0 {
			size = 1
		}
		if dim.Max != nil {
			size = min(size, int(*dim.Max))
		}
		if dim.Min != nil {
			size = max(size, int(*dim.Min))
		}
		if earlier, ok := sizes[dim.Name]; ok && dim.Name != "" {
			size = earlier
		}
		sizes[dim.Name] = size
		shape[axis] = size
	}
	return shape
}

// chooseElement returns a float from 0 to 1, or an index within the input's bounds. Any other integer is 1, which suits a mask.
func chooseElement(input signature.Param, random *rand.Rand) uint64 {
	if hostvalue.IsFloat(input.Type) {
		bits, _ := hostvalue.EncodeFloat(input.Type, random.Float64())
		return bits
	}
	if input.Max == nil {
		return 1
	}
	least := min(0, *input.Max)
	if input.Min != nil {
		least = max(least, *input.Min)
	}
	return uint64(least) + random.Uint64N(uint64(*input.Max-least)+1)
}
