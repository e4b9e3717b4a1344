package inference_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
)

func tally() model.Config {
	c := caseModel("tally")
	c.Path = "testdata/tally.vmfb"
	return c
}

// step adds 3 to a tally that begins at 100. The id is JSON, and each mark is start or end.
func step(id string, marks ...string) string { return inSequence(lookup(0, 3), id, marks...) }

func inSequence(request, id string, marks ...string) string {
	parameters := `"sequence_id":` + id
	for _, mark := range marks {
		parameters += `,"sequence_` + mark + `":true`
	}
	return with(`"parameters":{`+parameters+"}", request)
}

func TestEachSequenceHasItsOwnState(t *testing.T) {
	t.Parallel()
	c := start(t, options(tally(), caseModel("double4")))
	const memory = `ireerun_device_memory_bytes{model="tally",device="local-sync"}`
	c.infer("tally", lookup(0, 3)).expect(200, "[103]")
	before := c.metric(memory)
	ids := []string{"7", `"7"`, "18446744073709551615", `"a \"b\""`}
	for _, id := range ids {
		c.infer("tally", step(id, "start")).expect(200, "[103]")
	}
	c.awaitMetric(`ireerun_sequences{model="tally"}`, 4)
	c.infer("tally", step("7")).expect(200, "[106]")
	c.infer("tally", step("7", "start")).expect(200, "[103]")
	c.infer("tally", inSequence(fourFloats, "7")).expect(400)
	c.infer("tally", step("0")).expect(200, "[106]")
	for _, id := range ids {
		c.infer("tally", step(id, "end")).expect(200, "[106]")
		c.infer("tally", step(id)).expect(400, "no open sequence "+id, "sequence_start")
	}
	c.infer("tally", step("1", "start", "end")).expect(200, "[103]")
	c.awaitMetric(`ireerun_sequences{model="tally"}`, 0)
	c.awaitMetric(memory, before)

	c.infer("double4", inSequence(fourFloats, "1")).expect(200, "[2,4,6,8]")
}

func TestSequenceParametersAreNeverIgnored(t *testing.T) {
	t.Parallel()
	c := start(t, options(tally()))
	for parameters, want := range map[string]string{
		`"sequence_start":true`:                            "need a sequence_id",
		`"sequence_id":"","sequence_end":true`:             "need a sequence_id",
		`"sequence_id":1.5`:                                "whole number",
		`"sequence_id":1e999`:                              "whole number",
		`"sequence_id":[1]`:                                "whole number",
		`"sequence_id":"` + strings.Repeat("x", 257) + `"`: "at most 256 bytes",
		`"sequence_id":1,"sequence_start":"true"`:          "true or false",
	} {
		c.infer("tally", with(`"parameters":{`+parameters+"}", lookup(0, 3))).expect(400, want)
	}
	var first struct{ Parameters map[string]int64 }
	if err := json.Unmarshal([]byte(c.infer("tally", step("1", "start")).body), &first); err != nil {
		t.Fatal(err)
	}
	pinned := with(fmt.Sprintf(`"parameters":{"sequence_id":1,"state_id":%d}`, first.Parameters["state_id"]), lookup(0, 3))
	c.infer("tally", pinned).expect(200, "[106]")
	c.infer("tally", step("1", "start")).expect(200, "[103]")
	c.infer("tally", pinned).expect(409, "does not have the state")
}

func TestSequencesHaveACapAndAnIdleTimeout(t *testing.T) {
	t.Parallel()
	capped, hasty := tally(), tally()
	capped.MaxSequences = 2
	hasty.Name = "hasty"
	hasty.SequenceTimeout = 50 * time.Millisecond
	c := start(t, options(capped, hasty))
	c.infer("tally", step("1", "start")).expect(200)
	c.infer("tally", step("2", "start")).expect(200)
	c.infer("tally", step("3", "start")).expect(429, "max_sequences of 2")
	c.infer("tally", step("2", "start")).expect(200)
	c.infer("tally", step("1", "end")).expect(200, "[106]")
	c.infer("tally", step("3", "start")).expect(200, "[103]")

	c.infer("hasty", step("1", "start")).expect(200)
	c.awaitMetric(`ireerun_sequences{model="hasty"}`, 0)
	c.infer("hasty", step("1")).expect(409, "sequence_timeout of 50ms")
}

func TestACrashTakesOnlyTheSequencesOfItsInstance(t *testing.T) {
	t.Parallel()
	m := tally()
	m.Instances = 2
	c := start(t, options(m))
	c.infer("tally", lookup(0, 3)).expect(200, "[103]")
	for _, id := range []string{"1", "2", "3", "4"} { // They go to the instances in turn.
		c.infer("tally", step(id, "start")).expect(200, "[103]")
	}
	c.infer("tally", inSequence(lookup(0, far), "2")).expect(500, "this call caused the crash", "the sequence 2 is lost")
	for _, id := range []string{"2", "4", "4"} {
		if r := c.infer("tally", step(id)).expect(409, "did not run", "SIGSEGV"); strings.Contains(r.body, "this call caused") {
			t.Errorf("an innocent request is blamed: %s", r.body)
		}
	}
	for _, request := range []string{step("1"), step("3"), lookup(0, 3)} {
		c.infer("tally", request).expect(200, "[106]")
	}
	c.infer("tally", step("4", "start")).expect(200, "[103]")
	c.infer("tally", step("4")).expect(200, "[106]")
}

func TestADriverThatIsKilledWhileIdleTakesItsSequences(t *testing.T) {
	t.Parallel()
	o := options(tally())
	driver := markDriver(t, &o.Models[0])
	c := start(t, o)
	c.infer("tally", step("1", "start")).expect(200, "[103]")
	driver.kill()
	c.infer("tally", step("1")).expect(409, howKilled)
	c.infer("tally", step("1", "start")).expect(200, "[103]")
}

func TestASequenceIsToldWhetherARequestThatTimedOutHasRun(t *testing.T) {
	t.Parallel()
	c := start(t, options(tally()))
	c.infer("tally", step("1", "start")).expect(200, "[103]")
	total := 103
	for i := range 100 {
		r := c.infer("tally", with(fmt.Sprintf(`"parameters":{"sequence_id":1,"timeout":%d}`, 1+5*i), lookup(0, 3)))
		if r.status == 200 || strings.Contains(r.body, "runs on") {
			total += 3
		}
		c.infer("tally", inSequence(lookup(0, 0), "1")).expect(200, fmt.Sprintf("[%d]", total))
	}
	c.infer("tally", with(`"parameters":{"sequence_id":1,"sequence_end":true,"timeout":1}`, lookup(0, 3))).expect(504)
	c.infer("tally", step("1", "end")).expect(409, "an earlier request of it failed")
}
