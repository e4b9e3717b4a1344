package signature

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/status"
)

// Bounds are the least and the greatest value that is allowed. Nil stands for no limit.
type Bounds struct {
	Min *int64 `json:"min,omitempty"`
	Max *int64 `json:"max,omitempty"`
}

// Dimension is what a model says of one axis of a tensor.
type Dimension struct {
	Name string `json:"name,omitempty"`
	Bounds
}

func (b Bounds) isSet() bool { return b.Min != nil || b.Max != nil }

func (b Bounds) least() int64 {
	if b.Min == nil {
		return math.MinInt64
	}
	return *b.Min
}

func (b Bounds) greatest() int64 {
	if b.Max == nil {
		return math.MaxInt64
	}
	return *b.Max
}

func (b Bounds) hold(value int64) bool { return value >= b.least() && value <= b.greatest() }

// override copies each limit that other has.
func (b *Bounds) override(other Bounds) error {
	if other.Min != nil {
		b.Min = new(*other.Min)
	}
	if other.Max != nil {
		b.Max = new(*other.Max)
	}
	if b.least() > b.greatest() {
		return fmt.Errorf("the min of %d is above the max of %d", *b.Min, *b.Max)
	}
	return nil
}

// String ends a sentence such as "it must be". It is empty if there is no limit.
func (b Bounds) String() string {
	switch {
	case b.Min != nil && b.Max != nil:
		return fmt.Sprintf("from %d to %d", *b.Min, *b.Max)
	case b.Min != nil:
		return fmt.Sprintf("at least %d", *b.Min)
	case b.Max != nil:
		return fmt.Sprintf("at most %d", *b.Max)
	}
	return ""
}

// axisOf is one dimension of one input.
type axisOf struct{ input, axis int }

// link is two dimensions that have the same name.
type link struct{ first, later axisOf }

func (s *Signature) linkDimensions() {
	s.links = nil
	firsts := map[string]axisOf{}
	for i, p := range s.Inputs {
		for axis, dim := range p.Dims {
			if first, seen := firsts[dim.Name]; seen {
				s.links = append(s.links, link{first, axisOf{i, axis}})
			} else if dim.Name != "" {
				firsts[dim.Name] = axisOf{i, axis}
			}
		}
	}
}

// CheckLinks refuses inputs in which two dimensions of one name differ. shapeOf returns nil for what is no tensor.
func (s *Signature) CheckLinks(shapeOf func(input int) []int) error {
	for _, l := range s.links {
		first, later := shapeOf(l.first.input), shapeOf(l.later.input)
		if l.first.axis >= len(first) || l.later.axis >= len(later) || first[l.first.axis] == later[l.later.axis] {
			continue
		}
		p := &s.Inputs[l.first.input]
		return invalid("%s is %d in dimension %d of %s, but %d in dimension %d of %s; %s takes one size for it",
			p.Dims[l.first.axis].Name, first[l.first.axis], l.first.axis, p.Name,
			later[l.later.axis], l.later.axis, s.Inputs[l.later.input].Name, s.Name)
	}
	return nil
}

// CheckShape refuses a shape with a dimension outside its bounds.
func (p *Param) CheckShape(shape []int) error {
	if len(p.Dims) > 0 && len(p.Dims) != len(shape) {
		return invalid("expected %d dimensions, but got %d", len(p.Dims), len(shape))
	}
	for axis, dim := range p.Dims {
		if !dim.hold(int64(shape[axis])) {
			return invalid("%s is %d, but must be %v", p.AxisName(axis), shape[axis], dim.Bounds)
		}
	}
	return nil
}

// AxisName spells one of p.Dims: dimension 1 (sequence_length).
func (p *Param) AxisName(axis int) string {
	if name := p.Dims[axis].Name; name != "" {
		return fmt.Sprintf("dimension %d (%s)", axis, name)
	}
	return fmt.Sprint("dimension ", axis)
}

// LimitsElements reports whether p refuses some tensors of type t for their content.
func (p *Param) LimitsElements(t element.Type) bool {
	if p.Sign == 0 && !p.isSet() {
		return false
	}
	if !hostvalue.IsWhole(t) {
		return true
	}
	run := p.allowed(t)
	return run.Empty || run.Span != maskOf(t)
}

