package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/tensorio"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/signature"
)

const maxHostBuffer = 1 << 30

// readArguments reads --input values into the memory of the module's device. The caller closes the result.
func (a *app) readArguments(ctx context.Context, module *core.Module, function *core.Function, specs []string) (core.Results, error) {
	args := make(core.Results, len(function.Inputs()))
	specs, params, positions, err := a.arrangeInputs(function.Inputs(), specs)
	if err == nil {
		err = tensorio.ReadInputs(specs, params, a.notice, func(input tensorio.Input) (err error) {
			args[positions[0]], err = upload(ctx, module.Device(), input)
			positions = positions[1:]
			return err
		})
	}
	if err != nil {
		args.Close()
		return nil, fmt.Errorf("%w\n  the function is %s", err, function)
	}
	return args, nil
}

// arrangeInputs returns --input values without their names, and the parameters and positions that they fill in turn.
// The values keep their order, since one may continue in the file of another.
func (a *app) arrangeInputs(inputs []core.Param, given []string) (specs []string, params []tensorio.Param, positions []int, err error) {
	named, err := tensorio.InputsByName(given, namesOf(inputs), a.notice)
	if named == nil {
		for i, input := range inputs {
			params = append(params, paramOf(input))
			positions = append(positions, i)
		}
		return given, params, positions, err
	}
	for _, n := range named {
		param := paramOf(inputs[n.Position])
		param.Name = inputs[n.Position].Name
		specs = append(specs, n.Spec)
		params = append(params, param)
		positions = append(positions, n.Position)
	}
	return specs, params, positions, nil
}

func namesOf(params []core.Param) []string {
	return each(params, func(p core.Param) string { return p.Name })
}

func paramOf(input core.Param) tensorio.Param {
	layout := hostvalue.Layout{Type: element.Type(input.Type), Shape: input.Shape}
	sign := signature.ParseSign(input.Sign)
	switch input.Kind {
	case core.KindTensor:
		return tensorio.Param{Kind: hostvalue.Tensor, Layout: layout, Ranked: input.Ranked, Sign: sign}
	case core.KindScalar:
		return tensorio.Param{Kind: hostvalue.Scalar, Layout: layout, Ranked: true, Sign: sign}
	case core.KindBuffer:
		return tensorio.Param{Kind: hostvalue.DeviceBuffer}
	case core.KindList:
		return tensorio.Param{Kind: hostvalue.List}
	case core.KindBytes:
		return tensorio.Param{Kind: hostvalue.HostBuffer}
	}
	return tensorio.Param{Kind: hostvalue.Reference}
}

// upload returns input as an argument for core. Even with an error, it may be a tensor to close.
func upload(ctx context.Context, device *core.Device, input tensorio.Input) (any, error) {
	switch input.Kind {
	case hostvalue.Null:
		return nil, nil
	case hostvalue.Scalar:
		value, err := input.Value()
		return scalarArgument(value), err
	case hostvalue.HostBuffer:
		if size, _ := element.ByteSize(input.Type, input.Shape); size > maxHostBuffer {
			return nil, invalid("%s is %d bytes; the limit for a vm.buffer is %d", input.Layout, size, maxHostBuffer)
		}
		value, err := input.Value()
		return core.Bytes(value.Data), err
	}
	tensor, err := device.NewTensor(ctx, core.ElementType(input.Type), input.Shape...)
	if err != nil {
		return nil, err
	}
	var fillErr error
	err = core.Update(ctx, tensor, func(data []core.Raw) {
		fillErr = input.Fill(unsafe.Slice((*byte)(unsafe.SliceData(data)), len(data)))
	})
	if input.Kind == hostvalue.DeviceBuffer {
		return core.Buffer{Tensor: tensor}, errors.Join(fillErr, err)
	}
	return tensor, errors.Join(fillErr, err)
}

func scalarArgument(value hostvalue.Value) any {
	bits := value.Bits()
	switch value.Type {
	case element.F32:
		return math.Float32frombits(uint32(bits))
	case element.F64:
		return math.Float64frombits(bits)
	case element.I64:
		return int64(bits)
	case element.U32, element.U64:
		return bits
	default:
		return int32(bits)
	}
}

// download copies results to host memory.
func download(ctx context.Context, results []any) ([]hostvalue.Value, error) {
	values := make([]hostvalue.Value, len(results))
	for i, result := range results {
		var err error
		values[i], err = downloadOne(ctx, result)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

func downloadOne(ctx context.Context, result any) (hostvalue.Value, error) {
	switch v := result.(type) {
	case int32:
		return hostvalue.ScalarOf(element.I32, uint64(v)), nil
	case int64:
		return hostvalue.ScalarOf(element.I64, uint64(v)), nil
	case float32:
		return hostvalue.ScalarOf(element.F32, uint64(math.Float32bits(v))), nil
	case float64:
		return hostvalue.ScalarOf(element.F64, math.Float64bits(v)), nil
	case *core.Tensor:
		array, err := v.Download(ctx)
		layout := hostvalue.Layout{Type: element.Type(array.Type), Shape: array.Shape}
		size, _ := element.ByteSize(layout.Type, layout.Shape) // A view may be of the start of a larger buffer.
		return hostvalue.Value{Kind: hostvalue.Tensor, Layout: layout, Data: array.Data[:min(size, len(array.Data))]}, err
	case core.Buffer:
		array, err := v.Tensor.Download(ctx)
		return bytesValue(hostvalue.DeviceBuffer, array.Data), err
	case core.Bytes:
		return bytesValue(hostvalue.HostBuffer, v), nil
	case []any:
		items, err := download(ctx, v)
		return hostvalue.Value{Kind: hostvalue.List, Items: items}, err
	case *core.Fence:
		return hostvalue.Value{Kind: hostvalue.Reference, TypeName: "hal.fence"}, nil
	case core.Opaque:
		return hostvalue.Value{Kind: hostvalue.Reference, TypeName: v.Type}, nil
	}
	return hostvalue.Value{}, nil
}

func bytesValue(kind hostvalue.Kind, data []byte) hostvalue.Value {
	return hostvalue.Value{Kind: kind, Layout: hostvalue.Layout{Type: element.I8, Shape: []int{len(data)}}, Data: data}
}
