package tensorio

import (
	"slices"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

// Param is what a function's signature says of one argument.
type Param struct {
	Kind hostvalue.Kind
	// Layout has no Type if the signature gives none. Its shape may have [element.Dynamic] dimensions.
	hostvalue.Layout
	// Ranked reports whether the signature gives the shape.
	Ranked bool
}

func (p Param) String() string {
	switch {
	case p.Kind == hostvalue.Scalar:
		return "a scalar " + p.Type.String()
	case p.Kind == hostvalue.Tensor && p.Ranked && p.Type != 0:
		return p.Layout.String()
	case p.Kind == hostvalue.Tensor || p.Kind == hostvalue.Reference:
		return "a tensor"
	}
	return "a " + hostvalue.Value{Kind: p.Kind}.VMType()
}

func (p Param) takesShape(shape []int) bool {
	return !p.Ranked || slices.EqualFunc(p.Shape, shape, func(want, got int) bool { return want == element.Dynamic || want == got })
}

func (p Param) takesType(t element.Type) bool { return p.Type == 0 || element.Fits(t, p.Type) }
