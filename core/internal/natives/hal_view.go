package natives

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/status"
)

// viewNatives are those that hal and hal_inline have in common.
func viewNatives() []native {
	property := func(get func(*View) uint32) handler {
		return func(_ *Host, args, results []vm.Value) error {
			results[0].Bits = uint64(get(viewOf(args[0])))
			return nil
		}
	}
	return []native{
		{"buffer.subspan", "buffer I I", "r", bufferSubspan},
		{"buffer.length", "buffer", "I", bufferLength},
		{"buffer_view.create", "buffer I I i i [ I ]", "r", viewCreate},
		{"buffer_view.assert", "view bytes i i [ I ]", "v", viewAssert},
		{"buffer_view.buffer", "view", "r", viewBuffer},
		{"buffer_view.element_type", "view", "i", property(func(v *View) uint32 { return uint32(v.Type) })},
		{"buffer_view.encoding_type", "view", "i", property(func(v *View) uint32 { return v.Encoding })},
		{"buffer_view.rank", "view", "i", property(func(v *View) uint32 { return uint32(len(v.Shape)) })},
		{"buffer_view.dim", "view i", "I", viewDim},
		{"buffer_view.trace", "bytes [ view ]", "v", viewTrace},
	}
}

func bufferSubspan(_ *Host, args, results []vm.Value) error {
	whole, offset, length := bufferOf(args[0]), i64(args[1]), i64(args[2])
	part, err := BufferOver(whole.Range, offset, length)
	if err != nil {
		return err
	}
	results[0].Ref = part
	return nil
}

func bufferLength(_ *Host, args, results []vm.Value) error {
	results[0].Bits = uint64(bufferOf(args[0]).Length)
	return nil
}

func appendShape(shape []int, dims []vm.Value) []int {
	for _, dim := range dims {
		shape = append(shape, int(dim.Bits))
	}
	return shape
}

func viewCreate(_ *Host, args, results []vm.Value) error {
	buffer, offset, length := bufferOf(args[0]), i64(args[1]), i64(args[2])
	elementType, encoding, dims := element.Type(args[3].Bits), u32(args[4]), items(args[5:])
	if offset != 0 || length != buffer.Length {
		part, err := BufferOver(buffer.Range, offset, length)
		if err != nil {
			return err
		}
		defer part.Release()
		buffer = part
	}
	view, err := viewOver(buffer, elementType, appendShape(make([]int, 0, 8), dims))
	if err != nil {
		return err
	}
	view.Encoding = encoding
	results[0].Ref = view
	return nil
}

// viewOver is [NewView] for a tensor that a module made, which may be of packed booleans.
func viewOver(buffer *Buffer, t element.Type, shape []int) (*View, error) {
	if holdsPacked(buffer.Length, t, shape) {
		return NewPackedView(buffer, shape), nil
	}
	return NewView(buffer, t, shape)
}

func viewAssert(_ *Host, args, _ []vm.Value) error {
	view, name := viewOf(args[0]), args[1]
	elementType, encoding, dims := element.Type(args[2].Bits), u32(args[3]), items(args[4:])
	sameShape := slices.EqualFunc(view.Shape, dims, func(got int, want vm.Value) bool { return got == int(want.Bits) })
	if !sameShape || !element.Fits(view.Type, elementType) {
		return status.Errorf(status.InvalidArgument, "%s is %v, but the function expects %s",
			textOf(name), view, element.Describe(elementType, appendShape(nil, dims)))
	}
	if encoding != 0 && encoding != view.Encoding {
		return status.Errorf(status.InvalidArgument, "%s has encoding %d, but the function expects %d", textOf(name), view.Encoding, encoding)
	}
	return nil
}

func viewBuffer(_ *Host, args, results []vm.Value) error {
	view := viewOf(args[0])
	if view.Type == element.Bool {
		results[0].Ref = booleanBuffer(view)
		return nil
	}
	view.Buffer.Retain()
	results[0].Ref = view.Buffer
	return nil
}

func viewDim(_ *Host, args, results []vm.Value) error {
	view, axis := viewOf(args[0]), i32(args[1])
	if axis < 0 || axis >= int64(len(view.Shape)) {
		return status.Errorf(status.InvalidArgument, "the function needs dimension %d of a %v tensor, which has %d", axis, view, len(view.Shape))
	}
	results[0].Bits = uint64(view.Shape[axis])
	return nil
}

func (h *Host) download(view *View) (hostvalue.Value, error) {
	size := view.Buffer.Length
	if view.Packed {
		size += int64(view.Count())
	}
	if err := h.borrow(size); err != nil {
		return hostvalue.Value{}, err
	}
	data, err := view.Download(h.Context)
	layout := hostvalue.Layout{Type: view.Type, Shape: view.Shape}
	return hostvalue.Value{Kind: hostvalue.Tensor, Layout: layout, Data: data}, err
}

func viewTrace(h *Host, args, _ []vm.Value) error {
	title, views := textOf(args[0]), items(args[1:])
	var text bytes.Buffer
	fmt.Fprintf(&text, "=== %s ===\n", title)
	for _, view := range views {
		if err := status.FromContext(h.Context); err != nil {
			return err
		}
		if err := h.borrow(printedSize(viewOf(view))); err != nil {
			return err
		}
		value, err := h.download(viewOf(view))
		if err != nil {
			return err
		}
		if err := hostvalue.PrintTensor(&text, value); err != nil {
			return err
		}
		text.WriteByte('\n')
	}
	text.WriteByte('\n')
	_, err := text.WriteTo(h.Env.Trace)
	return err
}

// printedSize estimates from above the bytes that a tensor's text takes while its buffer grows.
func printedSize(view *View) int64 {
	const perElement, perDimension, withoutElements = 64, 4, 8 << 20
	if view.Buffer.Length == 0 {
		return withoutElements
	}
	count := min(int64(view.Count()), math.MaxInt32)
	return (count + 1) * (perElement + perDimension*int64(len(view.Shape)))
}
