//go:build large && linux

package inference_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/core"
)

// This file has MiniLM with open dimensions, and sentences for it.

var sentenceInputs = []string{"input_ids", "attention_mask", "token_type_ids"}

// compileEncoder returns a folder with the model as model.vmfb and model.irpa.
func compileEncoder(t testing.TB) string {
	folder := t.TempDir()
	command := exec.Command(setting(t, "SERVE_BINARY"), "compile", setting(t, "SERVE_ENCODER"), "-o", folder+"/model.vmfb")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return folder
}

// batchingFlags turn on batches of up to size, with padding.
func batchingFlags(name string, size int) []string {
	flags := []string{fmt.Sprintf("--set=models.%s.max_batch_size=%d", name, size)}
	for _, input := range sentenceInputs {
		flags = append(flags, fmt.Sprintf("--set=models.%s.inputs.%s.pad=0", name, input))
	}
	return flags
}

type sentence []int64

// sentences returns random tokens, from 8 to 64 in each.
func sentences(count int) []sentence {
	random := rand.New(rand.NewPCG(1, 2))
	all := make([]sentence, count)
	for i := range all {
		for range 8 + random.IntN(57) {
			all[i] = append(all[i], 1000+random.Int64N(29000))
		}
	}
	return all
}

// encoderArguments pads sentences to the longest, rounded up to a multiple of step.
func encoderArguments(group []sentence, step int) []core.Array {
	length := len(slices.MaxFunc(group, func(a, b sentence) int { return len(a) - len(b) }))
	length = (length + step - 1) / step * step
	ids, mask := make([]int64, len(group)*length), make([]int64, len(group)*length)
	for row, s := range group {
		copy(ids[row*length:], s)
		copy(mask[row*length:], slices.Repeat([]int64{1}, len(s)))
	}
	shape := []int{len(group), length}
	return []core.Array{core.ArrayOf(ids, shape...), core.ArrayOf(mask, shape...), core.ArrayOf(make([]int64, len(ids)), shape...)}
}

func (s sentence) request(model string, step int) *pb.Request {
	request := &pb.Request{ModelName: model}
	for i, array := range encoderArguments([]sentence{s}, step) {
		request.Inputs = append(request.Inputs, &pb.Tensor{Name: sentenceInputs[i], Datatype: "INT64", Shape: []int64{1, int64(array.Shape[1])}})
		request.RawInputContents = append(request.RawInputContents, array.Data)
	}
	return request
}

// encoder is the model through the Go API.
type encoder struct{ function *core.Function }

func openEncoder(t testing.TB, folder string) encoder {
	runtime := must(core.Open(t.Context(), core.Config{}))(t)
	t.Cleanup(func() { runtime.Close() })
	return encoder{must(must(runtime.Load(t.Context(), folder+"/model.vmfb"))(t).Function("main"))(t)}
}

func (e encoder) run(group []sentence) ([]byte, error) {
	arrays := encoderArguments(group, 1)
	results, err := e.function.Call(context.Background(), arrays[0], arrays[1], arrays[2])
	if err != nil {
		return nil, err
	}
	defer results.Close()
	array, err := results.Tensor(0).Download(context.Background())
	return array.Data, err
}

// answers returns what each sentence gives alone.
func (e encoder) answers(t testing.TB, all []sentence) (answers [][]byte) {
	for _, s := range all {
		answers = append(answers, must(e.run([]sentence{s}))(t))
	}
	return answers
}

// sameStart reports whether got begins with floats that are close to want's.
func sameStart(got, want []byte) bool {
	for at := 0; at < len(want) && len(got) >= len(want); at += 4 {
		a := math.Float32frombits(binary.LittleEndian.Uint32(got[at:]))
		b := math.Float32frombits(binary.LittleEndian.Uint32(want[at:]))
		if near := math.Abs(float64(a-b)) < 1e-3; !near {
			return false
		}
	}
	return len(got) >= len(want)
}

// linkVersion puts a compiled model into a model folder, whole at once.
func linkVersion(t testing.TB, compiled, folder string, version int) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(compiled, filepath.Join(folder, fmt.Sprint(version))); err != nil {
		t.Fatal(err)
	}
}