func maskOf(t element.Type) uint64 { return math.MaxUint64 >> (64 - t.Bits()) }

// allowed returns the values of type t that p takes. A signless type is read as signed, as it is printed.
func (p *Param) allowed(t element.Type) hostvalue.Run {
	greatestSigned := int64(maskOf(t) >> 1)
	if kind := element.KindOf(t); kind != element.Unsigned && kind != element.Boolean {
		least := max(p.least(), -greatestSigned-1)
		if p.Sign == element.Unsigned {
			least = max(least, 0)
		}
		greatest := min(p.greatest(), greatestSigned)
		return hostvalue.Run{First: uint64(least), Span: uint64(greatest - least), Empty: least > greatest}
	}
	least := uint64(max(p.least(), 0))
	greatest := maskOf(t)
	if p.Sign == element.Signed {
		greatest = uint64(greatestSigned)
	}
	if p.Max != nil {
		greatest = min(greatest, uint64(*p.Max))
	}
	return hostvalue.Run{First: least, Span: greatest - least, Empty: least > greatest || p.greatest() < 0}
}

// CheckElements refuses a tensor with an element that is outside p's bounds, or that p would read with the other sign.
// Nil data stands for zeros.
func (p *Param) CheckElements(ctx context.Context, t element.Type, shape []int, data []byte) error {
	if !hostvalue.IsWhole(t) {
		return invalid("expected integers, but got %v", t)
	}
	count := hostvalue.Layout{Shape: shape}.Count()
	if data == nil {
		count = min(count, 1)
		data = make([]byte, hostvalue.CellSize(t))
	}
	i, err := hostvalue.FirstOutside(ctx, data, t, count, p.allowed(t))
	if err != nil || i < 0 {
		return err
	}
	place := "the value"
	if len(shape) > 0 {
		place = "element " + hostvalue.FormatIndex(shape, i)
	}
	return p.refusal(place, hostvalue.DecodeInteger(t, hostvalue.Load(data, t.StorageBits(), i)), t.Bits())
}

// CheckInteger is [Param.CheckElements] for a number that is yet to be stored as the integer type t.
func (p *Param) CheckInteger(n hostvalue.Integer, t element.Type) error {
	if p.breaksBounds(n) || p.breaksSign(n, t.Bits()) {
		return p.refusal("the value", n, t.Bits())
	}
	return nil
}

func (p *Param) breaksBounds(n hostvalue.Integer) bool {
	switch {
	case n.Negative:
		return !p.hold(int64(-n.Magnitude))
	case n.Magnitude > math.MaxInt64:
		return p.Max != nil
	}
	return !p.hold(int64(n.Magnitude))
}

func (p *Param) breaksSign(n hostvalue.Integer, width int) bool {
	_, fits := n.Encode(element.Make(cmp.Or(p.Sign, element.Signless), width))
	return !fits
}

func (p *Param) refusal(place string, n hostvalue.Integer, width int) error {
	if p.breaksBounds(n) {
		return invalid("%s is %v, but must be %v", place, n, p.Bounds)
	}
	least, greatest := hostvalue.Limits(element.Make(p.Sign, width))
	return invalid("%s is %v, but must be from %v to %d, since the input has %d bits and is %s",
		place, n, hostvalue.Integer{Negative: least > 0, Magnitude: least}, greatest, width, cmp.Or(p.SignName(), "signless"))
}

// SignName returns signed, unsigned, or nothing if no sign is declared.
func (p *Param) SignName() string {
	switch p.Sign {
	case element.Signed:
		return "signed"
	case element.Unsigned:
		return "unsigned"
	default:
		return ""
	}
}

// ParseSign is the inverse of [Param.SignName]. It returns 0 for any other text.
func ParseSign(name string) element.Kind {
	switch name {
	case "signed":
		return element.Signed
	case "unsigned":
		return element.Unsigned
	}
	return 0
}

func invalid(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, format, args...)
}
