//go:build windows || (linux && (amd64 || arm64))

package loader_test

import (
	"os"
	"testing"

	"github.com/ireerun/ireerun/plugins/loader"
	"github.com/ireerun/ireerun/sdk"
)

// The test binary is also the loader.
func TestMain(m *testing.M) {
	sdk.EmbedLoader(loader.Load)
	m.Run()
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
