package protocol

import (
	"encoding/binary"
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/core"
)

// Upper bounds on the memory of one decoded message, and of one other field, apart from their content.
const messageWeight, fieldWeight = 512, 48

// maxMessages bounds the tensors and parameters of a request, each of which is slow to decode for its size.
const maxMessages = 1 << 14

// Unmarshal reads a gRPC message, once the memory that it will take has been charged to lease.
func Unmarshal(data []byte, message proto.Message, lease *budget.Lease) error {
	var s weigher
	if err := s.weigh(data, message.ProtoReflect().Descriptor()); err != nil {
		return err
	}
	if err := lease.Grow(s.bytes); err != nil {
		return err
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, message); err != nil {
		return notProto(err)
	}
	return nil
}

func notProto(err error) error { return invalid("the request is not a valid protocol buffer: %w", err) }

// weigher adds up what decoding will allocate, which for many small fields is far more than their size on the wire.
type weigher struct{ bytes, messages int64 }

// weigh recurses no deeper than the protocol's messages nest, since none contains its own kind.
func (s *weigher) weigh(data []byte, message protoreflect.MessageDescriptor) error {
	s.bytes += messageWeight
	s.messages++
	if s.messages > maxMessages {
		return outcome.TooLarge.Errorf("the request has more than %d tensors and parameters", maxMessages)
	}
	for len(data) > 0 {
		number, wireType, length := protowire.ConsumeField(data)
		if length < 0 {
			return notProto(protowire.ParseError(length))
		}
		s.bytes += fieldWeight
		if field := message.Fields().ByNumber(number); field != nil && wireType == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(data)
			content, _ := protowire.ConsumeBytes(data[tag:])
			if field.Message() == nil {
				s.bytes += contentWeight(field.Kind(), content)
			} else if err := s.weigh(content, field.Message()); err != nil {
				return err
			}
		}
		data = data[length:]
	}
	return nil
}

func contentWeight(kind protoreflect.Kind, content []byte) (weight int64) {
	switch kind {
	case protoreflect.BytesKind, protoreflect.StringKind, protoreflect.FloatKind, protoreflect.DoubleKind, protoreflect.BoolKind:
		return int64(len(content))
	}
	for _, b := range content {
		if b < 0x80 { // The last byte of an integer.
			weight += 8
		}
	}
	return weight
}

// DecodeProto reads a gRPC request. The tensors may share its memory.
func DecodeProto(message *pb.Request, lease *budget.Lease) (*Request, error) {
	request := &Request{ID: message.Id}
	raw := message.RawInputContents
	if len(raw) != 0 && len(raw) != len(message.Inputs) {
		return nil, invalid("there are %d inputs, but %d raw_input_contents", len(message.Inputs), len(raw))
	}
	for i, input := range message.Inputs {
		tensor, err := declare(input.Datatype, input.Shape)
		var array core.Array
		err = errors.Join(err, refuseExtensions(input.Parameters))
		switch {
		case err != nil:
		case len(raw) == 0:
			array, err = tensor.withContents(input.Contents, lease)
		case proto.Size(input.Contents) > 0:
			err = invalid("give either contents or raw_input_contents")
		default:
			array, err = tensor.withBytes(raw[i])
		}
		if err != nil {
			return nil, about("input", input.Name, err)
		}
		request.Inputs = append(request.Inputs, Tensor{Name: input.Name, Array: array})
	}
	for _, output := range message.Outputs {
		if err := refuseExtensions(output.Parameters); err != nil {
			return nil, about("output", output.Name, err)
		}
		request.Outputs = append(request.Outputs, Tensor{Name: output.Name})
	}
	return request, request.setNumbers(func(name string) (int64, bool) {
		switch value := message.Parameters[name].GetValue().(type) {
		case *pb.Parameter_Int64Param:
			return value.Int64Param, true
		case *pb.Parameter_Uint64Param:
			return int64(min(value.Uint64Param, math.MaxInt64)), true
		default:
			return 0, value == nil
		}
	})
}

func (d declared) withContents(c *pb.Contents, lease *budget.Lease) (core.Array, error) {
	spare := 32 - d.Type.Bits()
	switch d.Type {
	case core.Bool:
		return withValues(d, c.GetBoolContents(), lease, func(v bool) (uint64, bool) {
			if v {
				return 1, true
			}
			return 0, true
		})
	case core.I8, core.I16, core.I32:
		return withValues(d, c.GetIntContents(), lease, func(v int32) (uint64, bool) { return uint64(v), v<<spare>>spare == v })
	case core.U8, core.U16, core.U32:
		return withValues(d, c.GetUintContents(), lease, func(v uint32) (uint64, bool) { return uint64(v), v<<spare>>spare == v })
	case core.I64:
		return withValues(d, c.GetInt64Contents(), lease, func(v int64) (uint64, bool) { return uint64(v), true })
	case core.U64:
		return withValues(d, c.GetUint64Contents(), lease, func(v uint64) (uint64, bool) { return v, true })
	case core.F32:
		return withValues(d, c.GetFp32Contents(), lease, func(v float32) (uint64, bool) { return uint64(math.Float32bits(v)), true })
	case core.F64:
		return withValues(d, c.GetFp64Contents(), lease, func(v float64) (uint64, bool) { return math.Float64bits(v), true })
	}
	return core.Array{}, invalid("%s has no field in contents; send it in raw_input_contents", datatypeOf(d.Type))
}

func withValues[T any](d declared, values []T, lease *budget.Lease, encode func(T) (bits uint64, fits bool)) (core.Array, error) {
	if len(values) != d.count {
		return core.Array{}, d.wrongCount(len(values))
	}
	if err := lease.Grow(int64(d.size())); err != nil {
		return core.Array{}, err
	}
	d.Data = make([]byte, d.size())
	for i, value := range values {
		bits, fits := encode(value)
		if !fits {
			return core.Array{}, invalid("value %d of the %s data, %v, %w", i, datatypeOf(d.Type), value, errRange)
		}
		store(d.Data[i*d.width():][:d.width()], bits)
	}
	return d.Array, nil
}

// rawOutputField is the number of Response.raw_output_contents.
const rawOutputField = 6

// Proto returns a gRPC response as pieces to be sent one after the other, which spares a copy of each tensor.
func (r *Response) Proto() ([][]byte, error) {
	message := &pb.Response{ModelName: r.Model, ModelVersion: Version, Id: r.ID}
	if r.StateID != 0 {
		message.Parameters = map[string]*pb.Parameter{stateParameter: {Value: &pb.Parameter_Int64Param{Int64Param: r.StateID}}}
	}
	pieces := make([][]byte, 1, 1+2*len(r.Outputs))
	for _, output := range r.Outputs {
		message.Outputs = append(message.Outputs, &pb.Tensor{
			Name:     output.Name,
			Datatype: datatypeOf(output.Type),
			Shape:    widen(output.Shape),
		})
		tag := protowire.AppendTag(nil, rawOutputField, protowire.BytesType)
		pieces = append(pieces, binary.AppendUvarint(tag, uint64(len(output.Data))), output.Data)
	}
	var err error
	pieces[0], err = proto.Marshal(message)
	return pieces, err
}
