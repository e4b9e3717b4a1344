//go:build large && linux

package inference_test

import (
	"bufio"
	"compress/gzip"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
)

const scripts = "../../../../scripts/"

// memoryCap is the limit on each process's heap and other private memory, in KiB.
const memoryCap = 1 << 20

// setting returns a variable that scripts/serve-suite sets.
func setting(t testing.TB, name string) string {
	value := os.Getenv(name)
	if value == "" {
		t.Skip(name, "is not set; scripts/serve-suite sets it")
	}
	return value
}

// process is the real command, under a memory cap.
type process struct {
	*client
	pid int
}

func launch(t testing.TB, args ...string) process {
	script := fmt.Sprintf(`ulimit -d %d && exec "$@" --http=127.0.0.1:0 --grpc=127.0.0.1:0`, memoryCap)
	words := []string{"-c", script, "sh", setting(t, "SERVE_BINARY"), "serve", "--log_level=error"}
	return launchCommand(t, exec.Command("sh", append(words, args...)...))
}

// launchCommand also checks, when the test ends, that SIGTERM ends the server cleanly.
func launchCommand(t testing.TB, command *exec.Cmd) process {
	command.Stderr = os.Stderr
	output := bufio.NewReader(must(command.StdoutPipe())(t))
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		if err := command.Wait(); err != nil {
			t.Error("the server ended with", err)
		}
	})
	var address, rpcTarget string
	must(fmt.Fscanf(output, "http: %s\ngrpc: %s\nready:", &address, &rpcTarget))(t)
	return process{connect(t, address, rpcTarget), command.Process.Pid}
}

// memory returns a figure of /proc/PID/status, in MiB.
func (p process) memory(name string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid)))(p.t)), name+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64))(p.t) / 1024
}

func (p process) descriptors() int {
	return len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.pid)))(p.t))
}

func run(t *testing.T, command ...string) {
	output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		t.Error(err)
	}
}

func TestStockClientsGetRightResults(t *testing.T) {
	minilm := filepath.Join(setting(t, "SERVE_MODELS"), "minilm")
	p := launch(t, minilm, tally().Path, cases+"double4.vmfb", cases+"bf16_npy.vmfb", cases+"lookup_far.vmfb")
	for _, client := range []string{"triton", "kserve"} {
		run(t, setting(t, "SERVE_CLIENTS")+"/python", scripts+"serve_clients.py", client, p.address, p.rpcTarget, minilm)
	}
}

func TestTheRayExampleRunsTwoReplicas(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(setting(t, "SERVE_BINARY"))+":"+os.Getenv("PATH"))
	t.Setenv("HOME", t.TempDir()) // Ray writes a token there.
	// Ray opens many ports, and may probe for clouds' metadata services, so it gets only a loopback.
	isolated := []string{"unshare", "--net", "--map-root-user", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}
	if output, err := exec.Command(isolated[0], append(isolated[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("cannot make a network namespace for Ray: %v: %s", err, output)
	}
	run(t, append(isolated, setting(t, "SERVE_RAY")+"/python", scripts+"serve_ray.py", must(filepath.Abs(cases+"lookup_far.vmfb"))(t))...)
}

func TestLoadWithACrashEachSecond(t *testing.T) {
	const seconds, warmUp = 40, 10
	p := launch(t, cases+"lookup_far.vmfb")
	ctx, stop := context.WithCancel(t.Context())
	var good atomic.Int32
	var clients sync.WaitGroup
	for range 31 {
		clients.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				p.checkLookup(good.Add(1))
			}
		})
	}
	var resident []float64
	var descriptors []int
	tick := time.Tick(time.Second)
	for range seconds {
		<-tick
		resident, descriptors = append(resident, p.memory("VmRSS")), append(descriptors, p.descriptors())
		p.infer("lookup_far", lookup(0, far)).expect(500, "SIGSEGV", "this call caused the crash")
	}
	stop()
	clients.Wait()
	p.awaitMetric(`ireerun_device_restarts_total{model="lookup_far",device="local-task"}`, seconds)
	p.awaitMetric("ireerun_request_memory_bytes", 0)

	early, late := slices.Max(resident[:warmUp]), slices.Min(resident[seconds-warmUp:])
	t.Logf("%d right answers and %d crashes in %d s; MiB resident each second: %.0f", good.Load(), seconds, seconds, resident)
	if late > early+2 {
		t.Errorf("resident memory grew from %.1f to %.1f MiB", early, late)
	}
	if slices.Min(descriptors[seconds-warmUp:]) > slices.Max(descriptors[:warmUp])+8 {
		t.Errorf("open files grew: %d", descriptors)
	}
}

