package inference_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/core"
)

func TestChangedWeightsMakeAModelUnavailable(t *testing.T) {
	t.Parallel()
	const mappedSize = 5 << 20
	header := fmt.Sprintf("%-120s", `{"bias":{"dtype":"F32","shape":[4],"data_offsets":[0,16]}}`)
	file := make([]byte, mappedSize)
	binary.LittleEndian.PutUint64(file, uint64(len(header)))
	copy(file[8:], header)
	path := filepath.Join(t.TempDir(), "w.safetensors")
	if err := os.WriteFile(path, file, 0o600); err != nil {
		t.Fatal(err)
	}
	addBias := caseModel("missing_parameters")
	addBias.Parameters = []config.Parameters{{Scope: "net", Path: path}}
	c := start(t, options(addBias))
	request := inputs("FP32 [4] [1,2,3,4]")
	c.infer(addBias.Name, request).expect(200, "[1,2,3,4]")

	err := os.Truncate(path, 100)
	if runtime.GOOS == "windows" { // It keeps a mapped file from being cut short, but not from being written.
		if err == nil {
			t.Error("a mapped file was cut short")
		}
		err = os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour))
	}
	if err != nil {
		t.Fatal(err)
	}
	eventually(t, "a client is told what will mend it", func() bool {
		reply := c.infer(addBias.Name, request).expect(503, "has changed")
		return t.Failed() || strings.Contains(reply.body, "until the server is restarted")
	})
	if got := outcome.Of(core.ErrDataLoss); got != outcome.Unavailable {
		t.Errorf("a call during the change ends as %v", got)
	}
}
