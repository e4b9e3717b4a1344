//go:build large && linux

package inference_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestPerfAnalyzerRunsOverBothProtocols(t *testing.T) {
	bin := setting(t, "SERVE_PERF")
	runtimes := must(filepath.Glob(bin + "/../lib/python*/site-packages/nvidia/cuda_runtime/lib"))(t)
	t.Setenv("LD_LIBRARY_PATH", strings.Join(runtimes, ":"))
	p := launch(t, append(batchingFlags("encoder", 16), "--model=encoder="+compileEncoder(t), cases+"double4.vmfb", tally().Path)...)
	shapes := "--shape input_ids:32 --shape attention_mask:32 --shape token_type_ids:32"
	for _, target := range []string{"-i http -u " + p.address, "-i grpc -u " + p.rpcTarget, "-i grpc --streaming -u " + p.rpcTarget} {
		for _, model := range []string{"double4", "tally", "encoder -b 2 " + shapes} {
			// The machine may be too noisy for the default bound on how far its measurements differ.
			args := fmt.Sprint(target, " -m ", model, " --input-data zero --concurrency-range 4 -p 500 -s 99")
			output, err := exec.CommandContext(t.Context(), bin+"/perf_analyzer", strings.Fields(args)...).CombinedOutput()
			if err != nil || !containsAll(string(output), []string{"Execution count", "infer/sec"}) {
				t.Errorf("%s: %v\n%s", args, err, output)
			}
			_, result, _ := strings.Cut(string(output), "Concurrency: 4, ")
			t.Logf("%s: %s", args, strings.TrimSpace(result))
		}
	}
}

func TestTheKServeFilesFitItsSchemas(t *testing.T) {
	run(t, setting(t, "SERVE_CLIENTS")+"/python", scripts+"serve_manifests.py")
}

// childIDs returns the processes that the server has started and not yet reaped.
func (p process) childIDs() (ids []string) {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.pid)))(p.t) {
		list, _ := os.ReadFile(path) // A thread may have ended.
		ids = append(ids, strings.Fields(string(list))...)
	}
	return ids
}

// The odd versions are MiniLM. The even ones have a changed weight, so that an answer shows which has made it.
func TestFiftyRolloutsUnderLoad(t *testing.T) {
	const rollouts, settled = 50, 10
	compiled := [2]string{compileEncoder(t), compileEncoder(t)}
	all := sentences(32)
	var answers [2][][]byte
	answers[1] = openEncoder(t, compiled[1]).answers(t, all)
	weights := must(os.ReadFile(compiled[0] + "/model.irpa"))(t)
	clear(weights[len(weights)/4*3:][:1<<20])
	writeFile(t, compiled[0]+"/model.irpa", weights)
	answers[0] = openEncoder(t, compiled[0]).answers(t, all)
	if slices.EqualFunc(answers[0], answers[1], sameStart) {
		t.Fatal("the two versions give the same answers")
	}

	root := t.TempDir()
	linkVersion(t, compiled[1], root+"/m", 1)
	p := launch(t, append(batchingFlags("m", 16), "--model_dir="+root)...)
	children := len(p.childIDs())
	var done atomic.Bool
	var answered atomic.Int64
	var clients sync.WaitGroup
	for client := range 16 {
		clients.Go(func() {
			for i, latest := client, 0; !done.Load() && !t.Failed(); i = (i + 1) % len(all) {
				response, err := p.call(t.Context(), all[i].request("m", 1))
				var version int
				_, _ = fmt.Sscan(response.ModelVersion, &version)
				if err != nil || version < latest || !sameStart(response.RawOutputContents[0], answers[version%2][i]) {
					t.Errorf("after version %d, version %d gave a wrong answer, or none: %v", latest, version, err)
				}
				latest = version
				answered.Add(1)
			}
		})
	}
	var resident []float64
	var descriptors []int
	for version := 2; version <= 1+rollouts && !t.Failed(); version++ {
		linkVersion(t, compiled[version%2], root+"/m", version)
		if err := syscall.Kill(p.pid, syscall.SIGHUP); err != nil {
			t.Error(err)
		}
		eventually(t, "the new version has answered, and the old one has drained", func() bool {
			page := p.get("/metrics").body
			sample := fmt.Sprintf(`ireerun_version_requests_total{model="m",version="%d",outcome="ok"} `, version)
			return strings.Contains(page, sample) && !strings.Contains(page, sample+"0") && !strings.Contains(page, "UNLOADING")
		})
		resident = append(resident, p.memory("RssAnon"))
		descriptors = append(descriptors, p.descriptors())
	}
	done.Store(true)
	clients.Wait()
	if t.Failed() {
		return
	}
	t.Logf("%d right answers; MiB of its own memory after each rollout: %.0f", answered.Load(), resident)
	if early, late := slices.Max(resident[:settled]), slices.Min(resident[rollouts-settled:]); late > early+4 {
		t.Errorf("resident memory grew from %.1f to %.1f MiB", early, late)
	}
	if slices.Min(descriptors[rollouts-settled:]) > slices.Max(descriptors[:settled])+4 || len(p.childIDs()) != children {
		t.Errorf("open files: %d; processes: %d and then %d", descriptors, children, len(p.childIDs()))
	}
}
