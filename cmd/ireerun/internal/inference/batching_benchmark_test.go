//go:build large && linux

package inference_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
)

const (
	sentenceClients = 16
	sentenceCount   = 320
	sentenceRounds  = 7
)

// contender encodes all the sentences, and returns the latency of each request if it makes any.
type contender struct {
	name string
	run  func() []time.Duration

	rates     []float64
	latencies sample
}

// BenchmarkBatching prints a table of the server beside the Go API and Triton, which take turns on the same sentences.
func BenchmarkBatching(b *testing.B) {
	folder := compileEncoder(b)
	all := sentences(sentenceCount)
	direct := openEncoder(b, folder)
	answers := direct.answers(b, all)
	ours := launch(b, append(batchingFlags("batched", sentenceClients), "--model=batched="+folder, "--model=plain="+folder)...)
	triton := launchTriton(b)

	byHand := func(order []sentence, size int) func() []time.Duration {
		return func() []time.Duration {
			for group := range slices.Chunk(order, size) {
				must(direct.run(group))(b)
			}
			return nil
		}
	}
	served := func(c *client, model string, step int) func() []time.Duration {
		return func() []time.Duration { return c.encodeAll(model, step, all, answers) }
	}
	sorted := slices.SortedFunc(slices.Values(all), func(a, b sentence) int { return len(a) - len(b) })
	contenders := []*contender{
		{name: "ireerun serve, batched", run: served(ours.client, "batched", 1)},
		{name: "ireerun serve, not batched", run: served(ours.client, "plain", 1)},
		{name: "Go API, 16 at a time as they come", run: byHand(all, sentenceClients)},
		{name: "Go API, 16 at a time, all sorted by length first", run: byHand(sorted, sentenceClients)},
		{name: "Go API, one at a time", run: byHand(all, 1)},
		{name: "Triton, one session", run: served(triton, "one", 1)},
		{name: "Triton, a session for each core", run: served(triton, "each", 1)},
		{name: "Triton, batched, clients pad to a multiple of 16", run: served(triton, "batched", 16)},
	}
	for round := range 1 + sentenceRounds {
		for _, c := range contenders {
			started := time.Now()
			latencies := c.run()
			if round > 0 { // The first one warms up.
				c.rates = append(c.rates, sentenceCount/time.Since(started).Seconds())
				c.latencies.latencies = append(c.latencies.latencies, latencies...)
			}
		}
	}
	printContenders(contenders)
	rows, calls := ours.metric(`ireerun_batch_size_sum{model="batched"}`), ours.metric(`ireerun_batch_size_count{model="batched"}`)
	fmt.Printf("\nThe server's batches had %.1f sentences on average.\n", rows/calls)
	b.ReportMetric(0, "ns/op")
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// printContenders compares each with the first, round by round.
func printContenders(contenders []*contender) {
	fmt.Print("\n| | Sentences/s | First row over this | Its range | Median latency | 99th percentile |\n|---|---|---|---|---|---|\n")
	for _, c := range contenders {
		var ratios []float64
		for i, rate := range c.rates {
			ratios = append(ratios, contenders[0].rates[i]/rate)
		}
		latency := " | |"
		if len(c.latencies.latencies) > 0 {
			latency = fmt.Sprintf(" %.0f ms | %.0f ms |", c.latencies.quantile(0.5), c.latencies.quantile(0.99))
		}
		fmt.Printf("| %s | %.0f | %.2f | %.2f to %.2f |%s\n", c.name, median(c.rates), median(ratios), slices.Min(ratios), slices.Max(ratios), latency)
	}
}

// encodeAll sends each sentence as a request of its own, and checks the answers.
func (c *client) encodeAll(model string, step int, all []sentence, answers [][]byte) []time.Duration {
	latencies := make([]time.Duration, len(all))
	var next atomic.Int64
	var clients sync.WaitGroup
	for range sentenceClients {
		clients.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(all); i = int(next.Add(1)) - 1 {
				sent := time.Now()
				response, err := c.call(context.Background(), all[i].request(model, step))
				latencies[i] = time.Since(sent)
				if err != nil || !sameStart(response.RawOutputContents[0], answers[i]) {
					c.t.Errorf("%s: sentence %d has a wrong answer, or none: %v", model, i, err)
					return
				}
			}
		})
	}
	clients.Wait()
	return latencies
}

func freePort(t testing.TB) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func launchTriton(t testing.TB) *client {
	httpPort, grpcPort := freePort(t), freePort(t)
	command := exec.Command(setting(t, "SERVE_TRITON")+"/python", scripts+"serve_triton.py", setting(t, "SERVE_ENCODER"), httpPort, grpcPort)
	input := must(command.StdinPipe())(t)
	output := bufio.NewScanner(must(command.StdoutPipe())(t))
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	for output.Scan() && output.Text() != "ready" {
		fmt.Fprintln(&log, output.Text())
	}
	if output.Text() != "ready" {
		t.Fatalf("Triton did not start:\n%s", &log)
	}
	t.Cleanup(func() {
		input.Close()
		for output.Scan() {
			fmt.Fprintln(&log, output.Text())
		}
		if err := command.Wait(); err != nil {
			t.Errorf("Triton ended with %v:\n%s", err, &log)
		}
	})
	return connect(t, "127.0.0.1:"+httpPort, "127.0.0.1:"+grpcPort)
}

// BenchmarkOverload prints how many large requests are answered as more clients send them, each repeating what is refused.
func BenchmarkOverload(b *testing.B) {
	const floats, duration = 12 << 20, 8 * time.Second
	p := launch(b, "--model=m="+cases+"empty_input.vmfb")
	request := &pb.Request{
		ModelName:        "m",
		Inputs:           []*pb.Tensor{{Name: "input0", Datatype: "FP32", Shape: []int64{floats}}},
		RawInputContents: [][]byte{make([]byte, 4*floats)},
	}
	fmt.Print("\n| Clients with 48 MiB requests | Answered each second | Refused each second |\n|---|---|---|\n")
	for _, count := range []int{1, 4, 16, 32} {
		var answered, refused atomic.Int64
		var clients sync.WaitGroup
		started := time.Now()
		for range count {
			own := connect(b, p.address, p.rpcTarget)
			clients.Go(func() {
				for time.Since(started) < duration {
					if _, err := own.call(context.Background(), request, grpc.MaxCallRecvMsgSize(8*floats)); err == nil {
						answered.Add(1)
					} else {
						expectCode(b, err, codes.Unavailable, "overloaded")
						refused.Add(1)
					}
				}
			})
		}
		clients.Wait()
		seconds := time.Since(started).Seconds()
		fmt.Printf("| %d | %.1f | %.1f |\n", count, float64(answered.Load())/seconds, float64(refused.Load())/seconds)
	}
	b.ReportMetric(0, "ns/op")
}