// blanks is an endless body.
type blanks struct{}

func (blanks) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	return len(p), nil
}

func TestRefusalsUnderAMemoryCap(t *testing.T) {
	p := launch(t, cases+"double4.vmfb", cases+"oom_result.vmfb")
	const large = 60 << 20
	bomb := compressed(gzip.NewWriter, strings.Repeat(" ", 256<<20))
	nested := strings.Repeat("[", large)
	manyInputs := `{"inputs":[` + strings.Repeat("{},", large/3) + "{}]}"
	zeros := inputs(fmt.Sprintf("FP64 [%d] [%s0]", large/2+1, strings.Repeat("0,", large/2)))
	rpc := &pb.Request{ModelName: "double4", Inputs: []*pb.Tensor{{Name: "input0", Datatype: "UINT8", Shape: []int64{large}}}, RawInputContents: [][]byte{make([]byte, large)}}
	refusals := map[string]struct {
		status int
		send   func() reply
	}{
		"a declared terabyte": {413, func() reply { return p.read(p.send(header("double4", far))) }},
		"an endless body":     {413, func() reply { return p.do(t.Context(), http.MethodPost, "/v2/models/double4/infer", blanks{}) }},
		"a gzip bomb":         {413, func() reply { return p.infer("double4", bomb, "Content-Encoding", "gzip") }},
		"deep nesting":        {400, func() reply { return p.infer("double4", nested) }},
		"millions of inputs":  {413, func() reply { return p.infer("double4", manyInputs) }},
		"text that expands":   {413, func() reply { return p.infer("double4", zeros) }},
		"a huge shape":        {400, func() reply { return p.infer("double4", inputs("FP32 [1099511627776] [1]")) }},
		"a huge result":       {507, func() reply { return p.infer("oom_result", inputs("INT64 [] [1099511627776]")) }},
		"a stalled body":      {408, func() reply { return p.read(p.send(header("double4", large) + "{")) }},
	}
	for name, refusal := range refusals {
		started := time.Now()
		r := refusal.send().expect(refusal.status)
		t.Logf("%-20s %6.0f ms  %.150s", name, time.Since(started).Seconds()*1000, strings.TrimSpace(r.body))
	}

	// Together these are many times the cap. A client that is refused early may see only that its connection closed.
	var flood sync.WaitGroup
	for range 8 {
		for name, refusal := range refusals {
			flood.Go(func() {
				if r := refusal.send(); !slices.Contains([]int{refusal.status, 429, 408, 0}, r.status) {
					t.Errorf("%s in a flood: %d %s", name, r.status, r.body)
				}
			})
		}
		flood.Go(func() {
			_, err := p.call(t.Context(), rpc)
			if !slices.Contains([]codes.Code{codes.InvalidArgument, codes.Unavailable, codes.DeadlineExceeded}, status.Code(err)) {
				t.Errorf("gRPC in a flood: %v", err)
			}
		})
	}
	for range 50 {
		p.infer("double4", fourFloats).expect(200, "[2,4,6,8]")
		time.Sleep(50 * time.Millisecond)
	}
	flood.Wait()
	p.awaitMetric("ireerun_request_memory_bytes", 0)
	t.Logf("at most %.0f MiB were resident, under a cap of %d MiB", p.memory("VmHWM"), memoryCap>>10)
}
