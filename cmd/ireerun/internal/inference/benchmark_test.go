//go:build large && linux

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
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/core"
)

const (
	// The ways of calling take turns, so that each sees the same noise.
	rounds    = 3
	roundTime = 500 * time.Millisecond
	crowd     = 32
)

type way struct {
	name string
	call func() error
}

// BenchmarkServer prints a table for each model, with a direct call of the Go API beside each protocol.
func BenchmarkServer(b *testing.B) {
	for _, name := range []string{"mlp", "minilm"} {
		b.Run(name, func(b *testing.B) {
			ways := waysToCall(b, filepath.Join(setting(b, "SERVE_MODELS"), name))
			alone, together := make([]sample, len(ways)), make([]sample, len(ways))
			for range rounds {
				for i, w := range ways {
					alone[i].add(b, 1, w.call)
					together[i].add(b, crowd, w.call)
				}
			}
			fmt.Printf("\n| %s | 1 client: median | over direct | ratio | %d clients: requests/s | median | 99th percentile |\n|---|---|---|---|---|---|---|\n", name, crowd)
			for i, w := range ways {
				median, direct := alone[i].quantile(0.5), alone[0].quantile(0.5)
				fmt.Printf("| %s | %.3f ms | %+.3f ms | %.2f | %.0f | %.2f ms | %.2f ms |\n", w.name, median, median-direct, median/direct,
					float64(len(together[i].latencies))/together[i].elapsed.Seconds(), together[i].quantile(0.5), together[i].quantile(0.99))
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

type sample struct {
	latencies []time.Duration
	elapsed   time.Duration
}

func (s *sample) add(b *testing.B, clients int, call func() error) {
	var mu sync.Mutex
	var group sync.WaitGroup
	started := time.Now()
	for range clients {
		group.Go(func() {
			for calls := 0; time.Since(started) < roundTime || calls < 2; calls++ {
				sent := time.Now()
				if err := call(); err != nil {
					b.Error(err)
					return
				}
				took := time.Since(sent)
				mu.Lock()
				s.latencies = append(s.latencies, took)
				mu.Unlock()
			}
		})
	}
	group.Wait()
	if b.Failed() {
		b.FailNow()
	}
	s.elapsed += time.Since(started)
}

// quantile is in milliseconds.
func (s *sample) quantile(q float64) float64 {
	slices.Sort(s.latencies)
	return s.latencies[int(q*float64(len(s.latencies)))].Seconds() * 1000
}

func waysToCall(b *testing.B, folder string) []way {
	ctx := context.Background()
	runtime := must(core.Open(ctx, core.Config{}))(b)
	b.Cleanup(func() { runtime.Close() })
	function := must(must(runtime.Load(ctx, folder+"/module.vmfb"))(b).Function("main"))(b)
	p := launch(b, "--model=m="+folder)

	var args []any
	var asText, asBytes []map[string]any
	rpc := &pb.Request{ModelName: "m"}
	for i, param := range function.Inputs() {
		array, tensor, values := readInput(b, fmt.Sprintf("%s/input_%d.npy", folder, i), param)
		args = append(args, array)
		rpc.Inputs = append(rpc.Inputs, tensor)
		rpc.RawInputContents = append(rpc.RawInputContents, array.Data)
		asText = append(asText, map[string]any{"name": tensor.Name, "datatype": tensor.Datatype, "shape": tensor.Shape, "data": values})
		asBytes = append(asBytes, map[string]any{"name": tensor.Name, "datatype": tensor.Datatype, "shape": tensor.Shape,
			"parameters": map[string]int{"binary_data_size": len(array.Data)}})
	}
	text := must(json.Marshal(map[string]any{"inputs": asText}))(b)
	head := must(json.Marshal(map[string]any{"inputs": asBytes, "parameters": map[string]bool{"binary_data_output": true}}))(b)
	return []way{
		{"direct", func() error {
			results, err := function.Call(ctx, args...)
			if err != nil {
				return err
			}
			defer results.Close()
			_, err = results.Tensor(0).Download(ctx)
			return err
		}},
		{"REST, binary", p.poster(head, bytes.Join(rpc.RawInputContents, nil))},
		{"REST, JSON", p.poster(text, nil)},
		{"gRPC", func() error { _, err := p.call(ctx, rpc); return err }},
	}
}

// readInput takes the elements from the end of an .npy file, for a parameter with a fixed shape of f32 or i64.
func readInput(b *testing.B, path string, param core.Param) (array core.Array, tensor *pb.Tensor, values any) {
	tensor, count := &pb.Tensor{Name: param.Name}, 1
	for _, dim := range param.Shape {
		tensor.Shape, count = append(tensor.Shape, int64(dim)), count*dim
	}
	tensor.Datatype, values = "FP32", make([]float32, count)
	if param.Type == core.I64 {
		tensor.Datatype, values = "INT64", make([]int64, count)
	}
	file := must(os.ReadFile(path))(b)
	array = core.Array{Type: param.Type, Shape: param.Shape, Data: file[len(file)-binary.Size(values):]}
	must(binary.Decode(array.Data, binary.LittleEndian, values))(b)
	return array, tensor, values
}

func (p process) poster(head, raw []byte) func() error {
	body := slices.Concat(head, raw)
	return func() error {
		request, err := http.NewRequest(http.MethodPost, p.url+"/v2/models/m/infer", bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set(jsonLength, strconv.Itoa(len(head)))
		response, err := p.http.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the server answered %s", response.Status)
		}
		return err
	}
}
