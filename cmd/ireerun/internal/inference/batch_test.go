package inference_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/core"
)

// stuckBatch is in the log once a batch was given up for its time, which a stall can cause.
const stuckBatch = "far longer than usual"

func rowsModel(function string) model.Config {
	c := caseModel(function)
	c.Path = rows
	c.Function = function
	return c
}

// batched waits for full batches, so that a test knows what each holds.
func batched(function string, size int) model.Config {
	c := rowsModel(function)
	c.MaxBatchSize = size
	c.MaxBatchDelay = time.Minute
	return c
}

func paddedSquares(size int) model.Config {
	c := batched("squares", size)
	dims := map[string]core.Declaration{"0": {Dims: []string{"batch", "length"}}}
	c.Interface = core.Interface{Inputs: dims, Outputs: dims}
	c.Pads = map[string]string{"0": "0"}
	return c
}

func jsonOf(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func squaresRequest(ids ...[]int) string {
	return inputs(fmt.Sprintf("INT64 [%d,%d] %s", len(ids), len(ids[0]), jsonOf(ids)))
}

func squaresAnswer(ids ...[]int) []string {
	var squares, sums []int
	for _, row := range ids {
		sum := 0
		for _, id := range row {
			squares = append(squares, id*id)
			sum += id * id
		}
		sums = append(sums, sum)
	}
	return []string{
		fmt.Sprintf(`"shape":[%d,%d],"data":%s`, len(ids), len(ids[0]), jsonOf(squares)),
		fmt.Sprintf(`"shape":[%d],"data":%s`, len(ids), jsonOf(sums)),
	}
}

// together sends requests so that they are queued in this order, and returns their replies.
func (c *client) together(name string, bodies ...string) (replies []<-chan reply) {
	for i, body := range bodies {
		eventually(c.t, "the earlier requests are queued", func() bool {
			leftEarly := i > 0 && len(replies[0]) > 0 // A stall can outlast the wait for a batch.
			return leftEarly || c.metric(`ireerun_queue_depth{model="`+name+`"}`) == float64(i)
		})
		replies = append(replies, c.background(c.t.Context(), name, body))
	}
	return replies
}

func TestRequestsOfDifferentLengthsRunAsOneBatch(t *testing.T) {
	t.Parallel()
	c := start(t, options(paddedSquares(4)))
	pair := [][]int{{1, 2}, {3, 4}}
	replies := c.together("squares", squaresRequest([]int{7}), squaresRequest(pair...),
		with(`"outputs":[{"name":"output1"}]`, squaresRequest([]int{1, 2, 3, 4, 5})))
	(<-replies[0]).expect(200, squaresAnswer([]int{7})...)
	(<-replies[1]).expect(200, squaresAnswer(pair...)...)
	(<-replies[2]).expect(200, `"outputs":[{"name":"output1","datatype":"INT32","shape":[1],"data":[55]}]`)
	c.get("/v2/models/squares/stats").expect(200, `"execution_count":1,"inference_count":4`, `"batch_size":4`, `"success":{"count":3`)

	tooMany := [][]int{{1}, {2}, {3}, {4}, {5}}
	c.infer("squares", squaresRequest(tooMany...)).expect(200, squaresAnswer(tooMany...)...)
	c.awaitMetric(`ireerun_batch_size_sum{model="squares"}`, 9)
	c.awaitMetric(`ireerun_queue_duration_seconds_count{model="squares"}`, 4)
	c.awaitMetric("ireerun_request_memory_bytes", 0)
}

func TestWithoutPadValuesOnlyEqualLengthsJoin(t *testing.T) {
	t.Parallel()
	doubling(t, 2*time.Second, func(limit time.Duration) bool {
		var log logText
		o := options(batched("squares", 3))
		o.Logger = hclog.New(&hclog.LoggerOptions{Output: &log})
		c := start(t, o)
		impatient := with(fmt.Sprintf(`"parameters":{"timeout":%d}`, limit.Microseconds()), squaresRequest([]int{3}))
		replies := c.together("squares", squaresRequest([]int{1, 2}), squaresRequest([]int{4, 5}), impatient)
		(<-replies[0]).expect(200, squaresAnswer([]int{1, 2})...)
		(<-replies[1]).expect(200, squaresAnswer([]int{4, 5})...)
		last := <-replies[2]
		if last.status == 504 || log.has(stuckBatch) {
			return false
		}
		last.expect(200, squaresAnswer([]int{3})...) // It waits for only half of its time.
		c.get("/v2/models/squares/stats").expect(200, `"execution_count":2,"inference_count":3`)
		return true
	})
}

func TestOnlyTheRequestThatBreaksABatchFails(t *testing.T) {
	t.Parallel()
	bounded := paddedSquares(3)
	bounded.Name = "bounded"
	bounded.Interface.Inputs = map[string]core.Declaration{"0": {Dims: []string{"batch", "length"}, Max: new(int64(7))}}
	c := start(t, options(paddedSquares(3), bounded))
	for name, want := range map[string]struct {
		status int
		text   string
	}{"squares": {500, "this call caused the crash"}, "bounded": {400, "element [0,1] is 1099511627776"}} {
		replies := c.together(name, squaresRequest([]int{1}), squaresRequest([]int{2, far}), squaresRequest([]int{3, 4, 5}))
		(<-replies[0]).expect(200, squaresAnswer([]int{1})...)
		(<-replies[1]).expect(want.status, want.text)
		(<-replies[2]).expect(200, squaresAnswer([]int{3, 4, 5})...)
		c.awaitMetric(`ireerun_batch_failures_total{model="`+name+`"}`, 1)
	}
}

func TestEachRequestOfAStuckBatchKeepsItsOwnDeadline(t *testing.T) {
	t.Parallel()
	endless := with(`"parameters":{"timeout":3000000}`, inputs("INT32 [1] [0]"))
	// Its timeout cannot grow, since the batch is given up after 500 ms.
	hasty := with(`"parameters":{"timeout":200000}`, inputs("INT32 [1] [7]"))
	eventually(t, "a request times out in its batch", func() bool {
		c := start(t, options(batched("steps", 3)))
		c.infer("steps", inputs("INT32 [3] [1,2,4]")).expect(200, "[0,1,2]")
		replies := c.together("steps", inputs("INT32 [1] [6]"), endless, hasty)
		last := <-replies[2]
		if !strings.Contains(last.body, "in a batch") {
			t.Log(last.status, last.body)
			c.stop()
			return false
		}
		last.expect(504, "timeout of 200ms")
		(<-replies[0]).expect(200, "[8]")
		(<-replies[1]).expect(504, "timeout of 3s")
		return true
	})
}

func TestAModelWhoseRowsDoNotFollowItsInputIsNotBatched(t *testing.T) {
	t.Parallel()
	c := start(t, options(batched("twice", 2)))
	replies := c.together("twice", inputs("INT32 [1] [1]"), inputs("INT32 [1] [2]"))
	(<-replies[0]).expect(200, `"data":[1,1]`)
	(<-replies[1]).expect(200, `"data":[2,2]`)
	c.infer("twice", inputs("INT32 [1] [3]")).expect(200, `"data":[3,3]`)
	c.awaitMetric(`ireerun_batch_failures_total{model="twice"}`, 1)
}

// startWithFailedBatch returns a server in which the requests of sendPair were joined, and their batch did not fit.
func startWithFailedBatch(t *testing.T, m model.Config, sendPair func(*client)) (c *client) {
	m.Spare = false // After a stall it would compete for the memory.
	doubling(t, time.Second, func(delay time.Duration) bool {
		var log logText
		m.MaxBatchDelay = delay
		o := options(m)
		o.Logger = hclog.New(&hclog.LoggerOptions{Output: &log})
		c = start(t, o)
		sendPair(c)
		return log.has("a batch failed") && !log.has(stuckBatch)
	})
	return c
}

// The results of both requests fit the server's memory, but not beside those of their batch.
func TestABatchWhoseResultsDoNotFitIsHalved(t *testing.T) {
	t.Parallel()
	const binary = `"parameters":{"binary_data_output":true}`
	sendPair := func(c *client) {
		for i, reply := range c.together("wide", with(binary, inputs("INT32 [1] [0]")), with(binary, inputs("INT32 [1] [1]"))) {
			if r := (<-reply).expect(200); !strings.HasSuffix(r.body, strings.Repeat(string(rawOf(int32(i))), 1_300_000)) {
				t.Error("a wrong answer for", i)
			}
		}
	}
	c := startWithFailedBatch(t, batched("wide", 2), sendPair)
	sendPair(c) // This pair is not joined.
	c.awaitMetric(`ireerun_batch_failures_total{model="wide"}`, 1)
	c.awaitMetric("ireerun_request_memory_bytes", 0)
}

func TestWithOneRequestInAHundredCrashingEveryOtherIsRight(t *testing.T) {
	t.Parallel()
	m := paddedSquares(16)
	m.MaxBatchDelay = 2 * time.Millisecond
	c := start(t, options(m))
	var clients sync.WaitGroup
	for client := range 16 {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(client)))
			for i := range 50 {
				ids := make([]int, 1+random.IntN(12))
				for j := range ids {
					ids[j] = random.IntN(8)
				}
				if (client*50+i*7)%100 == 42 {
					ids[0] = far
					c.infer("squares", with(`"parameters":{"timeout":8000000}`, squaresRequest(ids))).expect(500, "this call caused the crash")
				} else {
					c.infer("squares", squaresRequest(ids)).expect(200, squaresAnswer(ids)...)
				}
			}
		})
	}
	clients.Wait()
	if c.metric(`ireerun_batch_failures_total{model="squares"}`) == 0 {
		t.Error("no crash was in a batch")
	}
}

