package inference_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/protobuf/proto"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
)

const jsonLength = "Inference-Header-Content-Length"

var fourFloats = inputs("FP32 [4] [1,2,3,4]")

func compressed[W io.WriteCloser](newWriter func(io.Writer) W, text string) string {
	var out bytes.Buffer
	w := newWriter(&out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func TestREST(t *testing.T) {
	t.Parallel()
	c := start(t, options(caseModel("double4"), caseModel("bare_scalars"), caseModel("bf16_npy"), caseModel("empty_input"),
		featureModel("values", "scalars"), featureModel("values", "pair"), featureModel("values", "view")))

	c.get("/v2/health/live").expect(200, `"live":true`)
	c.get("/v2/health/ready").expect(200, `"ready":true`)
	c.get("/v2").expect(200, `"name":"ireerun"`, `"version":"test"`, `"extensions":["binary_tensor_data",`)
	c.get("/v2/").expect(200)
	c.get("/v2/models/pair/versions/1/ready").expect(200, `"name":"pair"`, `"ready":true`)
	c.get("/v2/models/pair").expect(200, `"platform":"iree_vmfb"`, `{"name":"input1","datatype":"FP32","shape":[-1]}`)
	c.get("/v2/models/bare_scalars").expect(200, `{"name":"output1","datatype":"BOOL","shape":[]}`)
	c.get("/v2/models/pair/versions/2").expect(404, "only version is 1")
	c.get("/v2/models/double").expect(404, "NOT_FOUND", "double4")
	c.get("/v1/models").expect(404, "/v2/models/NAME/infer")
	if allow := c.get("/v2/models/pair/infer").expect(405).header.Get("Allow"); allow != "POST" {
		t.Errorf("Allow is %q", allow)
	}

	pair := inputs("FP32 [1] [1]", "FP32 [2] [2,3]")
	for _, test := range []struct{ model, body, want string }{
		{"double4", with(`"id":"<a\"\n>"`, fourFloats),
			`{"model_name":"double4","model_version":"1","id":"\u003ca\"\n\u003e","outputs":[{"name":"output0","datatype":"FP32","shape":[4],"data":[2,4,6,8]}]}`},
		{"double4", "\uFEFF" + strings.ReplaceAll(fourFloats, ",", " ,\r\n\t") + "\r\n", `[2,4,6,8]`},
		{"double4", inputs(`FP32 [4] [NaN,"Infinity",-Infinity,3e38]`), `["NaN","Infinity","-Infinity","Infinity"]`},
		{"bf16_npy", inputs("BF16 [4] [1,2.5,-3,0.1]"), `"BF16","shape":[4],"data":[2,5,-6,0.20019531]`},
		{"empty_input", inputs("FP32 [0] []"), `"shape":[0],"data":[]`},
		{"bare_scalars", inputs("FP32 [] [2.5]", "BOOL [] [true]", "FP32 [1] [4]"), `"shape":[],"data":[true]},{"name":"output2","datatype":"FP32","shape":[],"data":[4]}`},
		{"scalars", inputs("INT32 [] [-7]", "INT64 [] [9007199254740993]", "FP32 [] [0.1]", "FP64 [] [0.1]"),
			`[-7]},{"name":"output1","datatype":"INT64","shape":[],"data":[9007199254740993]},{"name":"output2","datatype":"FP32","shape":[],"data":[0.1]}`},
		{"view", inputs("FP16 [2,2] [[1,0.5],[65504,-0.0]]"), `"FP16","shape":[2,2],"data":[1,0.5,65504,-0.0]`},
		{"pair", with(`"outputs":[{"name":"output1"}]`, pair), `"outputs":[{"name":"output1","datatype":"FP32","shape":[1],"data":[1]}]}`},
		{"pair", strings.NewReplacer("input0", "input1", "input1", "input0").Replace(pair), `{"name":"output0","datatype":"FP32","shape":[1],"data":[1]}`},
	} {
		c.infer(test.model, test.body).expect(200, test.want)
	}
	c.infer("double4", compressed(gzip.NewWriter, fourFloats), "Content-Encoding", "gzip").expect(200, "[2,4,6,8]")
	c.infer("double4", compressed(zlib.NewWriter, fourFloats), "Content-Encoding", "deflate").expect(200, "[2,4,6,8]")
	c.do(t.Context(), http.MethodPost, "/v2/models/double4/versions/1/infer", io.MultiReader(strings.NewReader(fourFloats))).expect(200, "[2,4,6,8]")

	head := `{"parameters":{"binary_data_output":true},"outputs":[{"name":"output1","parameters":{"binary_data":false}},{"name":"output0"}],"inputs":[
		{"name":"input0","datatype":"FP32","shape":[1],"data":[7]},
		{"name":"input1","datatype":"FP32","shape":[2],"parameters":{"binary_data_size":8}}]}`
	raw := string(rawOf([]float32{8, 9}))
	r := c.infer("pair", head+raw, jsonLength, strconv.Itoa(len(head))).expect(200, `"data":[7]`, `"shape":[2],"parameters":{"binary_data_size":8}`)
	if length := must(strconv.Atoi(r.header.Get(jsonLength)))(t); r.body[length:] != raw {
		t.Errorf("after %d bytes of JSON come %q", length, r.body[length:])
	}

	// These are longer than any buffer or stride.
	many := strings.Repeat("1.5,", 300_000)
	c.infer("empty_input", inputs("FP32 [300001] ["+many+"2]")).expect(200, "["+strings.Repeat("3,", 300_000)+"4]")
	c.awaitMetric("ireerun_request_memory_bytes", 0)
}

func TestRESTRefusals(t *testing.T) {
	t.Parallel()
	c := start(t, options(caseModel("double4"), caseModel("oom_result"), caseModel("div_zero_vm"), caseModel("lookup_far")))
	for _, test := range []struct{ body, want string }{
		{"", "not valid JSON"},
		{inputs("FP64 [4] [1,2,3,4]"), `input "input0": the model takes FP32 [4], but FP64 [4] was sent`},
		{inputs("FP32 [2,2] [1,2,3,4]"), "the model takes FP32 [4], but FP32 [2 2] was sent"},
		{inputs(), `the input "input0" (FP32 [4]) is missing`},
		{strings.Replace(fourFloats, "input0", "input", 1), `no input "input"; did you mean "input0"?`},
		{strings.Replace(inputs("FP32 [4] [1,2,3,4]", "FP32 [4] [1,2,3,4]"), "input1", "input0", 1), "given twice"},
		{with(`"outputs":[{"name":"y"}]`, fourFloats), `no output "y"`},
		{with(`"outputs":[{"name":"output0"},{"name":"output0"}]`, fourFloats), "asked for twice"},
	} {
		c.infer("double4", test.body).expect(400, "INVALID_ARGUMENT: ", test.want)
	}
	c.infer("double4", fourFloats, jsonLength, "999").expect(400, jsonLength)
	c.infer("double4", fourFloats, "Content-Encoding", "gzip").expect(400, "damaged")
	c.infer("double4", fourFloats, "Content-Encoding", "br").expect(501, `"br"`)
	c.infer("double4", fourFloats, "Sec-Fetch-Site", "cross-site").expect(403)
	c.infer("div_zero_vm", inputs("INT32 [] [9]", "INT32 [] [0]")).expect(400, "division by zero")

	c.infer("oom_result", inputs(fmt.Sprintf("INT64 [] [%d]", far))).expect(507, "RESOURCE_EXHAUSTED", "1099511627776 bytes")
	c.infer("oom_result", inputs("INT64 [] [20000000]")).expect(507, "20000000xi8", "max_request_memory")
	c.infer("oom_result", inputs("INT64 [] [2]")).expect(200, "[1,1]")
	c.infer("lookup_far", lookup(0, far)).expect(500, "DEVICE_LOST", "SIGSEGV", "main_dispatch_0", "this call caused the crash")

	c.infer("a%22%7D%0Ab", fourFloats).expect(404, `"a\"}\nb"`)
	for sample, want := range map[string]float64{
		`ireerun_requests_total{model="",protocol="http",outcome="not_found"}`:               1,
		`ireerun_requests_total{model="oom_result",protocol="http",outcome="out_of_memory"}`: 2,
		`ireerun_requests_total{model="lookup_far",protocol="http",outcome="crashed"}`:       1,
		`ireerun_request_duration_seconds_bucket{model="oom_result",le="+Inf"}`:              1,
		`ireerun_device_restarts_total{model="lookup_far",device="local-sync"}`:              1,
		`ireerun_device_restarts_total{model="double4",device="local-sync"}`:                 0,
		`ireerun_request_memory_bytes`:                                                       0,
	} {
		c.awaitMetric(sample, want)
	}
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	c := start(t, options(caseModel("lookup_far"), caseModel("empty_input"), caseModel("oom_result")))
	description := func(name string) []*pb.Tensor {
		return []*pb.Tensor{{Name: name, Datatype: "FP32", Shape: []int64{-1}}}
	}
	for method, want := range map[string]proto.Message{
		"ServerLive": &pb.Answer{Yes: true}, "ServerReady": &pb.Answer{Yes: true}, "ModelReady": &pb.Answer{Yes: true},
		"ServerMetadata": &pb.ServerMetadata{Name: "ireerun", Version: "test", Extensions: []string{
			"binary_tensor_data", "model_configuration", "model_repository", "sequence", "sequence(string_id)", "statistics",
		}},
		"ModelMetadata": &pb.ModelMetadata{
			Name: "empty_input", Versions: []string{"1"}, Platform: "iree_vmfb", Inputs: description("input0"), Outputs: description("output0"),
		},
	} {
		got := want.ProtoReflect().New().Interface()
		if err := c.rpc.Invoke(t.Context(), service+method, &pb.ModelName{Name: "empty_input"}, got); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s: got %v, %v; want %v", method, got, err, want)
		}
	}
	expectCode(t, c.rpc.Invoke(t.Context(), service+"TraceSetting", &pb.ModelName{}, &pb.Answer{}), codes.Unimplemented, "TraceSetting")

	floats := func(count int64, contents ...float32) *pb.Request {
		return &pb.Request{ModelName: "empty_input", Id: "é", Inputs: []*pb.Tensor{
			{Name: "input0", Datatype: "FP32", Shape: []int64{count}, Contents: &pb.Contents{Fp32Contents: contents}},
		}}
	}
	want := &pb.Response{
		ModelName: "empty_input", ModelVersion: "1", Id: "é", RawOutputContents: [][]byte{rawOf([]float32{2, 5})},
		Outputs: []*pb.Tensor{{Name: "output0", Datatype: "FP32", Shape: []int64{2}}},
	}
	for _, encoding := range []string{"identity", "gzip"} {
		if got, err := c.call(t.Context(), floats(2, 1, 2.5), grpc.UseCompressor(encoding)); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s: got %v, %v", encoding, got, err)
		}
	}
	if got, err := c.call(t.Context(), floats(500_000, make([]float32, 500_000)...)); err != nil || len(got.RawOutputContents[0]) != 2_000_000 {
		t.Errorf("a long tensor: %v", err)
	}
	c.checkLookup(1)

	huge := floats(2<<20, make([]float32, 2<<20)...)
	for _, test := range []struct {
		request *pb.Request
		code    codes.Code
		text    string
	}{
		{floats(3, 1), codes.InvalidArgument, "FP32 [3] takes 3 values, but 1 were sent"},
		{&pb.Request{ModelName: "é%41\r\nx: y"}, codes.NotFound, `"é%41\r\nx: y"`},
		{lookupRPC(0, far), codes.Internal, "\n  this call caused the crash"},
		{huge, codes.OutOfRange, "max_request_size of 4.0 MiB"},
		{&pb.Request{ModelName: "oom_result", Inputs: []*pb.Tensor{{Name: "input0", Datatype: "INT64"}}, RawInputContents: [][]byte{rawOf(int64(far))}},
			codes.ResourceExhausted, "out of memory"},
	} {
		_, err := c.call(t.Context(), test.request)
		expectCode(t, err, test.code, test.text)
	}
	_, err := c.call(t.Context(), huge, grpc.UseCompressor("gzip"))
	expectCode(t, err, codes.OutOfRange, "once decompressed")
	response, err := c.http.Get("http://" + c.rpcTarget + "/v2")
	replyOf(t, response, err).expect(415, "speaks gRPC")
	c.awaitMetric("ireerun_request_memory_bytes", 0)
}
