package inference_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/core"
)

// threeMegabytes asks oom_result for that much.
var threeMegabytes = with(`"parameters":{"binary_data_output":true}`, inputs("INT64 [] [3000000]"))

func TestTheModelsOnADeviceShareItsLimit(t *testing.T) {
	t.Parallel()
	holder, other := rowsModel("steps"), caseModel("oom_result")
	holder.Spare = false
	o := options(holder, other)
	for _, m := range o.Models {
		m.Runtime.Devices[0].MemoryLimit = 4 << 20
	}
	c := start(t, o)
	c.infer("oom_result", threeMegabytes).expect(200)

	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	c.background(ctx, "steps", inputs("INT32 [400000] ["+strings.Repeat("0,", 399_999)+"0]"))
	c.awaitCall("steps")
	// It waits for the other model's call to free its memory, or fails if that would not be enough.
	if r := c.infer("oom_result", with(`"parameters":{"timeout":300000}`, inputs("INT64 [] [3000000]"))); r.status != 504 && r.status != 507 {
		t.Errorf("past the limit: %d %.200s", r.status, r.body)
	}
	leave()
	eventually(t, "the memory is free again", func() bool { return c.infer("oom_result", threeMegabytes).status == 200 })
	c.awaitMetric(`ireerun_device_memory_limit_bytes{device="local-sync"}`, 4<<20)
}

func TestCallsThatFitAloneTakeTurnsOnADevice(t *testing.T) {
	t.Parallel()
	m := caseModel("oom_result")
	m.Instances = 2
	m.Runtime.Devices[0].MemoryLimit = 4 << 20
	c := start(t, options(m))
	var clients sync.WaitGroup
	for range 2 {
		clients.Go(func() {
			for range 40 {
				c.infer("oom_result", threeMegabytes).expect(200)
			}
		})
	}
	clients.Wait()
	c.infer("oom_result", inputs("INT64 [] [5000000]")).expect(507, "memory_limit")
}

func TestMetricsNameTheFallbackThatIsInUse(t *testing.T) {
	t.Parallel()
	m := caseModel("double4")
	fallbacks := []core.DeviceConfig{{Name: "broken", Driver: "local-sync", Options: map[string]string{"none": "1"}}, {Name: "cpu", Driver: "local-sync"}}
	m.Runtime.Devices = []core.DeviceConfig{{Name: "gpu", Driver: "absent", Fallback: fallbacks}}
	start(t, options(m)).awaitMetric(`ireerun_device_restarts_total{model="double4",device="cpu"}`, 0)
}

// The requests are together four times the server's memory, and they share one connection.
func TestLargeRequestsTakeTurnsInsteadOfStarvingEachOther(t *testing.T) {
	t.Parallel()
	o := options(caseModel("empty_input"))
	c := start(t, o)
	const count = 900_000
	var clients sync.WaitGroup
	for i := range 16 {
		clients.Go(func() {
			request := &pb.Request{
				ModelName:        "empty_input",
				Inputs:           []*pb.Tensor{{Name: "input0", Datatype: "FP32", Shape: []int64{count}}},
				RawInputContents: [][]byte{bytes.Repeat(rawOf(float32(i)), count)},
			}
			response, err := c.call(t.Context(), request)
			if err == nil && !bytes.Equal(response.RawOutputContents[0], bytes.Repeat(rawOf(float32(2*i)), count)) {
				t.Error("a wrong answer")
			}
		})
	}
	clients.Wait()
	// On a slow machine some wait too long and are refused. That is before they are read, and so before they name a model.
	outcomes := `ireerun_requests_total{model="empty_input",protocol="grpc",outcome="%s"}`
	answered, refusedLate := c.metric(fmt.Sprintf(outcomes, "ok")), c.metric(fmt.Sprintf(outcomes, "overloaded"))
	if answered < 4 || refusedLate > 0 {
		t.Errorf("%v were answered, and %v refused after they had been read", answered, refusedLate)
	}
	c.awaitMetric("ireerun_request_memory_bytes", 0)
}
