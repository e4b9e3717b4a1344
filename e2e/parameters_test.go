package e2e

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/internal/systemtest"
)

const (
	// scaleAndBias needs net::scale and net::bias.
	scaleAndBias = "--module=" + features + "parameters_load.vmfb --input='4xf32=1 2 3 4'"
	netResult    = "4xf32=12 26 42 60"
)

// safetensors returns a file in which each key has four copies of its value.
func safetensors(values map[string]float32) []byte {
	var members []string
	var data []byte
	for key, value := range values {
		members = append(members, fmt.Sprintf(`%q:{"dtype":"F32","shape":[4],"data_offsets":[%d,%d]}`, key, len(data), len(data)+16))
		data, _ = binary.Append(data, binary.LittleEndian, slices.Repeat([]float32{value}, 4))
	}
	header := "{" + strings.Join(members, ",") + "}\x00 \n"
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)
}

// cachedModel lays files out as Hugging Face's cache does, and returns the folder of links.
func cachedModel(t *testing.T, files map[string][]byte) string {
	t.Helper()
	snapshot := t.TempDir()
	for name, data := range files {
		systemtest.Symlink(t, writeFile(t, "blob", data), filepath.Join(snapshot, name))
	}
	return snapshot
}

func TestShardedParameters(t *testing.T) {
	parallel(t)
	folder := cachedModel(t, map[string][]byte{
		"1.safetensors": safetensors(map[string]float32{"scale": 2, "bias": 999}),
		"2.safetensors": safetensors(map[string]float32{"bias": 10}),
		"lfs":           []byte("version https://git-lfs.github.com/spec/v1\n"),
		"whole.json":    []byte(`{"weight_map": {"scale": "1.safetensors", "bias": "2.safetensors"}}`),
		"spare.json":    []byte(`{"weight_map": {"scale": "1.safetensors", "bias": "2.safetensors", "head": "3.safetensors"}}`),
		"missing.json":  []byte(`{"weight_map": {"scale": "1.safetensors", "bias": "3.safetensors"}}`),
		"stale.json":    []byte(`{"weight_map": {"scale": "2.safetensors", "bias": "2.safetensors"}}`),
		"damaged.json":  []byte(`{"weight_map": {"scale": "lfs"}}`),
		"loop.json":     []byte(`{"weight_map": {"scale": "loop.json"}}`),
	})
	flag := func(name string) string { return "--parameters=net=" + filepath.Join(folder, name) }
	ireerun(t, scaleAndBias, flag("whole.json")).prints("4xf32=12 14 16 18")
	ireerun(t, "inspect "+features+"parameters_load.vmfb", flag("whole.json")).expect(0, "Runs here      yes")
	ireerun(t, scaleAndBias, flag("spare.json")).expect(0, "4xf32=12 14 16 18", "WARN", "3.safetensors")
	ireerun(t, scaleAndBias, flag("missing.json"), "--parameters=net=net.irpa").
		expect(1, "NOT_FOUND", `"bias"`, "missing.json puts it in a shard that is missing", "3.safetensors")
	ireerun(t, scaleAndBias, flag("stale.json")).expect(1, "NOT_FOUND", `"scale"`, "2.safetensors, which lacks it")
	ireerun(t, scaleAndBias, flag("damaged.json")).expect(1, "damaged.json", "/lfs", "git lfs pull")
	ireerun(t, scaleAndBias, flag("loop.json")).expect(1, "is itself an index")

	ireerun(t, "--input='4xf32=1 2 3 4' --module="+features+"parameters_scatter.vmfb", "--writable_parameters=net="+folder+"/whole.json").expect(0)
	ireerun(t, scaleAndBias, flag("whole.json")).prints("4xf32=3 6 9 12")
}

func TestMissingParameterFiles(t *testing.T) {
	parallel(t)
	const absent, present = " --parameters=net=absent.irpa", " --parameters=net=net.irpa"
	ireerun(t, "--module=../double4.vmfb --input=4xf32=1"+absent).expect(0, "4xf32=2 2 2 2", "WARN", "absent.irpa")
	ireerun(t, scaleAndBias+present+absent).expect(0, netResult, "WARN", "absent.irpa")
	ireerun(t, scaleAndBias+" --parameters=other=absent.irpa"+present).expect(0, netResult, "WARN")
	ireerun(t, scaleAndBias+absent+" --log_level=off").expect(1, "NOT_FOUND", "open absent.irpa: ")
	ireerun(t, scaleAndBias+absent+present).expect(1, "NOT_FOUND", "open absent.irpa: ", "precedence")
	ireerun(t, "--module=../double4.vmfb --input=4xf32 --parameters=net=grid.npy").expect(1, "grid.npy", "NumPy")
}

func TestAnUnknownGGMLTypeFailsOnlyItsUser(t *testing.T) {
	parallel(t)
	data := readFile(t, "net.gguf")
	const rankAndLength = 4 + 8
	data[strings.Index(string(data), "bias")+len("bias")+rankAndLength] = 200
	unknown := "--parameters=net=" + writeFile(t, "net.gguf", data)
	ireerun(t, scaleAndBias, unknown).expect(1, "UNIMPLEMENTED", `"bias"`, "net.gguf", "ggml type 200")
	bias := "--parameters=net=" + writeFile(t, "bias.safetensors", safetensors(map[string]float32{"bias": 0}))
	ireerun(t, scaleAndBias, bias, unknown).prints("4xf32=2 6 12 20")
}
