package inference_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/catalog"
	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/plugins"
	"github.com/ireerun/ireerun/sdk"
)

const (
	cases    = "../../../../testdata/cases/"
	features = "../../../../testdata/features/"
	rows     = "testdata/rows.vmfb"
	service  = "/inference.GRPCInferenceService/"
	// far is an index at which lookup_far crashes.
	far = 1 << 40
)

// testDrivers are those that this platform has besides the stock ones.
var testDrivers []hal.Driver

func TestMain(m *testing.M) {
	plugins.Embed()
	sdk.Embed(testDrivers...)
	os.Exit(m.Run())
}

// caseModel serves a module of testdata/cases under its own name.
func caseModel(name string) model.Config {
	devices := []core.DeviceConfig{{Driver: "local-sync", KillTimeout: 50 * time.Millisecond}}
	return model.Config{Name: name, Version: 1, Model: config.Model{Path: cases + name + ".vmfb", Spare: true}, Runtime: core.Config{Devices: devices}}
}

func featureModel(file, function string) model.Config {
	c := caseModel(function)
	c.Path, c.Function = features+file+".vmfb", function
	return c
}

// setup is a server's options, with models that stay as they are unless it is given another Source.
type setup struct {
	inference.Options
	Models []model.Config
	// optional are the names of those that the server may go without.
	optional []string
}

func options(models ...model.Config) *setup {
	o := &setup{Models: models}
	o.Options = inference.Options{Source: o, Version: "test", Logger: hclog.NewNullLogger(), Serve: config.Serve{
		HTTP: "127.0.0.1:0", GRPC: "127.0.0.1:0", QueueDepth: 64, MaxRequestSize: 4 << 20, MaxRequestMemory: 16 << 20,
		RequestTimeout: 30 * time.Second, ClientTimeout: 10 * time.Second, DrainTimeout: 10 * time.Second,
	}}
	return o
}

func (o *setup) Reread() error { return nil }

func (o *setup) Scan() (entries []catalog.Entry, _ error) {
	for _, c := range o.Models {
		entries = append(entries, catalog.Entry{
			Name: c.Name, Optional: slices.Contains(o.optional, c.Name), Keep: 1, Versions: []catalog.Version{{Config: c}},
		})
	}
	return entries, nil
}

// failureOf returns why a server does not start.
func failureOf(t *testing.T, o *setup) error {
	server, err := inference.Listen(o.Options)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	return server.Run(ctx, stop)
}

func expectError(t testing.TB, err error, texts ...string) {
	t.Helper()
	if err == nil || !containsAll(err.Error(), texts) {
		t.Errorf("got %v, want %q", err, texts)
	}
}

// client talks to a server that a test has started.
type client struct {
	t                  testing.TB
	address, rpcTarget string
	url                string
	http               *http.Client
	rpc                *grpc.ClientConn
	// stop drains the server, and returns when it has ended.
	stop func()
}

