//go:build linux && (amd64 || arm64)

package cpu_test

import (
	"testing"

	"github.com/ebitengine/purego"

	"github.com/ireerun/ireerun/sdk/cpu"
)

func TestPluginsSeeTheLibrariesOfStockIREE(t *testing.T) {
	loader := must(cpu.NewLoader(withPlugins(testFile("tenfold.elf"))))
	defer loader.Close()
	for _, symbol := range []string{"tanh", "fmaf", "__divti3", "memcpy"} {
		if _, err := purego.Dlsym(purego.RTLD_DEFAULT, symbol); err != nil {
			t.Error(err)
		}
	}
}
