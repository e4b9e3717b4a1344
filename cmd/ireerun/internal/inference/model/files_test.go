package model

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/internal/paramfile"
)

func TestAReplacedShardIsNoticedAndAMissingFileIsNoChange(t *testing.T) {
	folder := t.TempDir()
	replace := func(name, text string) {
		if err := os.WriteFile(filepath.Join(folder, "new"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Rename(filepath.Join(folder, "new"), filepath.Join(folder, name)); err != nil {
			t.Fatal(err)
		}
	}
	replace("m.vmfb", "")
	replace("index.json", `{"weight_map": {"a": "shard"}}`)
	replace("shard", "old")
	m := &Model{config: Config{
		Path:       filepath.Join(folder, "m.vmfb"),
		Parameters: []config.Parameters{{Path: filepath.Join(folder, "index.json")}, {Path: filepath.Join(folder, "missing.irpa")}},
	}}
	m.files = m.statFiles()
	if err := m.checkFiles(); err != nil {
		t.Errorf("with no change: %v", err)
	}
	replace("shard", "new")
	if m.checkFiles() == nil {
		t.Error("the new shard went unnoticed")
	}
}

func TestOnlyStampedWeightsBesideTheModuleAreWatched(t *testing.T) {
	weights, err := os.ReadFile("../../../../../internal/paramfile/testdata/small.irpa")
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	path := filepath.Join(folder, "m.irpa")
	m := &Model{config: Config{Path: filepath.Join(folder, "m.vmfb")}}
	m.files = m.statFiles()
	if err := os.WriteFile(path, weights, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := m.checkFiles(); err != nil {
		t.Errorf("with a file that loading ignores: %v", err)
	}
	if err := paramfile.Stamp(path, paramfile.Digest{}, nil); err != nil {
		t.Fatal(err)
	}
	if m.checkFiles() == nil {
		t.Error("the new weights went unnoticed")
	}
}
