package inference_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ireerun/ireerun/core"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
)

type inferStream struct {
	t testing.TB
	grpc.ClientStream
}

var bothWays = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

func (c *client) stream(ctx context.Context, method string) inferStream {
	return inferStream{c.t, must(c.rpc.NewStream(ctx, bothWays, service+method, grpc.MaxCallRecvMsgSize(16<<20)))(c.t)}
}

func (s inferStream) send(requests ...*pb.Request) {
	for _, request := range requests {
		if err := s.SendMsg(request); err != nil {
			s.t.Error(err)
		}
	}
}

// expect checks the next answer: its first output, or with a string a part of its error.
func (s inferStream) expect(id string, want any) {
	s.t.Helper()
	var got pb.StreamResponse
	if err := s.RecvMsg(&got); err != nil {
		s.t.Fatal(err)
	}
	right := got.InferResponse.Id == id && got.InferResponse.Parameters["triton_final_response"].GetBoolParam()
	if text, isError := want.(string); isError {
		right = right && strings.Contains(got.ErrorMessage, text)
	} else {
		right = right && got.ErrorMessage == "" && bytes.Equal(got.InferResponse.RawOutputContents[0], rawOf(want))
	}
	if !right {
		s.t.Errorf("got %.600s, want %.600s for %q", got.String(), fmt.Sprint(want), id)
	}
}

func (s inferStream) status() error { return s.RecvMsg(new(pb.StreamResponse)) }

// stepRPC is step for gRPC. Its id is its index.
func stepRPC(sequence, index int64, marks ...string) *pb.Request {
	request := lookupRPC(0, index)
	request.ModelName = "tally"
	request.Id = fmt.Sprint(index)
	request.Parameters = map[string]*pb.Parameter{"sequence_id": {Value: &pb.Parameter_Int64Param{Int64Param: sequence}}}
	for _, mark := range marks {
		request.Parameters["sequence_"+mark] = &pb.Parameter{Value: &pb.Parameter_BoolParam{BoolParam: true}}
	}
	return request
}

func TestStreamsRunFarMoreRequestsThanTheQueueHoldsInOrder(t *testing.T) {
	t.Parallel()
	o := options(tally())
	o.Models[0].Instances = 2
	o.QueueDepth = 16
	c := start(t, o)
	const steps = 300
	var streams sync.WaitGroup
	for _, first := range []int64{1, 3, 5, 7} {
		s := c.stream(t.Context(), "ModelStreamInfer")
		streams.Go(func() {
			s.send(stepRPC(first, 0, "start"), stepRPC(first+1, 0, "start"))
			for i := range int64(steps) {
				s.send(stepRPC(first+i%2, i%5))
			}
			_ = s.CloseSend()
		})
		streams.Go(func() {
			s.expect("0", []int32{100})
			s.expect("0", []int32{100})
			totals := [2]int32{100, 100}
			for i := range int32(steps) {
				totals[i%2] += i % 5
				s.expect(fmt.Sprint(i%5), totals[i%2])
			}
			if err := s.status(); !errors.Is(err, io.EOF) {
				t.Error(err)
			}
		})
	}
	streams.Wait()
}

func numbersRPC(model string, values []int32) *pb.Request {
	return &pb.Request{
		ModelName:        model,
		Inputs:           []*pb.Tensor{{Name: "input0", Datatype: "INT32", Shape: []int64{int64(len(values))}}},
		RawInputContents: [][]byte{rawOf(values)},
	}
}

