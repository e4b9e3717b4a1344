//go:build linux && (amd64 || arm64)

package loader_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheLoaderWorksAsAProgramOfItsOwn(t *testing.T) {
	library := build(t, example)
	program := filepath.Join(filepath.Dir(library), "ireerun-loader")
	read(t, "ireerun-loader/main.go") // For the test cache.
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./ireerun-loader").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	device := open(t, configFor(library))
	if err := dispatch(t.Context(), device, "mark"); err != nil {
		t.Error(err)
	}
	if running, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", device.Status().PIDs[0])); running != program {
		t.Errorf("the plugin is %s (%v)", running, err)
	}
	if output, err := exec.Command(program).CombinedOutput(); err == nil || !strings.Contains(string(output), "starts by itself") {
		t.Errorf("started by hand, it gave %v and printed: %s", err, output)
	}
}
