package natives

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/status"
)

// viewNatives are those that hal and hal_inline have in common.
func viewNatives() []native {
	property := func(get func(*View) uint32) handler {
		return func(_ *Call, args, results []vm.Value) error {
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

func viewOf(v vm.Value) *View { return v.Ref.(*View) }

func bufferSubspan(_ *Call, args, results []vm.Value) error {
	buffer, err := BufferOver(bufferOf(args[0]).Range, i64(args[1]), i64(args[2]))
	if err == nil {
		results[0].Ref = buffer
	}
	return err
}

func bufferLength(_ *Call, args, results []vm.Value) error {
	results[0].Bits = uint64(bufferOf(args[0]).Length)
	return nil
}

func appendShape(shape []int, dims []vm.Value) []int {
	for _, dim := range dims {
		shape = append(shape, int(dim.Bits))
	}
	return shape
}

func viewCreate(_ *Call, args, results []vm.Value) error {
	buffer := bufferOf(args[0])
	if offset, length := i64(args[1]), i64(args[2]); offset != 0 || length != buffer.Length {
		var err error
		if buffer, err = BufferOver(buffer.Range, offset, length); err != nil {
			return err
		}
		defer buffer.Release()
	}
	view, err := NewView(buffer, element.Type(args[3].Bits), appendShape(make([]int, 0, 8), args[6:]))
	if err == nil {
		view.Encoding, results[0].Ref = uint32(args[4].Bits), view
	}
	return err
}

func viewAssert(_ *Call, args, _ []vm.Value) error {
	view, wanted, encoding, dims := viewOf(args[0]), element.Type(args[2].Bits), uint32(args[3].Bits), args[5:]
	if !element.Fits(view.Type, wanted) || !slices.EqualFunc(view.Shape, dims, func(got int, want vm.Value) bool { return got == int(want.Bits) }) {
		return status.Errorf(status.InvalidArgument, "%s is %v, but the function expects %s",
			textOf(args[1]), view, element.Describe(wanted, appendShape(nil, dims)))
	}
	if encoding != 0 && encoding != view.Encoding {
		return status.Errorf(status.InvalidArgument, "%s has encoding %d, but the function expects %d", textOf(args[1]), view.Encoding, encoding)
	}
	return nil
}

func viewBuffer(_ *Call, args, results []vm.Value) error {
	buffer := viewOf(args[0]).Buffer
	buffer.Retain()
	results[0].Ref = buffer
	return nil
}

func viewDim(_ *Call, args, results []vm.Value) error {
	view := viewOf(args[0])
	if args[1].Bits >= uint64(len(view.Shape)) {
		return status.Errorf(status.InvalidArgument, "the function needs dimension %d of a %v tensor, which has %d", i32(args[1]), view, len(view.Shape))
	}
	results[0].Bits = uint64(view.Shape[args[1].Bits])
	return nil
}

func (c *Call) download(v vm.Value) (hostvalue.Value, error) {
	view := viewOf(v)
	value := hostvalue.Value{Kind: hostvalue.Tensor, Layout: hostvalue.Layout{Type: view.Type, Shape: view.Shape}, Data: make([]byte, view.Buffer.Length)}
	return value, view.Buffer.Read(c.Context, value.Data)
}

func viewTrace(c *Call, args, _ []vm.Value) error {
	var text bytes.Buffer
	fmt.Fprintf(&text, "=== %s ===\n", textOf(args[0]))
	for _, arg := range args[2:] {
		value, err := c.download(arg)
		if err != nil {
			return err
		}
		if err := hostvalue.PrintTensor(&text, value); err != nil {
			return err
		}
		text.WriteByte('\n')
	}
	text.WriteByte('\n')
	_, err := text.WriteTo(c.Env.Trace)
	return err
}
