package protocol

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
)

// The numbers of Response.raw_output_contents and of StreamResponse.infer_response.
const (
	rawOutputField     = 6
	inferResponseField = 2
)

// Pieces are a gRPC message in parts that are sent one after the other, which spares a copy of each tensor.
type Pieces [][]byte

// Marshal returns any message as Pieces.
func Marshal(message proto.Message) (Pieces, error) {
	data, err := proto.Marshal(message)
	return Pieces{data}, err
}

// Size returns the length of the message.
func (p Pieces) Size() (size int) {
	for _, piece := range p {
		size += len(piece)
	}
	return size
}

// fieldHeader returns what comes before size bytes of a field's content.
func fieldHeader(field protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(size))
}

// Proto returns the response of ModelInfer.
func (r *Response) Proto() (Pieces, error) { return r.proto(map[string]*pb.Parameter{}) }

// StreamProto returns a response of ModelStreamInfer.
func (r *Response) StreamProto() (Pieces, error) {
	inner, err := r.proto(finalMark())
	return append(Pieces{fieldHeader(inferResponseField, inner.Size())}, inner...), err
}

// StreamError returns the response of ModelStreamInfer for a request that failed.
func StreamError(id, text string) (Pieces, error) {
	return Marshal(&pb.StreamResponse{ErrorMessage: text, InferResponse: &pb.Response{Id: id, Parameters: finalMark()}})
}

// finalMark tells Triton's clients that a request has no further response.
func finalMark() map[string]*pb.Parameter {
	return map[string]*pb.Parameter{"triton_final_response": {Value: &pb.Parameter_BoolParam{BoolParam: true}}}
}

func (r *Response) proto(parameters map[string]*pb.Parameter) (Pieces, error) {
	message := &pb.Response{ModelName: r.Model, ModelVersion: r.Version, Id: r.ID, Parameters: parameters}
	if r.StateID != 0 {
		parameters[stateParameter] = &pb.Parameter{Value: &pb.Parameter_Int64Param{Int64Param: r.StateID}}
	}
	pieces := make(Pieces, 1, 1+2*len(r.Outputs))
	for _, output := range r.Outputs {
		message.Outputs = append(message.Outputs, &pb.Tensor{
			Name:     output.Name,
			Datatype: datatypeOf(output.Type),
			Shape:    widen(output.Shape),
		})
		pieces = append(pieces, fieldHeader(rawOutputField, len(output.Data)), output.Data)
	}
	var err error
	pieces[0], err = proto.Marshal(message)
	return pieces, err
}
