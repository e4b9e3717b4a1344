package inference_test

import (
	"testing"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
)

func TestConfigurationAndStatistics(t *testing.T) {
	t.Parallel()
	c := start(t, options(paddedSquares(4), tally(), caseModel("double4")))
	c.get("/v2/models/squares/config").expect(200, `"max_batch_size":4`, `"dynamic_batching":{"max_queue_delay_microseconds":60000000}`,
		`"input":[{"allow_ragged_batch":true,"data_type":"TYPE_INT64","dims":[-1],"format":"FORMAT_NONE","name":"input0"}]`,
		`{"data_type":"TYPE_INT32","dims":[],"name":"output1"}`, `"version_policy":{"latest":{"num_versions":1}}`)
	c.get("/v2/models/tally/versions/1/config").expect(200, `"max_batch_size":0`, `"dims":[5]`, `"max_sequence_idle_microseconds":60000000`)
	c.get("/v2/models/tally/versions/2/stats").expect(404)

	c.infer("double4", fourFloats).expect(200)
	c.infer("double4", lookup(0, 3)).expect(400)
	c.get("/v2/models/stats").expect(200, `"name":"squares"`, `"name":"tally"`, `"cache_hit":{"count":0,"ns":0}`, `"last_inference":0`)
	var response pb.StatisticsResponse
	if err := c.rpc.Invoke(t.Context(), service+"ModelStatistics", &pb.ModelName{Name: "double4"}, &response); err != nil {
		t.Fatal(err)
	}
	stats := response.ModelStats[0]
	requests := stats.InferenceStats
	counted := stats.InferenceCount == 1 && stats.ExecutionCount == 1 && requests.Success.Count == 1 && requests.Fail.Count == 1
	addsUp := requests.ComputeInfer.Ns > 0 && requests.Queue.Ns+requests.ComputeInfer.Ns+requests.ComputeOutput.Ns <= requests.Success.Ns
	if len(response.ModelStats) != 1 || !counted || !addsUp || stats.LastInference == 0 {
		t.Errorf("got %v", &response)
	}
}

func TestAModelMayBeNamedStats(t *testing.T) {
	t.Parallel()
	m := caseModel("double4")
	m.Name = "stats"
	c := start(t, options(m))
	c.get("/v2/models/stats").expect(200, `"platform":"iree_vmfb"`)
	c.get("/v2/models/stats/stats").expect(200, `"model_stats"`)
}