func TestSettingsThatCannotBatchAreExplained(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*model.Config){
		"max_batch_size: every input and output needs a dynamic first dimension": func(c *model.Config) {
			*c = caseModel("double4")
			c.MaxBatchSize = 2
		},
		"max_batch_size: the module keeps state":       func(c *model.Config) { *c = tally(); c.MaxBatchSize = 2 },
		"max_batch_size: padding cannot be cut":        func(c *model.Config) { c.Interface = core.Interface{} },
		`inputs.0.pad: as INT64, "0.5" is not a whole`: func(c *model.Config) { c.Pads["0"] = "0.5" },
		"inputs.0.pad: the value is 0, but must be at least 1": func(c *model.Config) {
			c.Interface.Inputs = map[string]core.Declaration{"input0": {Dims: []string{"batch", "length"}, Min: new(int64(1))}}
		},
		"inputs.input.pad: the function has none of that name;": func(c *model.Config) { c.Pads["input"] = "0" },
		"inputs.input0.pad: the input input0 has another":       func(c *model.Config) { c.Pads["input0"] = "1" },
	} {
		c := paddedSquares(2)
		change(&c)
		expectError(t, failureOf(t, options(c)), strings.Join([]string{"models", c.Name, want}, "."))
	}
}

// Each of its allocations is within the limit, and their sum is not.
func TestABatchThatCannotFitTheDeviceIsNotFormedAgain(t *testing.T) {
	t.Parallel()
	m := batched("squares", 2)
	m.Runtime.Devices[0].MemoryLimit = 4 << 20
	body := with(`"outputs":[{"name":"output1"}]`, squaresRequest(make([]int, 200000)))
	sendPair := func(c *client) {
		for _, answer := range c.together("squares", body, body) {
			(<-answer).expect(200)
		}
	}
	c := startWithFailedBatch(t, m, sendPair)
	sendPair(c)
	sendPair(c)
	if broken := c.metric(`ireerun_batch_failures_total{model="squares"}`); broken > 1 {
		t.Errorf("%v batches failed", broken)
	}
}
