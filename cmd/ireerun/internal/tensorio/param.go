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
	// Sign is Signed or Unsigned if the model says which its integers are.
	Sign element.Kind
	// Name is set if the value was given by name, and then stands for its position in messages.
	Name string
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

// withSign gives a type with no sign the one that the model declares, so that a value of the other is out of range.
func (p Param) withSign(t element.Type) element.Type {
	if element.KindOf(t) == element.Signless && p.Sign != 0 {
		return element.Make(p.Sign, t.Bits())
	}
	return t
}

func (p Param) takesShape(shape []int) bool {
	return !p.Ranked || slices.EqualFunc(p.Shape, shape, func(want, got int) bool { return want == element.Dynamic || want == got })
}

func (p Param) takesType(t element.Type) bool { return p.Type == 0 || element.Fits(t, p.Type) }