func connect(t testing.TB, address, rpcTarget string) *client {
	c := &client{t: t, address: address, rpcTarget: rpcTarget, url: "http://" + address}
	c.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	c.rpc = must(grpc.NewClient("passthrough:///"+rpcTarget, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	t.Cleanup(func() { c.rpc.Close(); c.http.CloseIdleConnections() })
	return c
}

func start(t *testing.T, o *setup) *client {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("the kernels in testdata are compiled for x86-64")
	}
	server := must(inference.Listen(o.Options))(t)
	ctx, cancel := context.WithCancel(context.Background())
	loaded, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- server.Run(ctx, func() { close(loaded) }) }()
	select {
	case <-loaded:
	case err := <-ended:
		cancel()
		t.Fatal(err)
	}
	stop := sync.OnceFunc(func() {
		cancel()
		if <-ended != nil {
			t.Error("the server did not end cleanly")
		}
	})
	t.Cleanup(stop)
	c := connect(t, server.HTTPAddress(), server.GRPCAddress())
	c.stop = stop
	return c
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// reply has the status 0, and the error as its body, if there was no answer.
type reply struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

func (c *client) do(ctx context.Context, method, path string, body io.Reader, headers ...string) reply {
	request := must(http.NewRequestWithContext(ctx, method, c.url+path, body))(c.t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.http.Do(request)
	return replyOf(c.t, response, err)
}

func replyOf(t testing.TB, response *http.Response, err error) reply {
	if err != nil {
		return reply{t: t, body: err.Error()}
	}
	defer response.Body.Close()
	var text strings.Builder
	if _, err := io.Copy(&text, response.Body); err != nil {
		return reply{t: t, body: err.Error()}
	}
	return reply{t, response.StatusCode, response.Header, text.String()}
}

func (c *client) get(path string) reply {
	return c.do(context.Background(), http.MethodGet, path, nil)
}

func (c *client) infer(name, body string, headers ...string) reply {
	return c.inferIn(context.Background(), name, body, headers...)
}

func (c *client) inferIn(ctx context.Context, name, body string, headers ...string) reply {
	return c.do(ctx, http.MethodPost, "/v2/models/"+name+"/infer", strings.NewReader(body), headers...)
}

// background sends a request whose reply is wanted later, or never.
func (c *client) background(ctx context.Context, name, body string) <-chan reply {
	result := make(chan reply, 1)
	go func() { result <- c.inferIn(ctx, name, body) }()
	return result
}

// expect checks the status, and that each text is in the body, or in the error that the body holds.
func (r reply) expect(status int, texts ...string) reply {
	r.t.Helper()
	var failure struct{ Error string }
	text := r.body
	if r.status >= 400 && json.Unmarshal([]byte(r.body), &failure) == nil && failure.Error != "" {
		text = failure.Error
	}
	if r.status != status || !containsAll(text, texts) {
		r.t.Errorf("got %d %.600s\nwant %d with %q", r.status, text, status, texts)
	}
	return r
}

func containsAll(text string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

func (c *client) call(ctx context.Context, request *pb.Request, options ...grpc.CallOption) (*pb.Response, error) {
	response := new(pb.Response)
	return response, c.rpc.Invoke(ctx, service+"ModelInfer", request, response, options...)
}

func expectCode(t testing.TB, err error, code codes.Code, texts ...string) {
	t.Helper()
	if got := status.Convert(err); got.Code() != code || !containsAll(got.Message(), texts) {
		t.Errorf("got %v, want %v with %q", err, code, texts)
	}
}

// metric returns the value of the sample with exactly that name and those labels.
func (c *client) metric(sample string) float64 {
	c.t.Helper()
	var page string
	eventually(c.t, "the metrics are sent", func() bool { // A stall can outlast a short client_timeout.
		r := c.get("/metrics")
		page = r.body
		return r.status != 0
	})
	_, rest, found := strings.Cut(page, "\n"+sample+" ")
	if !found {
		c.t.Fatalf("no %s in:\n%s", sample, page)
	}
	value, _, _ := strings.Cut(rest, "\n")
	return must(strconv.ParseFloat(value, 64))(c.t)
}

func (c *client) awaitMetric(sample string, want float64) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint(sample, " is ", want), func() bool { return c.metric(sample) == want })
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

// doubling repeats an attempt with twice the time limit, until the attempt reports that the limit was long enough.
func doubling(t testing.TB, limit time.Duration, attempt func(limit time.Duration) bool) {
	t.Helper()
	for !attempt(limit) {
		if limit > 5*time.Second {
			t.Fatal("gave up at a limit of", limit)
		}
		limit *= 2
	}
}

type logText struct{ plugintest.Transcript }

func (l *logText) has(text string) bool { return strings.Contains(l.String(), text) }

// inputs returns a request with inputs named input0 and so on, each written as "DATATYPE SHAPE DATA".
func inputs(tensors ...string) string {
	var list []string
	for i, tensor := range tensors {
		parts := strings.SplitN(tensor, " ", 3)
		list = append(list, fmt.Sprintf(`{"name":"input%d","datatype":%q,"shape":%s,"data":%s}`, i, parts[0], parts[1], parts[2]))
	}
	return `{"inputs":[` + strings.Join(list, ",") + "]}"
}

// with adds a field to a request.
func with(field, request string) string { return "{" + field + "," + request[1:] }

func rawOf(values any) []byte {
	var raw bytes.Buffer
	if err := binary.Write(&raw, binary.LittleEndian, values); err != nil {
		panic(err)
	}
	return raw.Bytes()
}

// lookup is a request for lookup_far that gives [first+1, first+index].
func lookup(first int32, index int64) string {
	return inputs(fmt.Sprintf("INT32 [5] [%d,%d,%d,%d,%d]", first, first+1, first+2, first+3, first+4), fmt.Sprintf("INT64 [2] [1,%d]", index))
}

func lookupRPC(first int32, index int64) *pb.Request {
	return &pb.Request{
		ModelName:        "lookup_far",
		Inputs:           []*pb.Tensor{{Name: "input0", Datatype: "INT32", Shape: []int64{5}}, {Name: "input1", Datatype: "INT64", Shape: []int64{2}}},
		RawInputContents: [][]byte{rawOf([]int32{first, first + 1, first + 2, first + 3, first + 4}), rawOf([]int64{1, index})},
	}
}

// checkLookup sends a good request whose answer is like no other's, over gRPC if first is odd.
func (c *client) checkLookup(first int32) {
	if first%2 == 0 {
		c.infer("lookup_far", lookup(first, 3)).expect(200, fmt.Sprintf(`"data":[%d,%d]`, first+1, first+3))
		return
	}
	response, err := c.call(context.Background(), lookupRPC(first, 3))
	if err != nil || !bytes.Equal(response.RawOutputContents[0], rawOf([]int32{first + 1, first + 3})) {
		c.t.Errorf("lookup from %d: got %v, %v", first, response, err)
	}
}
