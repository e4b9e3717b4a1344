package inference

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
)

// This file speaks gRPC's unary calls on net/http. grpc-go's server reads a whole message before any handler sees it,
// so it could not charge that to the memory budget, or refuse a slow sender, as the REST side does.

const (
	grpcService     = "/inference.GRPCInferenceService/"
	grpcContentType = "application/grpc"
	// A frame starts with a byte that says whether it is compressed, and four that give its length.
	framePrefix = 5
	// maxGRPCMessage keeps an error, once escaped, within the 8 KiB of metadata that clients accept.
	maxGRPCMessage = 2048
)

func (s *Server) serveGRPC(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor != 2 || r.Method != http.MethodPost || !strings.HasPrefix(r.Header.Get("Content-Type"), grpcContentType) {
		writeJSON(w, http.StatusUnsupportedMediaType,
			object{"error": "INVALID_ARGUMENT: this port speaks gRPC; REST has a port of its own"})
		return
	}
	x := s.begin(w, r)
	defer x.end()
	if limit, ok := parseGRPCTimeout(r.Header.Get("Grpc-Timeout")); ok {
		x.shorten(limit)
	}
	var pieces [][]byte
	var err error
	if method := strings.TrimPrefix(r.URL.Path, grpcService); method == "ModelInfer" {
		pieces, err = x.inferGRPC()
		x.record(viaGRPC, err)
	} else {
		pieces, err = x.queryGRPC(method)
	}
	x.sendGRPC(pieces, err)
}

func parseGRPCTimeout(text string) (time.Duration, bool) {
	units := [...]time.Duration{time.Hour, time.Minute, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
	digits := strings.TrimRight(text, "HMSmun")
	count, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || len(digits) != len(text)-1 {
		return 0, false
	}
	unit := units[strings.Index("HMSmun", text[len(digits):])]
	return min(time.Duration(count), math.MaxInt64/unit) * unit, true
}

func (x *exchange) receiveGRPC(message proto.Message) error {
	body := &pacedBody{exchange: x}
	var prefix [framePrefix]byte
	if _, err := io.ReadFull(body, prefix[:]); err != nil {
		return x.explainRead(err)
	}
	encoding := ""
	if prefix[0] != 0 {
		encoding = x.r.Header.Get("Grpc-Encoding")
	}
	length := int64(binary.BigEndian.Uint32(prefix[1:]))
	frame := &io.LimitedReader{R: body, N: length}
	data, err := x.receive(frame, length, encoding)
	if err != nil {
		return err
	}
	if encoding == "" && frame.N > 0 {
		return x.explainRead(io.ErrUnexpectedEOF)
	}
	// Answering before the client has ended its side would reset the stream, which some clients take for a failure.
	if _, err := io.ReadFull(body, prefix[:1]); err == nil {
		return outcome.Invalid.Errorf("the call has more than one message")
	}
	defer x.lease.Shrink(int64(cap(data)))
	return protocol.Unmarshal(data, message, x.lease)
}

func (x *exchange) inferGRPC() ([][]byte, error) {
	var message pb.Request
	err := x.admit()
	if err == nil {
		err = x.receiveGRPC(&message)
	}
	if err == nil {
		x.model, err = x.server.find(message.ModelName, message.ModelVersion)
	}
	if err != nil {
		return nil, err
	}
	request, err := protocol.DecodeProto(&message, x.lease)
	if err != nil {
		return nil, err
	}
	response, err := x.infer(request)
	if err != nil {
		return nil, err
	}
	return response.Proto()
}

// queryGRPC answers every method but inference.
func (x *exchange) queryGRPC(method string) ([][]byte, error) {
	isProbe := method == "ServerLive" || method == "ServerReady"
	if err := x.server.token.check(x.r); err != nil && !isProbe {
		return nil, err
	}
	var name pb.ModelName
	if method == "ModelReady" || method == "ModelMetadata" {
		if err := x.receiveGRPC(&name); err != nil {
			return nil, err
		}
	} else if _, err := io.CopyN(io.Discard, x.r.Body, firstBuffer); err == nil {
		return nil, outcome.Unsupported.Errorf("the server has no method %.200q that takes so long a message", method)
	}
	answer, err := x.server.answer(method, &name)
	if err != nil {
		return nil, err
	}
	data, err := proto.Marshal(answer)
	return [][]byte{data}, err
}

func (s *Server) answer(method string, name *pb.ModelName) (proto.Message, error) {
	switch method {
	case "ServerLive":
		return &pb.Answer{Yes: true}, nil
	case "ServerReady":
		return &pb.Answer{Yes: s.ready()}, nil
	case "ServerMetadata":
		return &pb.ServerMetadata{Name: serverName, Version: s.options.Version, Extensions: []string{extension}}, nil
	case "ModelReady":
		m, err := s.find(name.Name, name.Version)
		return &pb.Answer{Yes: err == nil && s.modelReady(m)}, err
	case "ModelMetadata":
		return s.modelMetadata(name)
	}
	return nil, outcome.Unsupported.Errorf("the server has no method %.200q", method)
}

func (s *Server) modelMetadata(name *pb.ModelName) (proto.Message, error) {
	m, err := s.find(name.Name, name.Version)
	if err != nil {
		return nil, err
	}
	signature, err := m.Signature()
	if err != nil {
		return nil, err
	}
	convert := func(descriptions []protocol.Description) (tensors []*pb.Tensor) {
		for _, d := range descriptions {
			tensors = append(tensors, &pb.Tensor{Name: d.Name, Datatype: d.Datatype, Shape: d.Shape})
		}
		return tensors
	}
	return &pb.ModelMetadata{
		Name:       m.Name(),
		Versions:   []string{protocol.Version},
		Platform:   platform,
		Inputs:     convert(protocol.Describe(signature.Inputs)),
		Outputs:    convert(protocol.Describe(signature.Outputs)),
		Properties: signature.Properties(),
	}, nil
}

func (x *exchange) sendGRPC(pieces [][]byte, err error) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	if err == nil && size > math.MaxInt32 {
		err = outcome.OutOfMemory.Errorf("the response has %d bytes, and a protocol buffer holds at most 2 GiB; use REST", size)
	}
	header := x.w.Header()
	header.Set("Content-Type", grpcContentType)
	header.Set("Grpc-Accept-Encoding", "gzip,deflate")
	// A nil value keeps net/http from adding the header.
	header["Date"] = nil
	header["Content-Length"] = nil
	if err != nil { // A response with no message has its status in the headers.
		header.Set("Grpc-Status", strconv.Itoa(int(outcome.Of(err).GRPC())))
		header.Set("Grpc-Message", percentEncode(outcome.Message(err)))
		return
	}
	out := &pacedResponse{exchange: x}
	for _, piece := range append([][]byte{binary.BigEndian.AppendUint32([]byte{0}, uint32(size))}, pieces...) {
		if _, err := out.Write(piece); err != nil {
			return
		}
	}
	header.Set(http.TrailerPrefix+"Grpc-Status", "0")
}

// percentEncode makes any text fit for the header Grpc-Message.
func percentEncode(text string) string {
	var encoded strings.Builder
	for _, b := range bytes.ToValidUTF8([]byte(text[:min(len(text), maxGRPCMessage)]), []byte("?")) {
		if b < ' ' || b > '~' || b == '%' {
			fmt.Fprintf(&encoded, "%%%02X", b)
		} else {
			encoded.WriteByte(b)
		}
	}
	return encoded.String()
}
