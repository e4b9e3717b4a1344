package inference

import (
	"net/http"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
)

const (
	inferenceService = "inference.GRPCInferenceService"
	healthService    = "grpc.health.v1.Health"
)

// Whether a method needs the token. Probes carry none.
const (
	guarded = true
	open    = false
)

func (s *Server) grpcMethods() map[string]http.HandlerFunc {
	const inference, health = "/" + inferenceService + "/", "/" + healthService + "/"
	return map[string]http.HandlerFunc{
		inference + "ServerLive":            unary(s, open, (*exchange).serverLive),
		inference + "ServerReady":           unary(s, open, (*exchange).serverReady),
		inference + "ServerMetadata":        unary(s, guarded, (*exchange).serverMetadata),
		inference + "ModelReady":            unary(s, guarded, (*exchange).modelReady),
		inference + "ModelMetadata":         unary(s, guarded, (*exchange).modelMetadata),
		inference + "ModelInfer":            s.grpcInfer,
		inference + "ModelStreamInfer":      s.grpcStream,
		inference + "ModelConfig":           unary(s, guarded, (*exchange).modelConfig),
		inference + "ModelStatistics":       unary(s, guarded, (*exchange).modelStatistics),
		inference + "RepositoryIndex":       unary(s, guarded, (*exchange).repositoryIndex),
		inference + "RepositoryModelLoad":   unary(s, guarded, controlModel(true)),
		inference + "RepositoryModelUnload": unary(s, guarded, controlModel(false)),
		health + "Check":                    unary(s, open, (*exchange).checkHealth),
		health + "List":                     unary(s, open, (*exchange).listHealth),
		health + "Watch":                    s.watchHealth,
	}
}

// messageOf is the pointer type of a generated message.
type messageOf[T any] interface {
	*T
	proto.Message
}

// unary makes the handler of a method that takes one message and gives one.
func unary[T any, In messageOf[T]](s *Server, needsToken bool, answer func(*exchange, In) (proto.Message, error)) http.HandlerFunc {
	query := func(x *exchange) (protocol.Pieces, error) {
		if err := s.token.check(x.r); err != nil && needsToken {
			return nil, err
		}
		request := In(new(T))
		if err := x.receiveQuery(request); err != nil {
			return nil, err
		}
		response, err := answer(x, request)
		if err != nil {
			return nil, err
		}
		return protocol.Marshal(response)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		x := s.beginGRPC(w, r)
		defer x.end()
		x.answerGRPC(query(x))
	}
}

func (s *Server) grpcInfer(w http.ResponseWriter, r *http.Request) {
	x := s.beginGRPC(w, r)
	defer x.end()
	pieces, err := x.inferGRPC()
	x.record(viaGRPC, err)
	x.answerGRPC(pieces, err)
}

func (x *exchange) inferGRPC() (protocol.Pieces, error) {
	if err := x.admit(); err != nil {
		return nil, err
	}
	data, err := x.receiveOnlyMessage(x.server.options.MaxRequestSize)
	if err != nil {
		return nil, err
	}
	message, err := x.unmarshalGRPC(data)
	if err != nil {
		return nil, err
	}
	request, err := x.decodeGRPC(message)
	if err != nil {
		return nil, err
	}
	pending, err := x.submit(message.ModelVersion, request)
	if err != nil {
		return nil, err
	}
	response, err := pending.Wait()
	if err != nil {
		return nil, err
	}
	return checkSize(response.Proto())
}

func (x *exchange) unmarshalGRPC(data []byte) (*pb.Request, error) {
	message, err := protocol.UnmarshalRequest(data, x.lease)
	if err != nil {
		return nil, err
	}
	if len(message.RawInputContents) == 0 { // No tensor shares its memory.
		x.lease.Shrink(int64(cap(data)))
	}
	return message, nil
}

// decodeGRPC also sets x.served.
func (x *exchange) decodeGRPC(message *pb.Request) (_ *protocol.Request, err error) {
	x.served, err = x.server.models.Find(message.ModelName)
	if err != nil {
		return nil, err
	}
	return protocol.DecodeProto(message, x.lease)
}

func (x *exchange) serverLive(*emptypb.Empty) (proto.Message, error) {
	return &pb.Answer{Yes: true}, nil
}

func (x *exchange) serverReady(*emptypb.Empty) (proto.Message, error) {
	return &pb.Answer{Yes: x.server.ready()}, nil
}

func (x *exchange) serverMetadata(*emptypb.Empty) (proto.Message, error) {
	return &pb.ServerMetadata{Name: serverName, Version: x.server.options.Version, Extensions: extensions}, nil
}

// modelReady says no, and gives no error, for a version that is not loaded. Triton's clients ask that after a rollout.
func (x *exchange) modelReady(name *pb.ModelName) (proto.Message, error) {
	served, m, err := x.server.find(name.Name, name.Version)
	if served == nil {
		return nil, err
	}
	return &pb.Answer{Yes: x.server.modelReady(m)}, nil
}

func (x *exchange) modelMetadata(name *pb.ModelName) (proto.Message, error) {
	served, m, err := x.server.find(name.Name, name.Version)
	if err != nil {
		return nil, err
	}
	convert := func(descriptions []protocol.Description) (tensors []*pb.Tensor) {
		for _, d := range descriptions {
			tensors = append(tensors, &pb.Tensor{Name: d.Name, Datatype: d.Datatype, Shape: d.Shape})
		}
		return tensors
	}
	signature := m.Signature()
	return &pb.ModelMetadata{
		Name:       m.Name(),
		Versions:   versionsOf(served),
		Platform:   platform,
		Inputs:     convert(protocol.Describe(signature.Inputs)),
		Outputs:    convert(protocol.Describe(signature.Outputs)),
		Properties: signature.Properties(),
	}, nil
}

func (x *exchange) modelConfig(name *pb.ModelName) (proto.Message, error) {
	config, err := x.server.modelConfig(name.Name, name.Version)
	return &pb.ConfigResponse{Config: config}, err
}

func (x *exchange) modelStatistics(name *pb.ModelName) (proto.Message, error) {
	return x.server.statistics(name.Name, name.Version)
}

func (x *exchange) repositoryIndex(request *pb.IndexRequest) (proto.Message, error) {
	return x.server.index(request)
}

func controlModel(load bool) func(*exchange, *pb.ControlRequest) (proto.Message, error) {
	return func(x *exchange, request *pb.ControlRequest) (proto.Message, error) {
		liftDeadlines(x.control) // A model may have to be compiled.
		return new(emptypb.Empty), x.server.control(x.r.Context(), load, request)
	}
}
