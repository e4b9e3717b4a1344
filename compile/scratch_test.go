package compile

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestAScratchFolderThatWasInUseIsRemovedLater(t *testing.T) {
	if runtime.GOOS != "windows" {
		t.Skip("only on Windows does an open file keep its folder")
	}
	t.Setenv("TMP", t.TempDir())
	scratch := func() string {
		dir, err := newScratch()
		if err != nil {
			t.Fatal(err)
		}
		return dir
	}
	ended, running := scratch(), scratch()
	file, err := os.Create(filepath.Join(ended, moduleName))
	if err != nil {
		t.Fatal(err)
	}
	removeScratch(ended)
	file.Close()
	scratch()
	if _, err := os.Stat(ended); err == nil {
		t.Error("the folder is left")
	}
	if _, err := os.Stat(running); err != nil {
		t.Error("another compilation's folder is gone")
	}
}