// One request waits for a batch for longer than others wait for memory, so the answers behind it cannot be sent.
func TestAStreamDoesNotFillTheMemoryWithItsOwnRequests(t *testing.T) {
	t.Parallel()
	ones := slices.Repeat([]int32{1}, 1_000_000)
	typed := numbersRPC("twice", ones)
	typed.RawInputContents = nil
	typed.Inputs[0].Contents = &pb.Contents{IntContents: ones}
	small, large, widened := numbersRPC("twice", ones[:1]), numbersRPC("twice", ones[:350_000]), numbersRPC("wide", ones[:1])
	resultLengths := map[*pb.Request]int{small: 2, large: 700_000, typed: 2_000_000, widened: 1_300_000}
	for name, requests := range map[string][]*pb.Request{
		"large inputs":   {small, large, large, large, large, large, large, large, large},
		"typed contents": {small, large, typed},
		"large results":  {widened, widened, widened, widened, widened, widened},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			slow := batched("steps", 2)
			slow.MaxBatchDelay = 2500 * time.Millisecond
			s := start(t, options(slow, rowsModel("twice"), rowsModel("wide"))).stream(t.Context(), "ModelStreamInfer")
			s.send(requests[0], numbersRPC("steps", []int32{4}))
			go s.send(requests[1:]...)
			for i, request := range requests {
				s.expect("", slices.Repeat([]int32{1}, resultLengths[request]))
				if i == 0 {
					s.expect("", []int32{2})
				}
			}
		})
	}
}

func TestAStreamOutlivesErrorsButNotTheServer(t *testing.T) {
	t.Parallel()
	c := start(t, options(tally()))
	s := c.stream(t.Context(), "ModelStreamInfer")
	s.send(&pb.Request{ModelName: "none", Id: "a"}, stepRPC(1, 3, "start"), stepRPC(1, far), stepRPC(1, 1), stepRPC(2, 2, "start"))
	s.expect("a", `NOT_FOUND: there is no model "none"`)
	s.expect("3", []int32{103})
	s.expect(fmt.Sprint(far), "this call caused the crash")
	s.expect("1", "the sequence 1 of the model tally is lost")
	s.expect("2", []int32{102})
	s.send(stepRPC(2, 4))
	s.expect("4", []int32{106})
	c.awaitMetric("ireerun_request_memory_bytes", 0)
	c.stop()
	expectCode(t, s.status(), codes.Unavailable, "shutting down")
}

func TestAStreamOutlivesSilence(t *testing.T) {
	t.Parallel()
	doubling(t, 400*time.Millisecond, func(limit time.Duration) bool {
		o := options(tally())
		o.ClientTimeout = limit
		o.RequestTimeout = limit
		c := start(t, o)
		var got pb.StreamResponse
		roundTrip := func(s grpc.ClientStream, request *pb.Request) error {
			_ = s.SendMsg(request) // RecvMsg tells why the stream has ended.
			return s.RecvMsg(&got)
		}

		started := time.Now()
		s, err := c.rpc.NewStream(t.Context(), bothWays, service+"ModelStreamInfer")
		if err == nil {
			err = roundTrip(s, stepRPC(1, 2, "start"))
		}
		c.awaitMetric("ireerun_request_memory_bytes", 0) // The server has finished writing.
		if time.Since(started) >= limit {
			return false
		}
		if err != nil {
			t.Fatal(err)
		}

		time.Sleep(o.RequestTimeout + 2*o.ClientTimeout)
		started = time.Now()
		err = roundTrip(s, stepRPC(1, 4))
		if time.Since(started) >= limit {
			return false
		}
		if err != nil || got.ErrorMessage != "" || !bytes.Equal(got.InferResponse.RawOutputContents[0], rawOf(int32(106))) {
			t.Errorf("after the silence: got %v, %v", &got, err)
		}
		return true
	})
}

