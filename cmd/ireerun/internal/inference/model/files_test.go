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
	c := Config{Model: config.Model{
		Path:       filepath.Join(folder, "m.vmfb"),
		Parameters: []config.Parameters{{Path: filepath.Join(folder, "index.json")}, {Path: filepath.Join(folder, "missing.irpa")}},
	}}
	before := c.Files()
	if !before.Same(c.Files()) {
		t.Error("a change was seen where there was none")
	}
	replace("shard", "new")
	if before.Same(c.Files()) {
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
	c := Config{Model: config.Model{Path: filepath.Join(folder, "m.vmfb")}}
	before := c.Files()
	if err := os.WriteFile(path, weights, 0o600); err != nil {
		t.Fatal(err)
	}
	if !before.Same(c.Files()) {
		t.Error("a file that loading ignores was taken for a change")
	}
	if err := paramfile.Stamp(path, paramfile.Digest{}, nil); err != nil {
		t.Fatal(err)
	}
	if before.Same(c.Files()) {
		t.Error("the new weights went unnoticed")
	}
}
