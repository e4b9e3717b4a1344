package inference_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
)

const collatz = "kernel_loop_forever"

var endlessKernel, shortKernel = inputs("INT32 [1] [0]"), inputs("INT32 [1] [6]")

// markedDriver is a model's driver, which a variable in its environment tells from every other process.
type markedDriver struct {
	t      *testing.T
	folder string
}

func markDriver(t *testing.T, c *model.Config) markedDriver {
	d := markedDriver{t, t.TempDir()}
	c.Runtime.Devices[0].Env = []string{"MARK=" + d.folder}
	return d
}

// kill ends the test's own driver from outside, as the kernel's out-of-memory killer would.
func (d markedDriver) kill() {
	killed := 0
	for pid, environment := range environments(d.t) {
		if strings.Contains(environment, "MARK="+d.folder+"\x00") && must(os.FindProcess(pid))(d.t).Kill() == nil {
			killed++
		}
	}
	if killed != 1 {
		d.t.Fatalf("killed %d drivers, want 1", killed)
	}
}

func TestACrashLoopHarmsNoOtherRequest(t *testing.T) {
	t.Parallel()
	c := start(t, options(caseModel("lookup_far")))
	var good, crashes atomic.Int32
	var unready atomic.Bool
	var clients sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	for range 4 {
		clients.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				c.checkLookup(good.Add(1))
			}
		})
	}
	clients.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			c.get("/v2/health/live").expect(200)
			if c.get("/v2/health/ready").status == 503 {
				unready.Store(true)
			}
		}
	})
	clients.Go(func() { // Neither its input nor its connection is ever the same.
		for ctx.Err() == nil {
			if r := c.inferIn(ctx, "lookup_far", lookup(0, far+int64(crashes.Load())<<12), "Connection", "close"); ctx.Err() == nil {
				r.expect(500, "this call caused the crash")
				crashes.Add(1)
			}
		}
	})
	// If the crashes were not held back, each of the four would get one answer for each.
	eventually(t, "the good clients get most of the time", func() bool {
		return t.Failed() || crashes.Load() >= 3 && good.Load() > 100*crashes.Load() && unready.Load()
	})
	stop()
	clients.Wait()
}

func TestEndlessKernelsDoNotBlockTheModel(t *testing.T) {
	t.Parallel()
	c := start(t, options(caseModel(collatz)))
	c.infer(collatz, shortKernel).expect(200, "[8]")
	ctx, leave := context.WithCancel(t.Context())
	first := c.background(ctx, collatz, endlessKernel)
	second := c.background(ctx, collatz, endlessKernel)
	// The second has had its try on the spare once that has been killed for it.
	c.awaitMetric(`ireerun_device_restarts_total{model="kernel_loop_forever",device="local-sync"}`, 1)
	c.awaitMetric(`ireerun_model_instances{model="kernel_loop_forever"}`, 2)
	for range 20 {
		c.infer(collatz, shortKernel).expect(200, "[8]")
	}
	c.get("/v2/health/ready").expect(200)
	if len(first)+len(second) > 0 {
		t.Error("a slow request was ended before its deadline")
	}
	leave()
}

func TestInstancesRunSideBySide(t *testing.T) {
	t.Parallel()
	o := options(caseModel(collatz))
	o.Models[0].Instances, o.Models[0].Spare = 2, false
	c := start(t, o)
	c.background(t.Context(), collatz, endlessKernel)
	c.awaitCall(collatz)
	c.infer(collatz, shortKernel).expect(200, "[8]")
}

// awaitCall returns once a call that never ends holds memory on the device.
func (c *client) awaitCall(name string) {
	eventually(c.t, "the call runs", func() bool {
		return c.metric(`ireerun_device_memory_bytes{model="`+name+`",device="local-sync"}`) > 0
	})
}

func TestABystanderIsRunAgainAndNeverBlamed(t *testing.T) {
	t.Parallel()
	o := options(caseModel(collatz))
	o.Models[0].Spare = false
	driver := markDriver(t, &o.Models[0])
	c := start(t, o)
	bystander := c.background(t.Context(), collatz, endlessKernel)
	c.awaitCall(collatz)
	for retries := 1.0; len(bystander) == 0 && retries <= 3; retries++ {
		driver.kill()
		c.awaitMetric(`ireerun_device_restarts_total{model="kernel_loop_forever",device="local-sync"}`, retries)
		c.awaitMetric(`ireerun_request_retries_total{model="kernel_loop_forever"}`, min(retries, 2))
		if retries < 3 {
			c.awaitCall(collatz)
		}
	}
	(<-bystander).expect(502, howKilled, "bystander")
	c.infer(collatz, shortKernel).expect(200, "[8]")
}

func TestAnIdleDriverIsRestartedUnasked(t *testing.T) {
	t.Parallel()
	o := options(caseModel("double4"))
	driver := markDriver(t, &o.Models[0])
	c := start(t, o)
	driver.kill()
	c.awaitMetric(`ireerun_device_restarts_total{model="double4",device="local-sync"}`, 1)
	c.awaitMetric(`ireerun_model_ready{model="double4"}`, 1)
}

func TestAModelThatCannotRestartIsLiveButNotReady(t *testing.T) {
	t.Parallel()
	o := options(caseModel("lookup_far"), caseModel("double4"))
	o.Models[0].Runtime.Devices[0].Restart.Never = true
	c := start(t, o)
	c.infer("lookup_far", lookup(0, far)).expect(500)
	c.infer("lookup_far", lookup(0, 3)).expect(503, "is down", "SIGSEGV")
	c.get("/v2/health/live").expect(200)
	c.get("/v2/health/ready").expect(503, `"ready":false`)
	c.get("/v2/models/lookup_far/ready").expect(503)
	c.get("/v2/models/double4/ready").expect(200)
	c.infer("double4", fourFloats).expect(200)
}

func TestLostStateIsNeverServedAsWhole(t *testing.T) {
	t.Parallel()
	o := options(caseModel("tally"))
	o.Models[0].Path = "testdata/tally.vmfb"
	driver := markDriver(t, &o.Models[0])
	c := start(t, o)
	addThree := lookup(0, 3)
	stateOf := func(r reply) string {
		var response struct{ Parameters map[string]int64 }
		if err := json.Unmarshal([]byte(r.body), &response); err != nil || response.Parameters["state_id"] == 0 {
			t.Fatalf("no state_id in %s", r.body)
		}
		return fmt.Sprintf(`"parameters":{"state_id":%d}`, response.Parameters["state_id"])
	}
	first := stateOf(c.infer("tally", addThree).expect(200, "[103]"))
	c.infer("tally", fourFloats).expect(400)
	c.infer("tally", with(`"parameters":{"state_id":7}`, addThree)).expect(409, "not 7")
	c.infer("tally", with(first, addThree)).expect(200, "[106]", first)

	c.infer("tally", lookup(0, far)).expect(500, "this call caused the crash", "starts afresh")
	if r := c.infer("tally", with(first, addThree)).expect(409, "started afresh", "SIGSEGV"); strings.Contains(r.body, "this call caused") {
		t.Errorf("an innocent request is blamed: %s", r.body)
	}
	c.awaitMetric(`ireerun_model_ready{model="tally"}`, 1)
	second := stateOf(c.infer("tally", addThree).expect(200, "[103]"))

	driver.kill()
	c.awaitMetric(`ireerun_device_restarts_total{model="tally",device="local-sync"}`, 2)
	c.infer("tally", with(second, addThree)).expect(409, "started afresh", howKilled)
}
