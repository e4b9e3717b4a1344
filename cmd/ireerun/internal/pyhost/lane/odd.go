package lane

import (
	"context"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

// IsOdd reports whether t is an integer that NumPy lacks, such as i4 or i24.
func IsOdd(t core.ElementType) bool { return Crossing(t) != t }

// Crossing returns the type that Python has for elements of type t: for an odd integer, the next wider one.
func Crossing(t core.ElementType) core.ElementType {
	if !hostvalue.IsWhole(element.Type(t)) {
		return t
	}
	return core.ElementType(hostvalue.Carrier(element.Type(t)))
}

// Narrow converts an argument of other integers to the odd type that its input has. It returns any other argument as it is.
func Narrow(ctx context.Context, argument any, to core.ElementType) (any, error) {
	switch v := argument.(type) {
	case core.Array:
		if needsRecoding(v.Type, to) {
			return recodeArray(ctx, v, to)
		}
	case *core.Tensor:
		if needsRecoding(v.Type(), to) {
			return recode(ctx, v, to)
		}
	}
	return argument, nil
}

func needsRecoding(from, to core.ElementType) bool {
	return hostvalue.IsWhole(element.Type(from)) && from.Bits() != to.Bits()
}

func recode(ctx context.Context, tensor *core.Tensor, to core.ElementType) (core.Array, error) {
	array, err := tensor.Download(ctx)
	if err != nil {
		return core.Array{}, err
	}
	return recodeArray(ctx, array, to)
}

func recodeArray(ctx context.Context, array core.Array, to core.ElementType) (core.Array, error) {
	size, err := element.ByteSize(element.Type(to), array.Shape)
	if err != nil {
		return core.Array{}, err
	}
	count := 1
	for _, dim := range array.Shape {
		count *= dim
	}
	recoded := core.Array{Type: to, Shape: array.Shape, Data: make([]byte, size)}
	return recoded, hostvalue.RecodeContext(ctx, recoded.Data, element.Type(to), array.Data, element.Type(array.Type), count)
}