func TestRequestsSentAheadDoNotRunAfterOneThatFailed(t *testing.T) {
	t.Parallel()
	o := options(tally())
	o.Models[0].Interface.Inputs = map[string]core.Declaration{"1": {Min: new(int64(0))}}
	c := start(t, o)
	s := c.stream(t.Context(), "ModelStreamInfer")
	misshapen, undecodable, hasty, astray := stepRPC(1, 4), stepRPC(1, 4), stepRPC(1, 4), stepRPC(1, 4)
	astray.ModelVersion = "9"
	misshapen.Inputs = misshapen.Inputs[:1]
	misshapen.RawInputContents = misshapen.RawInputContents[:min(1, len(misshapen.RawInputContents))]
	undecodable.Inputs[0].Datatype = "NONE"
	// Its microsecond counts from its arrival, so it has passed before the request is queued.
	hasty.Parameters["timeout"] = &pb.Parameter{Value: &pb.Parameter_Int64Param{Int64Param: 1}}
	for want, bad := range map[string]*pb.Request{
		"must be at least 0":  stepRPC(1, -1),
		"is missing":          misshapen,
		"NONE":                undecodable,
		"waited in the queue": hasty,
		"has no version":      astray,
	} {
		s.send(stepRPC(1, 1, "start"), bad, stepRPC(1, 2))
		s.expect("1", []int32{101})
		s.expect(bad.Id, want)
		s.expect("2", "an earlier request of it failed")
		s.send(stepRPC(1, 2)) // The server cannot tell this one from one that was sent ahead.
		s.expect("2", want)
	}
}

func TestRequestsBehindARefusedStartAreToldItsCause(t *testing.T) {
	t.Parallel()
	m := tally()
	m.MaxSequences = 1
	s := start(t, options(m)).stream(t.Context(), "ModelStreamInfer")
	s.send(stepRPC(1, 1, "start"), stepRPC(2, 2, "start"), stepRPC(2, 3), stepRPC(1, 4))
	s.expect("1", []int32{101})
	s.expect("2", "max_sequences of 1")
	s.expect("3", "max_sequences of 1")
	s.expect("4", []int32{105})
}

func TestWhatEndsAStream(t *testing.T) {
	t.Parallel()
	c := start(t, options(tally()))
	strict := c.stream(metadata.AppendToOutgoingContext(t.Context(), "triton_grpc_error", "true"), "ModelStreamInfer")
	strict.send(stepRPC(1, 3))
	expectCode(t, strict.status(), codes.InvalidArgument, "no open sequence 1")

	large := c.stream(t.Context(), "ModelStreamInfer")
	large.send(stepRPC(1, 3, "start"))
	_ = large.SendMsg(&pb.Request{RawInputContents: [][]byte{make([]byte, 5<<20)}})
	large.expect("3", []int32{103})
	expectCode(t, large.status(), codes.OutOfRange, "max_request_size")

	// A refusal that waited for the client to end its side would come after the server's client_timeout of 10 s.
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	expectCode(t, c.stream(ctx, "NoSuchStream").status(), codes.Unimplemented, "NoSuchStream")
	c.awaitMetric("ireerun_request_memory_bytes", 0)
}

func TestHealth(t *testing.T) {
	t.Parallel()
	c, _, unblock := startBlocked(t, func(*setup) {})
	checker := health.NewHealthClient(c.rpc)
	for _, name := range []string{"", "inference.GRPCInferenceService", looping} {
		if got, err := checker.Check(t.Context(), &health.HealthCheckRequest{Service: name}); got.GetStatus() != health.HealthCheckResponse_SERVING {
			t.Errorf("%q: got %v, %v", name, got, err)
		}
	}
	_, err := checker.Check(t.Context(), &health.HealthCheckRequest{Service: "none"})
	expectCode(t, err, codes.NotFound)
	if list := must(checker.List(t.Context(), &health.HealthListRequest{}))(t); len(list.Statuses) != 2 {
		t.Errorf("got %v", list)
	}

	watch := must(checker.Watch(t.Context(), &health.HealthCheckRequest{}))(t)
	before := must(watch.Recv())(t).Status
	go c.stop()
	during := must(watch.Recv())(t).Status
	unblock()
	_, err = watch.Recv()
	if before != health.HealthCheckResponse_SERVING || during != health.HealthCheckResponse_NOT_SERVING || status.Code(err) != codes.Unavailable {
		t.Errorf("the watch gave %v, %v, %v", before, during, err)
	}
}
