package protocol

import (
	"errors"
	"math"
	"slices"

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

// rawInputField is the number of Request.raw_input_contents.
const rawInputField = 7

// maxMessages bounds the tensors and parameters of a request, each of which is slow to decode for its size.
const maxMessages = 1 << 14

// UnmarshalRequest reads an inference's message, once the memory that it will take has been charged to lease.
// Its raw_input_contents share data's memory, and are not charged.
func UnmarshalRequest(data []byte, lease *budget.Lease) (*pb.Request, error) {
	var raw, others [][]byte
	// The other fields are in runs between the raw ones.
	start := 0
	for at := 0; at < len(data); {
		number, wireType, length := protowire.ConsumeField(data[at:])
		if length < 0 {
			return nil, notProto(protowire.ParseError(length))
		}
		if number == rawInputField && wireType == protowire.BytesType {
			if len(raw) == maxMessages {
				return nil, tooManyMessages()
			}
			raw = append(raw, contentOf(data[at:]))
			others = append(others, data[start:at])
			start = at + length
		}
		at += length
	}
	if err := lease.Grow(int64(len(raw)) * fieldWeight); err != nil {
		return nil, err
	}
	message := &pb.Request{RawInputContents: raw}
	return message, merge(append(others, data[start:]), message, lease)
}

// contentOf returns the content of the valid field of bytes that data starts with.
func contentOf(data []byte) []byte {
	_, _, tag := protowire.ConsumeTag(data)
	content, _ := protowire.ConsumeBytes(data[tag:])
	return slices.Clip(content)
}

// merge adds runs of fields to a message.
func merge(runs [][]byte, message proto.Message, lease *budget.Lease) error {
	runs = slices.DeleteFunc(runs, func(run []byte) bool { return len(run) == 0 })
	var s weigher
	for _, run := range runs {
		if err := s.weigh(run, message.ProtoReflect().Descriptor()); err != nil {
			return err
		}
	}
	if err := lease.Grow(s.bytes); err != nil {
		return err
	}
	for _, run := range runs {
		if err := (proto.UnmarshalOptions{Merge: true, DiscardUnknown: true}).Unmarshal(run, message); err != nil {
			return notProto(err)
		}
	}
	return nil
}

func tooManyMessages() error {
	return outcome.TooLarge.Errorf("the request has more than %d tensors and parameters", maxMessages)
}

func notProto(err error) error { return invalid("the request is not a valid protocol buffer: %w", err) }

// weigher adds up what decoding will allocate, which for many small fields is far more than their size on the wire.
type weigher struct{ bytes, messages int64 }

// weigh recurses no deeper than the protocol's messages nest, since none contains its own kind.
func (s *weigher) weigh(data []byte, message protoreflect.MessageDescriptor) error {
	s.bytes += messageWeight
	s.messages++
	if s.messages > maxMessages {
		return tooManyMessages()
	}
	for len(data) > 0 {
		number, wireType, length := protowire.ConsumeField(data)
		if length < 0 {
			return notProto(protowire.ParseError(length))
		}
		s.bytes += fieldWeight
		if field := message.Fields().ByNumber(number); field != nil && wireType == protowire.BytesType {
			content := contentOf(data)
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
	return request, request.setParameters(func(name string) any { return protoValue(message.Parameters[name]) })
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
