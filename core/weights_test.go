package core_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
)

const (
	addBias = cases + "missing_parameters.vmfb"
	// mappedSize makes a file large enough to be mapped.
	mappedSize = 5 << 20
)

// saveBias writes a .safetensors file of size bytes, whose one parameter starts at offset, and dates it in the past.
func saveBias(t *testing.T, path string, offset int, size int64) { //nolint:unparam // Only Linux has a test of another size.
	header := fmt.Sprintf("%-*s", offset-8, `{"bias":{"dtype":"F32","shape":[4],"data_offsets":[0,16]}}`)
	data := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	check(t, os.WriteFile(path, must(binary.Append(data, binary.LittleEndian, four))(t), 0o600))
	check(t, os.Truncate(path, size))
	check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
}

func TestWeightsThatChangeDuringACallGiveDataLoss(t *testing.T) {
	const offset = 8192
	for name, change := range map[string]func(*os.File) error{
		"overwritten": func(file *os.File) error { return errorOf(file.WriteAt(make([]byte, 16), offset)) },
		"cut short":   func(file *os.File) error { return file.Truncate(100) },
	} {
		for _, device := range []core.DeviceConfig{localSync, localTask} {
			t.Run(name+"/"+device.Driver, func(t *testing.T) {
				if name == "cut short" {
					systemtest.NeedPOSIX(t, "way to cut a mapped file short")
				}
				path := filepath.Join(t.TempDir(), "w.safetensors")
				saveBias(t, path, offset, mappedSize)
				before := must(os.Stat(path))(t)
				rt := open(t, device)
				m := load(t, rt, addBias, core.WithParameters("net", path))
				wantCall(t, m, "main", []float32{2, 4, 6, 8}, four)

				pid := freeze(t, m.Device())
				called := make(chan error)
				go func() { called <- errorOf(m.Call(t.Context(), "main", four)) }()
				eventually(t, "the call is queued", func() bool { return m.Device().Status().Queued > 0 })
				file := must(os.OpenFile(path, os.O_WRONLY, 0))(t)
				defer file.Close()
				check(t, change(file))
				check(t, systemtest.Thaw(pid))
				wantError(t, <-called, core.ErrDataLoss, path)

				// Looking as it did does not make it trusted again.
				check(t, file.Truncate(mappedSize))
				check(t, os.Chtimes(path, time.Time{}, before.ModTime()))
				if m.Ready() {
					t.Error("the module is ready")
				}
				wantError(t, m.Reset(t.Context()), core.ErrDataLoss, path)
				wantCall(t, load(t, rt, digits), "classify", []int32{7}, seven)
			})
		}
	}
}

func TestWeightsMayBeReplacedByRenaming(t *testing.T) {
	path := filepath.Join(t.TempDir(), "w.safetensors")
	saveBias(t, path, 128, mappedSize)
	m := load(t, open(t), addBias, core.WithParameters("net", path))
	check(t, os.WriteFile(path+".new", nil, 0o600))
	if runtime.GOOS == "windows" { // It renames nothing over a file that is open.
		check(t, os.Rename(path, path+".old"))
	}
	check(t, os.Rename(path+".new", path))
	wantCall(t, m, "main", []float32{2, 4, 6, 8}, four)

	saveBias(t, path, 128, mappedSize)
	m = load(t, open(t), addBias, core.WithParameters("net", path))
	check(t, os.Truncate(path, 0))
	if m.Ready() {
		t.Error("an idle module stays ready when its weights are cut short")
	}
}

func TestUnalignedWeightsAreCopiedOnceForAllClones(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		path := filepath.Join(t.TempDir(), "w.safetensors")
		saveBias(t, path, 136, mappedSize)
		var log transcript
		rt := openWith(t, core.Config{Devices: []core.DeviceConfig{device}, Logger: log.logger(hclog.Info)})
		inUse := func() int64 { return rt.Devices()[0].Status().MemoryInUse }
		modules := []*core.Module{load(t, rt, addBias, core.WithParameters("net", path))}
		oneCopy := inUse()
		for range 7 {
			modules = append(modules, must(modules[0].Clone(t.Context()))(t))
		}
		check(t, modules[0].Close())
		modules = modules[1:]
		check(t, modules[0].Reset(t.Context()))
		if oneCopy == 0 || inUse() != oneCopy {
			t.Errorf("one module takes %d bytes, and its clones %d", oneCopy, inUse())
		}

		killDriver(t, rt.Devices()[0])
		var recovering sync.WaitGroup
		for _, m := range modules {
			recovering.Go(func() { _ = m.Prepare(t.Context()) })
		}
		recovering.Wait()
		if inUse() != oneCopy {
			t.Errorf("after a crash the clones take %d bytes, not %d", inUse(), oneCopy)
		}
		for _, m := range modules {
			wantCall(t, m, "main", []float32{2, 4, 6, 8}, four)
			check(t, m.Close())
		}
		eventually(t, "the copy is freed", func() bool { return inUse() == 0 })
		notes, want := strings.Count(log.String(), "not aligned"), 1
		if device.Options["private"] != "" {
			want = 0 // It copies aligned weights too.
		}
		if notes != want {
			t.Errorf("the log is:\n%s", log.String())
		}
	})
}
