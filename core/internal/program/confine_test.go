package program

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/status"
	"github.com/ireerun/ireerun/internal/systemtest"
)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	plugintest.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	plugintest.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func link(t *testing.T, path, target string) string {
	t.Helper()
	plugintest.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	systemtest.Symlink(t, target, path)
	return path
}

func indexOf(shard string) string { return fmt.Sprintf(`{"weight_map": {"w": %q}}`, shard) }

// useWeights loads the parameter "w" from a file.
func useWeights(t *testing.T, set *device.Set, path string) error {
	t.Helper()
	module := moduleOf(func(s *script) { s.parameters(1, 8) })
	p, err := Load(t.Context(), set, Sources{Modules: []Source{{Data: module, InMemory: true}}, Parameters: []Parameters{{Path: path}}})
	if err != nil {
		return err
	}
	defer p.Close()
	return callMain(t.Context(), p)
}

func TestASandboxFollowsNoLinkOutOfAnIndexsFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	writeWeights(t, "private/w", 8)
	link(t, "model/file", "../private/w")
	link(t, "model/folder", "../private")
	for _, shard := range []string{"file", "folder/w"} {
		index := writeFile(t, "model/index.json", indexOf(shard))
		plugintest.Check(t, useWeights(t, newSet(t, false, plugintest.Driver{}), index))
		wantRefusal(t, useWeights(t, newSet(t, true, plugintest.Driver{}), index), status.PermissionDenied, "leads out of the folder")
	}
}

func TestASandboxReadsShardsThatBelongToTheIndex(t *testing.T) {
	t.Chdir(t.TempDir())
	set := newSet(t, true, plugintest.Driver{})
	writeWeights(t, "parts/w", 8)
	plugintest.Check(t, useWeights(t, set, writeFile(t, "index.json", indexOf("parts/w"))))

	// This is the layout of Hugging Face's cache.
	writeFile(t, "blobs/1", indexOf("shard"))
	writeWeights(t, "blobs/2", 8)
	link(t, "snapshots/main/shard", "../../blobs/2")
	plugintest.Check(t, useWeights(t, set, link(t, "snapshots/main/index.json", "../../blobs/1")))

	wantRefusal(t, useWeights(t, set, writeFile(t, "index.json", indexOf("absent"))), status.NotFound, "a shard that is missing")
	systemtest.MakePipe(t, "pipe")
	wantRefusal(t, useWeights(t, set, writeFile(t, "index.json", indexOf("pipe"))), status.InvalidArgument, "not a regular file")
}

func TestASandboxFollowsNoLinkOutOfAModulesFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	writeWeights(t, "private/w", 8)
	link(t, "model/x.irpa", "../private/w")
	module := writeFile(t, "model/x.vmfb", string(moduleOf(func(s *script) {
		keys, keyData, spans := s.tables(1, 0)
		s.Call("io_parameters.gather", "0rIrrrrrrr_v", s.device, s.zero, s.null, s.null, s.Text("model"), s.buffer(1), keys, keyData, spans)
	})))
	p, err := Load(t.Context(), newSet(t, true, plugintest.Driver{}), Sources{Modules: []Source{{Path: module}}})
	plugintest.Check(t, err)
	defer p.Close()
	wantRefusal(t, callMain(t.Context(), p), status.NotFound, "leads out of the folder")
}

func TestASandboxBoundsTheCopiesOfSmallShards(t *testing.T) {
	t.Chdir(t.TempDir())
	w := newWeightFiles(newAssets(newSet(t, true, plugintest.Driver{}), Sources{}))
	defer w.assets.release()
	w.held = maxHeldForWeights - 100<<10
	writeWeights(t, "a", 64<<10)
	link(t, "b", "a")
	index := writeFile(t, "index.json", `{"weight_map": {"v": "a", "w": "b"}}`)
	wantRefusal(t, w.add(t.Context(), Parameters{Path: index}), status.ResourceExhausted, "the limit in a sandbox")
}

func TestHashingAModuleEndsWithTheLoad(t *testing.T) {
	w := newWeightFiles(loadSmall(t, newSet(t, true, plugintest.Driver{}), moduleOf(func(*script) {})).assets)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := w.moduleWith(ctx, [32]byte{})
	wantRefusal(t, err, status.Cancelled, "")
}
